"""Makes socket and file calls, and prints what each came to. Inside and outside must agree."""

import array
import ctypes
import errno
import os
import shutil
import signal
import socket
import struct
import threading
import time
from socket import AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM, SOL_SOCKET

libc = ctypes.CDLL(None, use_errno=True)


def show(name, action, *arguments):
    try:
        print(name, action(*arguments))
    except OSError as error:
        print(name, errno.errorcode.get(error.errno, repr(error)))


def listening(path, backlog=8):
    server = socket.socket(AF_UNIX)
    server.bind(path)
    server.listen(backlog)
    return server


def connected(path):
    client = socket.socket(AF_UNIX)
    client.connect(path)
    return client


def is_mine(credentials):
    return struct.unpack("3i", credentials) == (os.getpid(), os.getuid(), os.getgid())


def sender(kind, is_named):
    one, other = socket.socketpair(AF_UNIX, kind)
    other.setsockopt(SOL_SOCKET, socket.SO_PASSCRED, 1)
    own = struct.pack("3i", os.getpid(), os.getuid(), os.getgid())
    one.sendmsg([b"x"], [(SOL_SOCKET, socket.SCM_CREDENTIALS, own)] * is_named)
    return is_mine(other.recvmsg(1, 64)[1][0][2])


def listener():
    with listening("peer"), connected("peer") as client:
        return is_mine(client.getsockopt(SOL_SOCKET, socket.SO_PEERCRED, 12))


def passed_file(kind):
    (one, other), (reading, writing) = socket.socketpair(AF_UNIX, kind), os.pipe()
    one.sendmsg([b"a", b"bc"], [(SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [writing]))])
    data, files, *_ = socket.recv_fds(other, 9, 1)
    os.write(files[0], b"through")
    return data, os.read(reading, 9)


def byte_count(kind, size):
    one, _other = socket.socketpair(AF_UNIX, kind)
    return one.sendmsg([b"x" * size, b"y"], [], socket.MSG_DONTWAIT)


def broken_pipe():
    one, other = socket.socketpair()
    other.close()
    return one.sendmsg([b"x"])


def tcp():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as client:
            client.sendmsg([b"a", b"b"])
        return server.accept()[0].makefile().read()


def port_is_free_again(kind):
    with socket.socket(type=kind) as first:
        first.bind(("127.0.0.1", 0))
        address = first.getsockname()
    with socket.socket(type=kind) as second:
        second.bind(address)


def udp():
    one, other = socket.socket(type=SOCK_DGRAM), socket.socket(type=SOCK_DGRAM)
    other.bind(("127.0.0.1", 0))
    return one.sendto(b"abc", other.getsockname()), other.recv(9)


def blocked_connect(restarts):
    """An alarm comes while the listener's queue is full. If the call restarts, another process then
    empties the queue. If not, the alarm is repeated, since the first may come before the call.
    """
    path = f"full{restarts}"
    server, _first = listening(path, 0), connected(path)
    rung, ring = os.pipe2(0)
    os.set_blocking(ring, False)
    if (child := os.fork()) == 0:
        os.read(rung, 1)
        if restarts:
            server.accept()
        os._exit(0)
    signal.set_wakeup_fd(ring)
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, not restarts)
    client, address = socket.socket(AF_UNIX), struct.pack("H", AF_UNIX) + path.encode()
    signal.setitimer(signal.ITIMER_REAL, 0.3, 0 if restarts else 0.3)
    outcome = libc.connect(client.fileno(), address, len(address))
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.set_wakeup_fd(-1)
    os.waitpid(child, 0)
    return errno.errorcode.get(ctypes.get_errno()) if outcome else "connected"


def terminal():
    master, peer = os.openpty()
    os.write(master, b"typed\n")
    return os.read(peer, 9)


def files():
    os.makedirs("d/e")
    folder, file = os.open("d", os.O_RDONLY), os.open("d/f", os.O_CREAT | os.O_WRONLY)
    for statement in [
        "os.mkdir('d')",
        "os.mkdir('none/d')",
        "os.mkdir('f/d', dir_fd=folder)",
        "os.mkdir('x', dir_fd=file)",
        "os.mkdir('x', dir_fd=999)",
        "os.mkdir('x' * 300)",
        "os.rmdir('d')",
        "os.rmdir('d/f')",
        "os.unlink('d/e')",
        "os.unlink('none')",
        "os.unlink('')",
        "os.open('d', os.O_WRONLY)",
        "os.open('d/f', os.O_CREAT | os.O_EXCL)",
        "os.open('d/f/', os.O_WRONLY)",
        "os.symlink('loop', 'loop')",
        "os.open('loop', os.O_WRONLY)",
        "os.link('f', 'g', src_dir_fd=folder)",
        "os.link('d', 'h')",
        "os.rename('g', 'd/e/g')",
        "os.rename('d', 'd/e/d')",
        "os.rename('d/f', 'd/e')",
        "os.rename('none', 'other')",
        "os.fchmod(file, 0o640)",
        "os.fchmod(999, 0o640)",
        "os.truncate('d/f', 5)",
        "os.utime(file, (1, 2))",
        "os.mkfifo('pipe', dir_fd=folder)",
        "[os.stat('d/e/g')[field] for field in (0, 3, 6, 8)]",
    ]:
        show(statement, eval, statement, {"os": os, "folder": folder, "file": file})


os.mkdir("twin")
os.chdir("twin")
for kind in SOCK_STREAM, SOCK_SEQPACKET:
    show(f"sender {kind.name}", sender, kind, False)
    show(f"named sender {kind.name}", sender, kind, True)
for kind in SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM:
    show(f"passed file {kind.name}", passed_file, kind)
    for size in 0, 1000, 3_000_000:
        show(f"{size} bytes {kind.name}", byte_count, kind, size)
for action in listener, broken_pipe, tcp, udp, terminal:
    show(action.__name__, action)
for kind in SOCK_STREAM, SOCK_DGRAM:
    show("free port", port_is_free_again, kind)
for path in "none", ".", "peer":
    show(f"connect to {path}", connected, path)
for restarts in False, True:
    show(f"blocked connect, restarts {restarts}", blocked_connect, restarts)
files()
threading.Thread(target=time.sleep, args=[999], daemon=True).start()
for action in broken_pipe, tcp:
    show(f"with threads {action.__name__}", action)
show("with threads passed file", passed_file, SOCK_STREAM)
show("with threads bytes", byte_count, SOCK_STREAM, 3_000_000)
os.chdir("..")
shutil.rmtree("twin")
