"""Records what bash and zsh print with our hooks, for src/keeper/shell/prompt/tests.rs.

Run it again when the hooks change. It plays the keeper: it types triggers and answers the guard.
"""

import os
import pty
import re
import signal
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOOKS = HERE.parents[2] / "src/keeper/hooks"
TRIGGER = b'\x15 \\builtin eval "$__mw_run"\r'
ALL, BASH = ("bash", "zsh"), ("bash",)
# The shells, the agent's command, and what to type: each entry waits for its text first.
SCENES = {
    "command": (ALL, "cd /usr; echo hi; (exit 3)", [(b"133;B", TRIGGER)]),
    "person": (ALL, "", [(b"133;B", b"echo hi; (exit 4)\r")]),
    "leftover": (ALL, "echo go; read x", [(b"133;B", TRIGGER), (b"go\r\n", b"one\ntwo\n")]),
    "unhooked": (
        BASH,
        "unset PROMPT_COMMAND; cat",
        [(b"133;B", TRIGGER), (b"133;S", b"go\n"), (b"go\r\ngo\r\n", b"\x03")],
    ),
    "readonly": (BASH, "unset PROMPT_COMMAND; readonly PROMPT_COMMAND", [(b"133;B", TRIGGER)]),
}


def start(shell: str, home: Path) -> tuple[int, int]:
    parts = ["history.bash"] * (shell == "bash") + [f"start.{shell}", f"hooks.{shell}"]
    settings = f"__mw_rc=none __mw_secret=key __mw_file={home}/command\n"
    (home / ".zshenv").write_text(settings + "".join((HOOKS / part).read_text() for part in parts))
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.chdir("/")
        env = {"PATH": os.defpath, "TERM": "xterm-256color", "HOME": str(home)}
        env |= {"ENV": f"{home}/.zshenv", "ZDOTDIR": str(home)}
        os.execvpe(shell, [shell] + ["--posix"] * (shell == "bash") + ["-i"], env)
    return pid, terminal


def record(shell: str, command: str, steps: list[tuple[bytes, bytes]]) -> bytes:
    with tempfile.TemporaryDirectory() as home:
        Path(home, "command").write_text(command)
        pid, terminal = start(shell, Path(home))
        seen, answered = b"", 0
        while len(re.findall(rb"133;B[^\a]*\a", seen)) < 2:
            seen += os.read(terminal, 4096)
            for digits in re.findall(rb"133;G;mw=key;\d*;(\d+);", seen)[answered:]:
                os.write(terminal, digits + b"\x1e")
                answered += 1
            if steps and steps[0][0] in seen:
                os.write(terminal, steps.pop(0)[1])
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        return seen


signal.alarm(10)
for name, (shells, text, typing) in SCENES.items():
    for program in shells:
        (HERE / f"{name}-{program}.bin").write_bytes(record(program, text, list(typing)))
