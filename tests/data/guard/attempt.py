"""Runs each argument as a statement, and prints `done` or the name of its errno."""

import ctypes
import errno
import fcntl
import os
import resource
import signal
import socket
import struct
import sys

libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")


def unix(kind=socket.SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)


def udp(family=socket.AF_INET):
    return socket.socket(family, socket.SOCK_DGRAM)


def send_many(sender, address, texts):
    """Calls sendmmsg, and returns the length that it reports for each text."""
    name = ctypes.create_string_buffer(address)
    data = [ctypes.create_string_buffer(text, len(text)) for text in texts]
    parts = [(ctypes.c_size_t * 2)(ctypes.addressof(one), len(one)) for one in data]
    headers = (ctypes.c_size_t * 8 * len(texts))()
    for header, part in zip(headers, parts, strict=True):
        header[:4] = [ctypes.addressof(name), len(address), ctypes.addressof(part), 1]
    checked(libc.sendmmsg(sender.fileno(), headers, len(texts), 0))
    return [header[7] for header in headers]


def unix_address(path):
    return struct.pack("H", socket.AF_UNIX) + path.encode()


MODULES = {"fcntl": fcntl, "os": os, "resource": resource, "signal": signal}
for statement in sys.argv[1:]:
    try:
        exec(statement, {**MODULES, **globals()})
        print("done")
    except OSError as error:
        print(errno.errorcode[error.errno])
