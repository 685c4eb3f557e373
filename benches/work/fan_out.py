"""Jobs that are started in the background, and collected."""

import subprocess
from collections.abc import Iterator
from time import perf_counter

from floors import on_pipe
from lab import Lab, expect, find
from product import Product, product_home
from report import PRODUCT, Row, at_most
from rpc import result_of
from timing import race

SERVERS = 10
JOBS_AT_ONCE = 10


def background_start(lab: Lab) -> Iterator[Row]:
    product, home, bash = Product(lab), lab.home(), [find("bash"), "-c", "echo hi"]

    def start() -> float:
        job = product.call("exec_once", command="echo hi", wait_s=0)
        taken = product.elapsed
        ended = product.call("read_output", session_id=job["session_id"], wait_s=10)
        expect("the job", (job["stdout"] + ended["stdout"], ended["exit_code"]), ("hi\n", 0))
        return taken

    contenders = {"bare `bash -c`": lambda: on_pipe(bash, home, b"hi\n"), PRODUCT: start}
    floor, ours = race(contenders, lab.size(500, 20))
    yield at_most("`exec_once` with `wait_s: 0`", ours, floor, 3)


def one_round(servers: list[Product], command: str) -> None:
    """Each server starts its jobs, and collects them with one call."""
    start = {"name": "exec_once", "arguments": {"command": command, "wait_s": 0}}
    for server in servers:
        for _ in range(JOBS_AT_ONCE):
            server.send("tools/call", start)
    printed: dict[str, str] = {}
    for server in servers:
        jobs = [result_of(server.receive())["structuredContent"] for _ in range(JOBS_AT_ONCE)]
        printed |= {job["session_id"]: job["stdout"] for job in jobs}
        ids = [job["session_id"] for job in jobs]
        arguments = {"session_ids": ids, "all": True, "max_bytes": 4096}
        server.send("tools/call", {"name": "wait_any", "arguments": arguments})
    for server in servers:
        for job in result_of(server.receive())["structuredContent"]["sessions"]:
            output = printed.pop(job["session_id"]) + job["stdout"]
            expect("a job's result", (output, job["exit_code"]), ("hi\n", 0))
    expect("jobs without a result", printed, {})


def many_servers(lab: Lab) -> Iterator[Row]:
    home, rounds, width = product_home(lab), lab.size(10, 1), SERVERS * JOBS_AT_ONCE
    servers, count = [Product(lab, home) for _ in range(SERVERS)], rounds * width

    def compare(command: str) -> Row:
        def through_servers() -> float:
            began = perf_counter()
            for _ in range(rounds):
                one_round(servers, command)
            return perf_counter() - began

        def through_xargs() -> float:
            argv = [find("xargs"), f"-P{width}", "-n1", find("bash"), "-c", command]
            began = perf_counter()
            printed = subprocess.check_output(argv, input=b"x\n" * count, env=home.env)
            expect("xargs", printed, b"hi\n" * count)
            return perf_counter() - began

        contenders = {PRODUCT: through_servers, f"`xargs -P {width}`": through_xargs}
        ours, floor = race(contenders, lab.size(5, 1), turn=1)
        return at_most(f"{count:,} jobs of `{command}` from {SERVERS} servers", ours, floor, 2)

    yield compare("echo hi")
    yield compare("sleep 0.1; echo hi")
