"""What one agent's excess costs the server, and the others."""

import random
import time
from collections.abc import Callable, Iterator
from statistics import median, quantiles

from lab import Lab, expect
from machine import peak_rss
from product import Product, product_home
from report import Figure, Row, at_most, within
from rpc import Json

MIB = 1 << 20
MAX_PEAK_MIB = 150
SLOW_PATTERN = r"\b[abé]*a[abé]{1500}[^abé\n]{9}\b"
PIPELINE = "echo one | " * (MIB // 11 - 1) + "ls"
STALL_S = 3


def begin(product: Product, tool: str, **arguments: object) -> int:
    return product.send("tools/call", {"name": tool, "arguments": arguments})


def stall(product: Product, reads: int) -> None:
    """Asks for that many MiB, and reads no reply."""
    job = product.call("exec_once", command="seq 300000")["session_id"]
    for _ in range(reads):
        begin(product, "read_output", session_id=job, cursor=0, max_bytes=MIB)


def is_refused(reply: Json) -> bool:
    return bool(reply["result"]["content"][0]["text"].startswith("too_large"))


def peaks(lab: Lab) -> Iterator[Row]:
    reads = lab.size(600, 30)

    def unread_replies(product: Product) -> None:
        stall(product, reads)
        time.sleep(STALL_S)
        for _ in range(reads):
            text = product.receive()["result"]["structuredContent"]["stdout"]
            expect("a whole page", len(text) > MIB - 10, True)

    def long_list(product: Product) -> None:
        begin(product, "wait_any", session_ids=[1] * 5_300_000)
        expect("the list is refused", is_refused(product.receive()), True)

    def pipeline(product: Product) -> None:
        expect("the verdict", product.call("check_command", command=PIPELINE)["verdict"], "allow")

    def dense_pipeline(product: Product) -> None:
        begin(product, "check_command", command="a|" * (MIB // 2 - 1) + "a")
        expect("the pipeline is refused", is_refused(product.receive()), True)

    cases: dict[str, Callable[[Product], None]] = {
        f"{reads} reads of 1 MiB while the client reads nothing": unread_replies,
        "A list of 16 MB as an argument, refused": long_list,
        "`check_command` of 1 MiB of `echo one | …`": pipeline,
        "`check_command` of 1 MiB of `a|a|…`, refused": dense_pipeline,
    }
    for work, case in cases.items():
        product = Product(lab)
        case(product)
        peak = Figure("the server's peak RSS", peak_rss(product.process.pid), "MiB", 1)
        yield within(work, peak, MAX_PEAK_MIB)


def bystander(lab: Lab) -> Iterator[Row]:
    home = product_home(lab)
    product, stalled = Product(lab, home), Product(lab, home)
    session, flooder, searched = (product.session() for _ in range(3))
    letters = random.Random(0)
    home.write("text", "".join("".join(letters.choices("abé", k=3000)) + "\n" for _ in range(1000)))
    product.call("run_command", session_id=searched, command="cat text")
    quiet: list[float] = []
    loud: list[float] = []
    for _ in range(lab.size(3, 1)):
        quiet += [product.run_hi(session) * 1000 for _ in range(lab.size(500, 30))]
        product.call("run_command", session_id=flooder, command="yes", wait_for="^y$")
        stall(stalled, 100)
        # One slow pattern and one large verdict are open for the whole time.
        slow: dict[str, Json] = {
            "read_output": {"session_id": searched, "grep": SLOW_PATTERN},
            "check_command": {"command": PIPELINE},
        }
        open_calls = {begin(product, tool, **slow[tool]): tool for tool in slow}
        for _ in range(lab.size(1000, 30)):
            began = time.perf_counter()
            sent, ended = begin(product, "run_command", session_id=session, command="echo hi"), []
            while (reply := product.receive())["id"] != sent:
                ended.append(open_calls.pop(reply["id"]))
            loud.append((time.perf_counter() - began) * 1000)
            expect("echo hi", reply["result"]["structuredContent"]["stdout"], "hi\n")
            open_calls |= {begin(product, tool, **slow[tool]): tool for tool in ended}
        for server, count in ((product, len(open_calls)), (stalled, 100)):
            for _ in range(count):
                server.receive()
        stopped = product.call("send_input", session_id=flooder, keys=["C-c"], wait_s=10)
        expect("`yes` after C-c", stopped["status"], "finished")
    p99 = Figure("p99", quantiles(loud, n=100, method="inclusive")[-1], "ms", len(loud))
    work = "`run_command` beside a flood, a slow pattern, a 1 MiB verdict and a stalled client"
    yield at_most(work, p99, Figure("quiet median", median(quiet), "ms", len(quiet)), 20)
