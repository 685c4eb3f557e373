"""Many sessions at work at once."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import median, quantiles
from time import perf_counter

from lab import BenchError, Lab, expect
from peers import TMUX_SERVER, TmuxServer, printed_last
from product import Product
from report import PRODUCT, Figure, Row, at_least, at_most, verdict
from rpc import Client, Json, result_of
from timing import Contender

FLOODERS = 4
WORDS = (f"word-{number}" for number in itertools.count())


@dataclass
class Swarm:
    """Keeps one `echo` of a word never used before open in each of a server's sessions."""

    name: str
    server: Client
    session_key: str
    sessions: list[str]
    is_right: Callable[[Json, str], bool]
    rates: list[float] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    calls: int = 0

    def ask(self, session: str) -> dict[int, tuple[str, str]]:
        word = next(WORDS)
        arguments = {self.session_key: session, "command": f"echo {word}"}
        sent = self.server.send("tools/call", {"name": "run_command", "arguments": arguments})
        return {sent: (session, word)}

    def take_turn(self, seconds: float) -> None:
        began, right = perf_counter(), 0
        waiting: dict[int, tuple[str, str]] = {}
        for session in self.sessions:
            waiting |= self.ask(session)
        while waiting:
            reply = self.server.receive()
            session, word = waiting.pop(reply["id"])
            self.calls += 1
            try:
                result = result_of(reply)["structuredContent"]
                if not self.is_right(result, word):
                    raise BenchError(f"echo {word} gave {result}")
                right += 1
            except BenchError as fault:
                self.faults.append(f"{fault!s:.200}")
            if perf_counter() - began < seconds:
                waiting |= self.ask(session)
        self.rates.append(right / (perf_counter() - began))

    def rate(self) -> Figure:
        # Faults would lower a peer's rate, and so flatter the product.
        expect(f"{self.name}'s faults", self.faults, [])
        return Figure(self.name, median(self.rates[1:]), "calls/s", len(self.rates) - 1)


def printed_only(result: Json, word: str) -> bool:
    return (result["exit_code"], result["stdout"]) == (0, f"{word}\n")


def busy_sessions(lab: Lab) -> Iterator[Row]:
    product, peer, count = Product(lab), TmuxServer(lab), lab.size(64, 8)
    sessions = [product.session() for _ in range(count)]
    panes = [peer.session() for _ in range(count)]
    ours = Swarm(PRODUCT, product, "session_id", sessions, printed_only)
    theirs = Swarm(TMUX_SERVER, peer, "pane_id", panes, printed_last)
    # The first turn is a warm-up.
    for _ in range(1 + lab.size(5, 1)):
        ours.take_turn(lab.size(2, 1))
        theirs.take_turn(lab.size(2, 1))
    title = f"{count} sessions all running commands"
    faults = "; ".join([f"{len(ours.faults)} errors or wrong outputs", *ours.faults[:1]])
    yield Row(title, faults, f"{ours.calls:,}", "", "none", verdict(not ours.faults))
    yield at_least(title, ours.rate(), theirs.rate(), 20)


def flood(lab: Lab) -> Iterator[Row]:
    product = Product(lab)
    bystander, *flooders = [product.session() for _ in range(1 + FLOODERS)]
    probes: dict[str, Contender] = {
        "`list_sessions`": lambda: product.list_all(1 + FLOODERS),
        "`run_command`": lambda: product.run_hi(bystander),
    }
    quiet: dict[str, list[float]] = {name: [] for name in probes}
    loud: dict[str, list[float]] = {name: [] for name in probes}

    def sample(times: dict[str, list[float]]) -> None:
        for _ in range(lab.size(200, 30)):
            for name, probe in probes.items():
                times[name].append(probe() * 1000)

    for _ in range(lab.size(5, 1)):
        sample(quiet)
        cursors = {
            one: product.call("run_command", session_id=one, command="yes", wait_for="^y$")[
                "cursor"
            ]
            for one in flooders
        }
        sample(loud)
        for session, cursor in cursors.items():
            last = product.call("read_output", session_id=session, tail=True, max_bytes=100)
            expect("`yes` went on", (last["status"], last["cursor"] > cursor), ("running", True))
            stopped = product.call("send_input", session_id=session, keys=["C-c"], wait_s=10)
            expect("`yes` after C-c", stopped["status"], "finished")

    for name in probes:
        p99 = Figure(
            "p99", quantiles(loud[name], n=100, method="inclusive")[-1], "ms", len(loud[name])
        )
        usual = Figure("quiet median", median(quiet[name]), "ms", len(quiet[name]))
        yield at_most(f"{name} while {FLOODERS} sessions run `yes`", p99, usual, 50)
