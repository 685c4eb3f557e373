"""What undo costs: its time and store for real builds, and the time to take a deletion back."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from lab import Lab, expect, find
from report import Figure, Row, compare
from timing import race
from work.files import NPM, FileWork, pack, sources

OFF = "MAX_UNDO_MIB: 0"


def store_mib(work: FileWork) -> float:
    store = next(work.workspace.home.path.rglob("*.json.d/undo"))
    return sum(file.lstat().st_blocks for file in store.rglob("*")) / 2048


def on_and_off(lab: Lab, name: str, both: list[FileWork], output: str, command: str) -> Row:
    def timed(work: FileWork) -> float:
        work.remove(output)
        return work.workspace.run(command, "")

    contenders = {"undo on": lambda: timed(both[0]), "undo off": lambda: timed(both[1])}
    on, off = race(contenders, lab.size(7, 1), turn=1)
    work = both[0]
    subprocess.run(
        [lab.binary, "prune", "--all"],
        env=work.workspace.home.env,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    timed(work)
    row = compare(f"{name}, with {store_mib(work):.2f} MiB in the store", on, off, "", True)
    return Row(row.work, row.measured, row.samples, row.ratio)


def cargo_build(lab: Lab) -> Row:
    toolchain = subprocess.check_output([find("rustc"), "--print", "sysroot"], text=True).strip()
    readable = f"profiles: {{workspace: {{READ_PATHS: [{toolchain}]}}}}"
    both = [FileWork(lab, f"{readable}\n{off}") for off in ("", OFF)]
    crates = [f"part{n}" for n in range(lab.size(12, 2))]
    for work in both:
        manifest = f'[workspace]\nresolver = "2"\nmembers = {json.dumps(crates)}\n'
        (work.project / "Cargo.toml").write_text(manifest)
        (work.project / ".gitignore").write_text("/target\n")
        for crate in crates:
            (work.project / crate / "src").mkdir(parents=True)
            about = f'[package]\nname = "{crate}"\nversion = "0.1.0"\nedition = "2021"\n'
            (work.project / crate / "Cargo.toml").write_text(about)
            (work.project / crate / "src/main.rs").write_text('fn main() { println!("hi") }\n')
    command = f"PATH={Path(toolchain) / 'bin'}:$PATH cargo build -q --offline"
    return on_and_off(lab, f"`cargo build` of {len(crates)} programs", both, "target", command)


def npm_install(lab: Lab) -> Row:
    find("npm")
    both = [FileWork(lab, off) for off in ("", OFF)]
    for work in both:
        work.add_packages()
    name = f"`npm install` of {len(both[0].folders)} packages"
    return on_and_off(lab, name, both, "node_modules", NPM)


def mass_deletion(lab: Lab) -> Row:
    work, folders = FileWork(lab), range(lab.size(1250, 5))
    tree = {name: text for n in folders for name, text in sources(f"tree/{n}").items()}
    pack(work.project / "tree.tar", tree)
    work.shell("tar --no-same-owner -xf tree.tar")
    work.workspace.run("rm -rf tree", "")
    began = time.perf_counter()
    work.shell(f"{lab.binary} undo --since 1h >{os.devnull}")
    taken = Figure("`undo`", time.perf_counter() - began, "s", 1)
    expect("the files", sum(1 for _ in work.project.rglob("*.js")), len(tree))
    return Row(f"Undoing the deletion of {len(tree):,} files", str(taken), "1")


def costs(lab: Lab) -> Iterator[Row]:
    yield cargo_build(lab)
    yield npm_install(lab)
    yield mass_deletion(lab)
