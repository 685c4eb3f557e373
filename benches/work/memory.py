"""How much memory the product takes, and whether that grows with use."""

import time
from collections.abc import Callable, Iterator
from statistics import median

from lab import Lab, expect
from machine import pss, rss
from peers import SHELL_SERVER, ShellServer
from product import Product
from report import PRODUCT, Figure, Row, at_most, within

SETTLE_S = 0.3
STAGES = 10
# "Flat" allows this much growth after the first stage, in which buffers and caches fill.
FLAT = 1.1
LINE_BYTES = 1000
CALLS_PER_ROUND = 20


def idle_rss(server: Product | ShellServer) -> float:
    server.request("tools/list", {})
    time.sleep(SETTLE_S)
    size = rss(server.process.pid)
    server.close()
    return size


def footprint(lab: Lab) -> Iterator[Row]:
    samples = lab.size(3, 1)
    sizes = [(idle_rss(Product(lab)), idle_rss(ShellServer(lab))) for _ in range(samples)]
    ours = Figure(PRODUCT, median(size for size, _ in sizes), "MiB", samples)
    theirs = Figure(SHELL_SERVER, median(size for _, size in sizes), "MiB", samples)
    yield at_most("Idle server's RSS", ours, theirs, 0.25)

    product, count = Product(lab), lab.size(50, 10)
    product.list_all(0)
    before = pss(product.process.pid)
    keepers = [product.shell_and_keeper(product.session())[1] for _ in range(count)]
    time.sleep(SETTLE_S)
    each = (pss(product.process.pid, *keepers) - before) / count
    yield within(
        "PSS per session, beyond its shell", Figure("server and keeper", each, "MiB", count), 1
    )


def growth(work: str, product: Product, session: str, stage: Callable[[], None]) -> Row:
    _, keeper = product.shell_and_keeper(session)
    sizes = []
    for _ in range(STAGES):
        stage()
        sizes.append(rss(product.process.pid, keeper))
    peak = Figure("later peak", max(sizes[1:]), "MiB", STAGES - 1)
    return at_most(work, peak, Figure("after the first tenth", sizes[0], "MiB", 1), FLAT)


def through_output(lab: Lab) -> Iterator[Row]:
    product, megabytes = Product(lab), lab.size(1000, 20)
    session, stage_bytes = product.session(), megabytes * 10**6 // STAGES
    command = f"yes {'x' * (LINE_BYTES - 1)} | head -c {stage_bytes}"

    def stage() -> None:
        before = product.call("read_output", session_id=session, tail=True)["cursor"]
        result = product.call("run_command", session_id=session, command=command)
        length = result["cursor"] - before
        expect("the flood", (result["status"], result["exit_code"]), ("finished", 0))
        expect(f"{length} bytes cover the output", length >= stage_bytes, True)

    work = f"RSS of server and keeper through {megabytes:,} MB of output"
    yield growth(work, product, session, stage)


def through_calls(lab: Lab) -> Iterator[Row]:
    product, calls = Product(lab), lab.size(100_000, 1000)
    session = product.session()

    def stage() -> None:
        for _ in range(calls // STAGES // CALLS_PER_ROUND):
            product.exec_hi()
            product.list_all(1)
            # Every command differs, so that anything remembered per command would show.
            for _ in range((CALLS_PER_ROUND - 2) // 3):
                word = f"call-{product.last_id}"
                judged = product.call("check_command", command=f"echo {word}")
                ran = product.call("run_command", session_id=session, command=f"echo {word}")
                read = product.call("read_output", session_id=session, cursor=ran["start_cursor"])
                outcome = (judged["verdict"], ran["stdout"], read["stdout"].split("\n")[0])
                expect(f"echo {word}", outcome, ("allow", f"{word}\n", word))

    yield growth(f"RSS of server and keeper through {calls:,} calls", product, session, stage)
