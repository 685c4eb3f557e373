"""Measures mcp-wezterm beside its peers and the bare floors, and prints a Markdown table."""

import argparse
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from lab import BenchError, Lab, UnavailableError
from machine import describe
from report import HEADER, Row
from work import (
    crowd,
    excess,
    export,
    fan_out,
    files,
    latency,
    load,
    memory,
    remote,
    sandboxes,
    throughput,
    undo,
    workspace,
)

Benchmark = Callable[[Lab], Iterator[Row]]

BENCHMARKS: dict[str, Benchmark] = {
    "exec": latency.exec_once,
    "workspace": workspace.exec_once,
    "sandboxes": sandboxes.at_an_agents_pace,
    "compile": workspace.compile_c,
    "files": files.many_files,
    "npm": files.npm_install,
    "undo": undo.costs,
    "download": workspace.download,
    "run": latency.run_command,
    "wezterm": latency.with_pane,
    "repl": latency.repl,
    "seq": throughput.every_line,
    "start": latency.start,
    "memory": memory.footprint,
    "gigabyte": memory.through_output,
    "calls": memory.through_calls,
    "idle": crowd.idle_sessions,
    "thousands": crowd.thousands,
    "background": fan_out.background_start,
    "fanout": fan_out.many_servers,
    "bystander": excess.bystander,
    "peaks": excess.peaks,
    "busy": load.busy_sessions,
    "flood": load.flood,
    "ssh": remote.over_ssh,
    "otlp": export.with_export,
}
# One alarm per benchmark keeps timeouts out of the measured reads.
TIME_LIMIT_S = 600


def names(text: str) -> list[str]:
    if unknown := [name for name in text.split(",") if name not in BENCHMARKS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(BENCHMARKS)}")
    return text.split(",")


def program(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__, allow_abbrev=False)
    parser.add_argument("--binary", type=program, help="measure this instead of a dist build")
    parser.add_argument("--only", type=names, default=[*BENCHMARKS], help=",".join(BENCHMARKS))
    parser.add_argument("--quick", action="store_true", help="few samples and small loads")
    parser.add_argument("--peers", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def time_out(*_: object) -> None:
    raise BenchError(f"not done after {TIME_LIMIT_S} s")


def rows(name: str, lab: Lab) -> Iterator[Row]:
    signal.alarm(TIME_LIMIT_S)
    try:
        with lab:
            yield from BENCHMARKS[name](lab)
    except UnavailableError as cause:
        yield Row(name, str(cause), verdict="skipped")
    except BenchError as cause:
        yield Row(name, str(cause), verdict="failed")
    finally:
        signal.alarm(0)


def main() -> bool:
    """Whether every result was right. A missed target is a figure, not a failure."""
    arguments = parse_arguments()
    signal.signal(signal.SIGALRM, time_out)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    began, is_right = time.monotonic(), True
    print(describe(arguments.binary, arguments.peers), HEADER, sep="\n\n", flush=True)
    for name in arguments.only:
        for row in rows(name, Lab(arguments.binary, arguments.peers, arguments.quick)):
            print(row, flush=True)
            is_right &= row.verdict != "failed"
    caveat = " It was a quick run: these are not figures to quote." if arguments.quick else ""
    print(f"\nThe run took {time.monotonic() - began:.0f} s.{caveat}")
    return is_right


if __name__ == "__main__":
    sys.exit(not main())
