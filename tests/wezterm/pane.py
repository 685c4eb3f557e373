"""One program on a PTY."""

import asyncio
import contextlib
import fcntl
import os
import signal
import struct
import termios
from urllib.parse import quote

from screen import COLS, ROWS, Screen

INSIST_AFTER_S = 0.002


class Pane:
    def __init__(self, window_id, workspace, on_exit):
        self.window_id = window_id
        self.workspace = workspace
        self.on_exit = on_exit
        self.tab_title = ""
        self.screen = Screen()
        self.unsent = bytearray()
        self.insisting = None
        self.loop = asyncio.get_running_loop()

    def start(self, program, cwd, env):
        self.program_name = os.path.basename(program[0])
        # The mux keeps the program's end open too, so that a read never fails while it lives.
        self.master, self.slave = os.openpty()
        self.tty_name = os.ttyname(self.slave)
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLS, 0, 0))
        self.pid = os.fork()
        if self.pid == 0:
            self.become(program, cwd, env)
        os.set_blocking(self.master, False)
        self.loop.add_reader(self.master, self.show)
        self.exited = os.pidfd_open(self.pid)
        self.loop.add_reader(self.exited, self.close)

    def become(self, program, cwd, env):
        try:
            os.setsid()
            fcntl.ioctl(self.slave, termios.TIOCSCTTY, 0)
            for stream in range(3):
                os.dup2(self.slave, stream)
            for name in ("HUP", "INT", "QUIT", "PIPE", "XFSZ"):
                signal.signal(signal.Signals["SIG" + name], signal.SIG_DFL)
            os.chdir(cwd)
            os.execvpe(program[0], program, env)
        except OSError as cause:
            # WezTerm keeps such a pane open, to show the cause.
            os.write(1, f"Unable to spawn {program[0]} because:\n{cause.strerror}\n".encode())
            os.execvp("sleep", ["sleep", "infinity"])
        finally:
            os._exit(1)

    def folder_url(self):
        try:
            folder = os.readlink(f"/proc/{self.pid}/cwd")
        except OSError:
            return ""
        return f"file://{quote(os.fsencode(folder)).rstrip('/')}/"

    def show(self):
        with contextlib.suppress(OSError):
            self.screen.feed(os.read(self.master, 65536))

    def type(self, keys=b""):
        self.unsent += keys
        with contextlib.suppress(BlockingIOError):
            del self.unsent[: os.write(self.master, self.unsent)]
        if self.unsent:
            self.loop.add_writer(self.master, self.type)
        else:
            self.loop.remove_writer(self.master)

    def kill(self):
        """As in WezTerm, a program that survives SIGHUP gets another, a newline and a C-d."""

        def insist():
            os.kill(self.pid, signal.SIGHUP)
            self.type(b"\n\x04")

        os.kill(self.pid, signal.SIGHUP)
        self.insisting = self.loop.call_later(INSIST_AFTER_S, insist)

    def close(self):
        if self.insisting:
            self.insisting.cancel()
        os.waitpid(self.pid, 0)
        self.loop.remove_writer(self.master)
        for descriptor in (self.exited, self.master, self.slave):
            self.loop.remove_reader(descriptor)
            os.close(descriptor)
        self.on_exit()
