"""The same work with no server at all."""

import os
import subprocess
from time import perf_counter

from lab import Home, Lab, expect, find

PROMPT = b"<prompt>"
READ_BYTES = 1 << 16


def on_pipe(argv: list[str], home: Home, wanted: bytes) -> float:
    """Times a program from launch to exit. `subprocess` would add its own work to the floor."""
    began = perf_counter()
    ours, theirs = os.pipe()
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, theirs, 1),
    ]
    pid = os.posix_spawn(argv[0], argv, home.env, file_actions=streams)
    os.close(theirs)
    pieces = []
    while piece := os.read(ours, READ_BYTES):
        pieces.append(piece)
    _, status = os.waitpid(pid, 0)
    taken = perf_counter() - began
    os.close(ours)
    expect(" ".join(argv), (status, b"".join(pieces)), (0, wanted))
    return taken


class BarePty:
    """An interactive bash."""

    def __init__(self, lab: Lab) -> None:
        env = lab.home().env | {"PS1": PROMPT.decode(), "TERM": "dumb"}
        self.terminal, theirs = os.openpty()
        argv = [find("setsid"), "--ctty", find("bash"), "--norc", "-i"]
        shell = subprocess.Popen(argv, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        lab.callback(shell.wait)
        lab.callback(os.close, self.terminal)
        self.read_to_prompt()

    def read_to_prompt(self) -> bytearray:
        text = bytearray()
        while not text.endswith(PROMPT):
            text += os.read(self.terminal, READ_BYTES)
        return text

    def run(self, command: str, wanted: bytes) -> float:
        typed = command.encode() + b"\n"
        began = perf_counter()
        os.write(self.terminal, typed)
        text = self.read_to_prompt()
        taken = perf_counter() - began
        expect(f"{command} on a PTY", text.replace(b"\r\n", b"\n"), typed + wanted + PROMPT)
        return taken
