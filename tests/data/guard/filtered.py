"""Runs a program under a seccomp filter that plays another system: `docker` or `listener`.

`docker+ptrace` adds `--cap-add SYS_PTRACE`, which allows pidfd_getfd and still no namespaces.
"""

import ctypes
import errno
import os
import platform
import struct
import sys

LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x50000
NEW_NAMESPACES, NEW_LISTENER, NO_NEW_PRIVILEGES = 0x7E020000, 8, 38
CLONE3, PIDFD_GETFD = 435, 438
# seccomp, clone, and then unshare, setns, mount, kcmp and keyctl.
SECCOMP, CLONE, *FORBIDDEN = {
    "x86_64": (317, 56, 272, 308, 165, 312, 250),
    "aarch64": (277, 220, 97, 268, 40, 272, 219),
}[platform.machine()]

program = [(LOAD, 0, 0, 0)]
if sys.argv[1].startswith("docker"):
    for number in FORBIDDEN if sys.argv[1].endswith("+ptrace") else [PIDFD_GETFD, *FORBIDDEN]:
        program += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL | errno.EPERM)]
    program += [(IF_EQUAL, 0, 1, CLONE3), (RETURN, 0, 0, FAIL | errno.ENOSYS)]
    program += [(IF_EQUAL, 0, 3, CLONE), (LOAD, 0, 0, 16), (IF_ANY_BIT, 0, 1, NEW_NAMESPACES)]
    program += [(RETURN, 0, 0, FAIL | errno.EPERM)]
program += [(RETURN, 0, 0, ALLOW)]

libc = ctypes.CDLL(None, use_errno=True)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
flags = NEW_LISTENER if sys.argv[1] == "listener" else 0
listener = libc.syscall(SECCOMP, 1, flags, struct.pack("HP", len(program), ctypes.addressof(code)))
assert listener >= 0, os.strerror(ctypes.get_errno())
if flags:
    os.set_inheritable(listener, True)
os.execv(sys.argv[2], sys.argv[2:])
