"""What hundreds or thousands of idle sessions cost."""

import resource
import time
from collections.abc import Iterator

from lab import Lab
from machine import cpu_seconds, pss
from product import Product, product_home
from report import Figure, Row, at_most, verdict, within
from timing import race

OPEN_FILES = 1024
SETTLE_S = 2


def limit_open_files(lab: Lab, count: int) -> None:
    """Servers inherit the limit."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, limits[1]))
    lab.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)


def share_of_core(pids: list[int], seconds: int) -> Figure:
    time.sleep(SETTLE_S)
    before = cpu_seconds(*pids)
    time.sleep(seconds)
    percent = (cpu_seconds(*pids) - before) / seconds * 100
    return Figure(f"server, keepers and shells over {seconds} s:", percent, "% of a core", 1)


def start_session(product: Product) -> float:
    session = product.session()
    taken = product.elapsed
    product.run_hi(session)
    product.call("kill_session", session_id=session)
    return taken


def idle_sessions(lab: Lab) -> Iterator[Row]:
    limit_open_files(lab, OPEN_FILES)
    count, home, empty_home = lab.size(500, 20), product_home(lab), product_home(lab)
    title, crowded = f"{count} idle sessions", Product(lab, home)
    sessions = [crowded.session() for _ in range(count)]
    pids = [pid for session in sessions for pid in crowded.shell_and_keeper(session)]
    yield within(f"{title}: CPU", share_of_core([crowded.process.pid, *pids], lab.size(10, 1)), 1)

    lone = Product(lab)
    only = lone.session()
    running = {
        "among them": lambda: crowded.run_hi(sessions[0]),
        "with one session": lambda: lone.run_hi(only),
    }
    among, alone = race(running, lab.size(1000, 20))
    yield at_most(f"{title}: `run_command`", among, alone, 1.5)
    starting = {
        "among them": lambda: start_session(crowded),
        "with one session": lambda: start_session(lone),
    }
    among, alone = race(starting, lab.size(40, 3), turn=1)
    yield at_most(f"{title}: `start_session`", among, alone, 1.5)
    crowded.close()

    def start_and_list() -> float:
        server = Product(lab, home)
        server.list_all(count)
        taken = time.perf_counter() - server.launched_at
        server.close()
        return taken

    def start_empty() -> float:
        server = Product(lab, empty_home)
        server.close()
        return server.start_time

    restarting = {"start and list": start_and_list, "empty start": start_empty}
    full, empty = race(restarting, lab.size(15, 2), turn=1)
    yield at_most(f"{title}: a new server", full, empty, 20)

    successor = Product(lab, home)
    runs = (successor.call("run_command", session_id=one, command="echo hi") for one in sessions)
    answered = sum(result["stdout"] == "hi\n" for result in runs)
    work = f"{title}: a soft limit of {OPEN_FILES:,} open files"
    measured = f"{answered} ran a command for a new server"
    yield Row(work, measured, str(count), "", "all", verdict(answered == count))


def thousands(lab: Lab) -> Iterator[Row]:
    count = lab.size(3000, 30)
    limit_open_files(lab, count + OPEN_FILES)
    crowded = Product(lab, product_home(lab, f"BACKEND: embedded\nMAX_SESSIONS: {count}"))
    lone = Product(lab)
    only, before = lone.session(), pss(crowded.process.pid)
    sessions = [crowded.session() for _ in range(count)]
    keepers = [crowded.shell_and_keeper(session)[1] for session in sessions]
    time.sleep(SETTLE_S)
    each = (pss(crowded.process.pid, *keepers) - before) / count
    title = f"{count:,} sessions"
    yield within(f"{title}: PSS beyond the shell", Figure("each", each, "MiB", count), 0.6)
    running = {
        "among them": lambda: crowded.run_hi(sessions[0]),
        "with one session": lambda: lone.run_hi(only),
    }
    among, alone = race(running, lab.size(2000, 20))
    yield at_most(f"{title}: `run_command`", among, alone, 1.5)
