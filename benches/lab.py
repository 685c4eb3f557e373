"""One benchmark's scratch folders and helper processes, all gone when it ends."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

PATIENCE_S = 15


class BenchError(Exception):
    """A result was wrong, so no figure may come of it."""


class UnavailableError(Exception):
    """The machine lacks something that the benchmark needs."""


def expect(what: str, actual: object, wanted: object) -> None:
    if actual != wanted:
        raise BenchError(f"{what}: got {actual!r:.200}, wanted {wanted!r:.200}")


def find(program: str) -> str:
    if found := shutil.which(program) or shutil.which(program, path="/usr/sbin"):
        return found
    raise UnavailableError(f"`{program}` is not on PATH")


def wait_until(what: str, is_so: Callable[[], bool], pause_s: float = 0.02) -> None:
    until = time.monotonic() + PATIENCE_S
    while not is_so():
        if time.monotonic() > until:
            raise BenchError(f"waited {PATIENCE_S} s for {what}")
        time.sleep(pause_s)


def end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(PATIENCE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Home:
    """A scratch folder, and an environment that keeps programs inside it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.env = {name: str(path) for name in ("HOME", "XDG_RUNTIME_DIR", "TMUX_TMPDIR")}
        self.env |= {"PATH": os.environ["PATH"], "SHELL": find("bash"), "LANG": "C.UTF-8"}
        # A shell that is hung up would save its history while the folder is being removed.
        self.env["HISTFILE"] = os.devnull

    def write(self, name: str, text: str) -> str:
        (self.path / name).write_text(text)
        return str(self.path / name)


class Lab(ExitStack):
    def __init__(self, binary: Path, peers: Path, is_quick: bool) -> None:
        super().__init__()
        self.binary = str(binary)
        self.peers = peers
        self.is_quick = is_quick

    def size(self, full: int, quick: int) -> int:
        return quick if self.is_quick else full

    def home(self) -> Home:
        return Home(Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-"))))

    def daemon(self, argv: list[str], home: Home) -> None:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            argv, env=home.env, cwd=home.path, stdin=quiet, stdout=quiet, stderr=quiet
        )
        self.callback(end, process)
