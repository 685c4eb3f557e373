"""File-heavy work under the workspace, where the guard sees every change."""

import io
import json
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

from floors import on_pipe
from lab import Lab, expect, find
from report import Row, at_most
from timing import race
from work.workspace import Workspace

FILES_PER_FOLDER = 40
GIT = "git -c user.name=bench -c user.email=bench@example.org -c gc.auto=0"
# Nothing is fetched: the packages are tarballs in the project.
NPM = "npm install --offline --registry http://127.0.0.1:9 --no-audit --no-fund --silent"


def pack(archive: Path, files: dict[str, str]) -> None:
    with tarfile.open(archive, "w:gz" if archive.suffix == ".tgz" else "w") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))


def sources(folder: str) -> dict[str, str]:
    return {f"{folder}/{n}.js": f"// {folder} {n}\n" * 50 for n in range(FILES_PER_FOLDER)}


class FileWork:
    """One project, in which plain bash and the workspace take turns."""

    def __init__(self, lab: Lab, settings: str = "") -> None:
        self.lab, self.workspace = lab, Workspace(lab, settings)
        self.project = self.workspace.project
        self.folders = range(lab.size(200, 5))
        self.count = len(self.folders) * FILES_PER_FOLDER

    def shell(self, script: str) -> None:
        argv, env = [find("bash"), "-ec", script], self.workspace.home.env
        subprocess.run(argv, env=env, cwd=self.project, check=True)

    def row(
        self, work: str, prepare: Callable[[], None], command: str, files: int, limit: float
    ) -> Row:
        """`command` has to leave that many `.js` files in the project."""

        def timed(run: Callable[[], float]) -> float:
            prepare()
            taken = run()
            expect(command, sum(1 for _ in self.project.rglob("*.js")), files)
            return taken

        bash = [find("bash"), "-c", f'cd "$0" && {command}', str(self.project)]
        contenders = {
            "`workspace`": lambda: timed(lambda: self.workspace.run(command, "")),
            "plain bash": lambda: timed(lambda: on_pipe(bash, self.workspace.home, b"")),
        }
        ours, floor = race(contenders, self.lab.size(7, 1), turn=1)
        return at_most(work, ours, floor, limit)

    def add_packages(self) -> None:
        for n in self.folders:
            about = json.dumps({"name": f"p{n}", "version": "1.0.0"})
            pack(self.project / f"p{n}.tgz", sources("package") | {"package/package.json": about})
        wanted = {f"p{n}": f"file:p{n}.tgz" for n in self.folders}
        (self.project / "package.json").write_text(json.dumps({"dependencies": wanted}))

    def remove(self, folder: str) -> None:
        shutil.rmtree(self.project / folder, ignore_errors=True)


def many_files(lab: Lab) -> Iterator[Row]:
    work = FileWork(lab)
    tree = {name: text for n in work.folders for name, text in sources(f"tree/{n}").items()}
    pack(work.project / "tree.tar", tree)
    files, unpack = f"{work.count:,} files", "tar --no-same-owner -xf tree.tar"
    yield work.row(f"Unpacking {files}", lambda: work.remove("tree"), unpack, work.count, 2.2)
    yield work.row(f"Deleting {files}", lambda: work.shell(unpack), "rm -rf tree", 0, 3.2)
    work.shell(f"{GIT} commit -q --allow-empty -m none; git branch none; git switch -qc all")
    work.shell(f"{unpack}; git add tree; {GIT} commit -qm all")
    yield work.row(
        f"Checking out {files}",
        lambda: work.shell("git switch -q none"),
        "git switch -q all",
        work.count,
        1.9,
    )


def npm_install(lab: Lab) -> Iterator[Row]:
    find("npm")
    work = FileWork(lab)
    work.add_packages()
    name = f"`npm install` of {len(work.folders)} packages"
    yield work.row(name, lambda: work.remove("node_modules"), NPM, work.count, 1.3)
