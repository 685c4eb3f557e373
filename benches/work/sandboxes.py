"""A sandboxed one-shot command beside two other sandboxes, at the pace of an agent.

The race runs in a second process, whose network has only loopback.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

from floors import on_pipe
from lab import BenchError, Lab, UnavailableError, find
from peers import SANDBOXES
from report import Figure, Row, at_least, at_most
from timing import Contender, race
from work.workspace import Workspace

PAUSE_S = 1
WORK = "A sandboxed `echo hi`, a second apart"
RUNTIME_SETTINGS = {
    "network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []},
}
# Both peers mount the rest of the system read-only.
HAS_WALLS = "test -w . && ! test -w /var/tmp && echo walls"
# The first process has to reap orphans. Without root, it needs capabilities for `ip` alone.
INIT = '"$0" link set lo up && { setpriv --ambient-caps -all "$@" & wait $!; }'


def native_codex(modules: Path) -> str:
    """npm's `codex` starts Node only to start this, which would double its time."""
    for program in modules.glob("@openai/codex-linux-*/vendor/*/bin/codex"):
        return str(program)
    raise BenchError(f"there is no Codex binary in {modules}")


def after_pause(contender: Contender) -> Contender:
    def paced() -> float:
        time.sleep(PAUSE_S)
        return contender()

    return paced


def measure(lab: Lab) -> list[Figure]:
    workspace, home, modules = Workspace(lab), lab.home(), lab.peers / SANDBOXES / "node_modules"
    home.env["TMPDIR"] = str(lab.home().path)
    settings = home.write("sandbox-runtime.json", json.dumps(RUNTIME_SETTINGS))
    bash = [find("bash"), "-c"]
    codex = [native_codex(modules), "sandbox", "--permission-profile", ":workspace", "--", *bash]
    runtime = [str(modules / ".bin" / "srt"), "--settings", settings, "-c"]
    os.chdir(workspace.project)
    for peer in (codex, runtime):
        on_pipe([*peer, HAS_WALLS], home, b"walls\n")
    contenders: dict[str, Contender] = {
        "`workspace`": lambda: workspace.run("echo hi", "hi\n"),
        "bare `bash -c`": lambda: on_pipe([*bash, "echo hi"], home, b"hi\n"),
        "`codex sandbox`": lambda: on_pipe([*codex, "echo hi"], home, b"hi\n"),
        "sandbox-runtime": lambda: on_pipe([*runtime, "echo hi"], home, b"hi\n"),
    }
    paced = {name: after_pause(contender) for name, contender in contenders.items()}
    return race(paced, lab.size(30, 2), turn=1)


def at_an_agents_pace(lab: Lab) -> Iterator[Row]:
    if not (lab.peers / SANDBOXES / "installed").exists():
        raise UnavailableError("the other sandboxes are not installed, which takes `npm`")
    for program in ("bwrap", "node", "rg", "setpriv", "socat"):
        find(program)
    argv = [find("unshare"), "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    argv += ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    argv += ["sh", "-c", INIT, find("ip")]
    argv += [sys.executable, "-B", "-m", __name__, lab.binary, str(lab.peers), str(lab.is_quick)]
    env, folder = lab.home().env, Path(__file__).parents[1]
    ran = subprocess.run(argv, env=env, cwd=folder, capture_output=True, text=True, check=False)
    if ran.returncode:
        raise BenchError(ran.stderr[-400:])
    ours, floor, codex, runtime = (Figure(*fields) for fields in json.loads(ran.stdout))
    yield at_most(WORK, ours, floor, 4.3)
    yield at_least(WORK, codex, ours, 5)
    yield at_least(WORK, runtime, ours, 40)


if __name__ == "__main__":
    binary, peers, is_quick = sys.argv[1:]
    with Lab(Path(binary), Path(peers), is_quick == str(True)) as own_lab:
        print(json.dumps([astuple(figure) for figure in measure(own_lab)]))
