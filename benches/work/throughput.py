"""How fast output is captured when none may be lost."""

from collections.abc import Iterator

from floors import BarePty, on_pipe
from lab import Lab, expect, find
from product import Product
from report import Row, at_most
from rpc import Json
from timing import race

LINES = 500_000
COMMAND = f"seq {LINES}"
PAGE_BYTES = 1 << 20


def read_back(product: Product, session: str, result: Json) -> str:
    """Everything from the start of `result`'s output; in a session, the next prompt may follow."""
    pages, cursor = [], result["start_cursor"]
    while cursor < result["cursor"]:
        page = product.call("read_output", session_id=session, cursor=cursor, max_bytes=PAGE_BYTES)
        expect("the cursor moves", page["cursor"] > cursor, True)
        pages.append(page["stdout"])
        cursor = page["cursor"]
    return "".join(pages)


def every_line(lab: Lab) -> Iterator[Row]:
    product, terminal, home = Product(lab), BarePty(lab), lab.home()
    session, bash = product.session(), [find("bash"), "-c", COMMAND]
    text = "".join(f"{number}\n" for number in range(1, LINES + 1))
    raw = text.encode()

    def captured(tool: str, **arguments: str) -> float:
        result = product.call(tool, command=COMMAND, **arguments)
        taken = product.elapsed
        expect(COMMAND, (result["status"], result["exit_code"]), ("finished", 0))
        kept = read_back(product, result.get("session_id", session), result)
        expect(f"{tool} keeps every line", kept.startswith(text), True)
        return taken

    on_pipes = {
        "a job": lambda: captured("exec_once"),
        "a bare pipe": lambda: on_pipe(bash, home, raw),
    }
    job, pipe = race(on_pipes, lab.size(40, 2), turn=1)
    yield at_most(f"`{COMMAND}`, every line kept", job, pipe, 1.5)
    on_terminals = {
        "a session": lambda: captured("run_command", session_id=session),
        "a bare PTY": lambda: terminal.run(COMMAND, raw),
    }
    in_session, pty = race(on_terminals, lab.size(20, 2), turn=1)
    yield at_most(f"`{COMMAND}`, every line kept", in_session, pty, 1.2)
