"""What the figures were measured on, and what the kernel says of a process."""

import os
import platform
import re
import subprocess
import time
from pathlib import Path

from peers import SANDBOXES, SHELL_SERVER, TMUX_SERVER


def field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)$", Path(file).read_text(), re.MULTILINE)
    return found[1] if found else "unknown"


def mebibytes(file: str, name: str) -> float:
    return int(field(file, name).removesuffix("kB")) / 1024


def rss(*pids: int) -> float:
    return sum(mebibytes(f"/proc/{pid}/smaps_rollup", "Rss") for pid in pids)


def peak_rss(pid: int) -> float:
    return mebibytes(f"/proc/{pid}/status", "VmHWM")


def pss(*pids: int) -> float:
    return sum(mebibytes(f"/proc/{pid}/smaps_rollup", "Pss") for pid in pids)


def cpu_seconds(*pids: int) -> float:
    # This is clock_getcpuclockid(3). The 10 ms ticks of /proc/PID/stat would miss short wake-ups.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def describe(binary: Path, peers: Path) -> str:
    versions = [subprocess.check_output([binary, "--version"], text=True).strip()]
    for peer in (SHELL_SERVER, TMUX_SERVER):
        pins = (peers / peer / "installed").read_text().splitlines()
        versions += [pin.replace("==", " ") for pin in pins if pin.startswith(f"{peer}==")]
    if (installed := peers / SANDBOXES / "installed").exists():
        versions += [" ".join(pin.rsplit("@", 1)) for pin in installed.read_text().split()]
    return (
        f"Machine: {field('/proc/cpuinfo', 'model name')}, {len(os.sched_getaffinity(0))} cores, "
        f"{mebibytes('/proc/meminfo', 'MemTotal') / 1024:.0f} GiB, Linux {platform.release()}, "
        f"load {os.getloadavg()[0]:.1f} at the start.\n"
        f"Programs: {', '.join(versions)}, Python {platform.python_version()}."
    )
