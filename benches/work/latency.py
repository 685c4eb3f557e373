"""How long one small call takes."""

import itertools
import shlex
import subprocess
import sys
from collections.abc import Iterator
from time import perf_counter, sleep

from floors import on_pipe
from lab import Lab, expect, find, wait_until
from peers import SHELL_SERVER, TMUX_SERVER, ShellServer, TmuxServer
from product import Product, product_home
from report import PRODUCT, Row, at_least, at_most
from timing import Contender, race

# The REPL of Python 3.13 and later redraws its line, which would make versions incomparable.
PYTHON = f"PYTHON_BASIC_REPL=1 {shlex.quote(sys.executable)} -q"
PAUSE_S = 0.005


def exec_once(lab: Lab) -> Iterator[Row]:
    product, peer = Product(lab), ShellServer(lab)
    home, bash = lab.home(), [find("bash"), "-c", "echo hi"]
    contenders = {
        "bare `bash -c`": lambda: on_pipe(bash, home, b"hi\n"),
        SHELL_SERVER: peer.exec_hi,
        "unconfined": product.exec_hi,
        "confined": lambda: product.exec_hi("confined"),
    }
    floor, theirs, *both = race(contenders, lab.size(500, 20))
    for ours in both:
        yield at_most("`exec_once` of `echo hi`", ours, floor, 2)
        yield at_least("`exec_once` of `echo hi`", theirs, ours, 1.5)


def run_command(lab: Lab) -> Iterator[Row]:
    product, peer = Product(lab), TmuxServer(lab)
    session, pane = product.session(), peer.session()
    contenders: dict[str, Contender] = {
        PRODUCT: lambda: product.run_hi(session),
        TMUX_SERVER: lambda: peer.run_hi(pane),
    }
    ours, theirs = race(contenders, lab.size(300, 20))
    yield at_least("`run_command` of `echo hi`", theirs, ours, 25)

    def after_pause(contender: Contender) -> Contender:
        def paced() -> float:
            sleep(PAUSE_S)
            return contender()

        return paced

    paced = {name: after_pause(contender) for name, contender in contenders.items()}
    ours, theirs = race(paced, lab.size(300, 20))
    yield at_least("`run_command` of `echo hi`, 5 ms apart", theirs, ours, 30)


def with_pane(lab: Lab) -> Iterator[Row]:
    mux, cli = find("wezterm-mux-server"), find("wezterm")
    home = product_home(lab, "BACKEND: auto")
    lab.daemon([mux], home)
    wait_until("WezTerm's socket", (home.path / "wezterm" / "sock").exists)
    shown, embedded = Product(lab, home), Product(lab)
    started, plain = shown.call("start_session"), embedded.session()
    expect("the backend", started["backend"], "wezterm")
    contenders = {
        "with a pane": lambda: shown.run_hi(started["session_id"]),
        "embedded": lambda: embedded.run_hi(plain),
    }
    attached, detached = race(contenders, lab.size(2000, 20))

    def shows_output() -> bool:
        argv = [
            cli,
            "cli",
            "--no-auto-start",
            "get-text",
            f"--pane-id={started['wezterm_pane_id']}",
        ]
        return b"hi" in subprocess.check_output(argv, env=home.env).split(b"\n")

    wait_until("the output to show in the pane", shows_output)
    version = subprocess.check_output([cli, "--version"], env=home.env, text=True).strip()
    yield at_most(f"`run_command` of `echo hi`, {version}", attached, detached, 1.2)


def repl(lab: Lab) -> Iterator[Row]:
    product, peer = Product(lab), TmuxServer(lab)
    session, pane = product.session(), peer.session()
    opened = product.call("run_command", session_id=session, command=PYTHON, wait_for="^>>>")
    expect("Python's prompt", opened["matched"], True)
    peer.call("send_keys", pane_id=pane, keys=PYTHON)
    wait_until("Python's prompt in tmux", lambda: ">>>" in peer.screen(pane))
    # Each answer is new, so that an earlier one cannot pass for it.
    numbers = itertools.count(1000)

    def in_one_call() -> float:
        number = next(numbers)
        typed, answer = f"{number} * 2\n", str(number * 2)
        result = product.call("send_input", session_id=session, data=typed, wait_for=r"^\d+$")
        expect(
            f"the answer is in {result['stdout']!r}", answer in result["stdout"].split("\n"), True
        )
        return product.elapsed

    def by_polling() -> float:
        number, began = next(numbers), perf_counter()
        peer.call("send_keys", pane_id=pane, keys=f"{number} * 2")
        wait_until("the answer in tmux", lambda: str(number * 2) in peer.screen(pane), pause_s=0)
        return perf_counter() - began

    ours, theirs = race({PRODUCT: in_one_call, TMUX_SERVER: by_polling}, lab.size(200, 20))
    yield at_least("A Python REPL round trip", theirs, ours, 15)


def start(lab: Lab) -> Iterator[Row]:
    home = product_home(lab)

    def once(server: Product | ShellServer) -> float:
        server.close()
        return server.start_time

    contenders = {
        PRODUCT: lambda: once(Product(lab, home)),
        SHELL_SERVER: lambda: once(ShellServer(lab)),
    }
    ours, theirs = race(contenders, lab.size(15, 2), turn=1)
    yield at_least("Start to first reply", theirs, ours, 50)
