"""What the built-in workspace's walls cost."""

import socket
import subprocess
import threading
from collections.abc import Iterator

from floors import on_pipe
from lab import Lab, expect, find
from product import Product, expect_output, product_home
from report import Row, at_least, at_most
from timing import race

HEADERS = ["stdio", "stdlib", "string", "math", "pthread", "signal", "unistd"]
C_FILES = 24
CHUNK = bytes(1 << 20)


class Workspace:
    """A server with the built-in configuration, and a trusted project."""

    def __init__(self, lab: Lab, settings: str = "") -> None:
        self.home = product_home(lab)
        self.home.write("config.yaml", f"EXTENDS: built-in\n{settings}")
        self.home.env["TMPDIR"] = str(lab.home().path)
        self.project = self.home.path / "project"
        self.project.mkdir()
        for argv in (["git", "init", "-q"], [lab.binary, "trust", "."]):
            subprocess.run(
                argv, env=self.home.env, cwd=self.project, stdout=subprocess.DEVNULL, check=True
            )
        self.server = Product(lab, self.home)

    def run(
        self, command: str, wanted: str, server: Product | None = None, profile: str = "workspace"
    ) -> float:
        server = server or self.server
        result = server.call(
            "exec_once", command=command, profile=profile, cwd=str(self.project), wait_s=50
        )
        expect_output(command, result, wanted)
        expect("confined", result["confined"], profile == "workspace")
        return server.elapsed


def exec_once(lab: Lab) -> Iterator[Row]:
    workspace, bash = Workspace(lab), [find("bash"), "-c", "echo hi"]
    project = str(workspace.project)
    bwrap = [find("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    bwrap += ["--tmpfs", "/tmp", "--bind", project, project, "--unshare-all", *bash]
    contenders = {
        "bare `bash -c`": lambda: on_pipe(bash, workspace.home, b"hi\n"),
        "bubblewrap alone": lambda: on_pipe(bwrap, workspace.home, b"hi\n"),
        "`workspace`": lambda: workspace.run("echo hi", "hi\n"),
    }
    floor, theirs, ours = race(contenders, lab.size(500, 20))
    yield at_most("`exec_once` of `echo hi`", ours, floor, 2.5)
    yield at_least("`exec_once` of `echo hi`", theirs, ours, 1)


def compile_c(lab: Lab) -> Iterator[Row]:
    """Many small files make many processes and files, which is where walls cost."""
    workspace, free = Workspace(lab), Product(lab)
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS)
    for n in range(C_FILES):
        body = f"double sum = 0; for (; *text; text++) sum += sqrt(*text + {n}); return sum;"
        source = f"{includes}double part{n}(const char *text) {{ {body} }}\n"
        (workspace.project / f"part{n}.c").write_text(source)
    (workspace.project / "main.c").write_text(f'{includes}int main(void) {{ puts("built"); }}\n')
    build = f"for f in *.c; do {find('cc')} -O2 -c $f; done; cc *.o -lm -o app && ./app"
    contenders = {
        "`workspace`": lambda: workspace.run(build, "built\n"),
        "unconfined": lambda: workspace.run(build, "built\n", free, "unconfined"),
    }
    ours, floor = race(contenders, lab.size(30, 2), turn=1)
    yield at_most(f"Compiling and linking {C_FILES + 1} C files", ours, floor, 1.03)


def serve_zeros(listener: socket.socket, mebibytes: int) -> None:
    while True:
        with listener.accept()[0] as client:
            client.recv(len(CHUNK))
            client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % (mebibytes << 20))
            for _ in range(mebibytes):
                client.sendall(CHUNK)


def download(lab: Lab) -> Iterator[Row]:
    workspace, mebibytes = Workspace(lab, "ALLOWED_DOMAINS: [localhost]"), lab.size(512, 16)
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve_zeros, args=(listener, mebibytes), daemon=True).start()
    curl = f"{find('curl')} -sS -o /dev/null -w '%{{size_download}} %{{http_connect}}'"
    curl += f" http://127.0.0.1:{listener.getsockname()[1]}/"
    size, tunnel = mebibytes << 20, "--noproxy '' --proxytunnel"
    contenders = {
        "direct": lambda: workspace.run(curl, f"{size} 000"),
        "through the proxy": lambda: workspace.run(f"{curl} {tunnel}", f"{size} 200"),
    }
    direct, proxied = race(contenders, lab.size(10, 2), turn=1)
    yield at_most(f"A download of {mebibytes} MiB on loopback", proxied, direct, 2)
