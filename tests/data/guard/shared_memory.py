"""Uses shared memory, semaphores and queues as programs do. The argument names what to do."""

import ctypes
import multiprocessing
import os
import sys
from multiprocessing import shared_memory

KEY, QUEUE = 0x5157, b"/persons"
CREATE, EXCLUSIVE, NO_WAIT, REMOVE = 0o1000, 0o2000, 0o4000, 0
libc = ctypes.CDLL(None, use_errno=True)
libc.shmat.restype = ctypes.c_long
MESSAGE = (1).to_bytes(8, sys.byteorder) + b"mail"
UP = (ctypes.c_short * 3)(0, 1, 0)


def checked(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def attach(segment):
    return (ctypes.c_char * 4).from_address(checked(libc.shmat(segment, None, 0)))


def make(key):
    attach(checked(libc.shmget(key, 4096, CREATE | EXCLUSIVE | 0o600))).raw = b"kept"
    checked(libc.semop(checked(libc.semget(key, 1, CREATE | 0o600)), UP, 1))
    checked(libc.msgsnd(checked(libc.msgget(key, CREATE | 0o600)), MESSAGE, 4, 0))
    queue = checked(libc.mq_open(QUEUE, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600, None))
    checked(libc.mq_send(queue, b"post", 4, 0))


def show(key):
    get_value, buffer = 12, ctypes.create_string_buffer(8192)
    checked(libc.msgrcv(checked(libc.msgget(key, 0)), buffer, 4, ctypes.c_long(0), NO_WAIT))
    mail = buffer.raw[8:12]
    queue = checked(libc.mq_open(QUEUE, os.O_RDONLY | os.O_NONBLOCK))
    checked(libc.mq_receive(queue, buffer, 8192, None))
    value = checked(libc.semctl(checked(libc.semget(key, 0, 0)), 0, get_value))
    text = b" ".join([attach(checked(libc.shmget(key, 0, 0))).raw, mail, buffer.raw[:4]])
    print(text.decode(), value)


def change():
    """Prints the calls that worked on the objects with id 0, which are the first that were made."""
    buffer = ctypes.create_string_buffer(8192)
    results = {
        "shmget": libc.shmget(KEY, 4096, CREATE | 0o600),
        "shmat": libc.shmat(0, None, 0),
        "semop": libc.semop(0, UP, 1),
        "msgrcv": libc.msgrcv(0, buffer, 4, ctypes.c_long(0), NO_WAIT),
        "shmctl": libc.shmctl(0, REMOVE, None),
        "mq_unlink": libc.mq_unlink(QUEUE),
    }
    print([name for name, result in results.items() if result != -1])


def work():
    with multiprocessing.Pool(2) as pool:
        print(pool.map(abs, [-1, -2]))
    block = shared_memory.SharedMemory(create=True, size=4)
    same = shared_memory.SharedMemory(block.name)
    same.buf[:4] = b"both"
    print(bytes(block.buf[:4]).decode())
    block.unlink()
    # X clients remove a segment first, and attach it again afterwards.
    segment = checked(libc.shmget(0, 4096, 0o600))
    attach(segment).raw = b"late"
    checked(libc.shmctl(segment, REMOVE, None))
    print(attach(segment).raw.decode())


if __name__ == "__main__":
    action, *keys = sys.argv[1:]
    globals()[action](*(KEY + int(key) for key in keys))
