"""A remote `exec_once`, against a private sshd on loopback."""

import os
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from floors import on_pipe
from lab import Home, Lab, find, wait_until
from product import Product, product_home
from report import Row, at_least, at_most
from timing import race

HOST = "bench"
LOOPBACK = "127.0.0.1"

# A scratch HOME keeps the user's rc files, whose time would hide ours, out of the figures.
SSHD_CONFIG = """
ListenAddress {address}:{port}
HostKey {folder}/host-key
AuthorizedKeysFile {folder}/user-key.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
PermitUserRC no
SetEnv HOME={folder}
"""
SSH_CONFIG = """
Host {host}
  HostName {address}
  Port {port}
  IdentityFile {folder}/user-key
  IdentitiesOnly yes
  UserKnownHostsFile {folder}/known-hosts
  StrictHostKeyChecking yes
  BatchMode yes
"""


def start_sshd(lab: Lab, home: Home) -> str:
    """Returns the client configuration that reaches it."""
    sshd = find("sshd")
    for key in ("host-key", "user-key"):
        argv = [find("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", str(home.path / key)]
        subprocess.run(argv, check=True)
    with socket.create_server((LOOPBACK, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    home.write("known-hosts", f"[{LOOPBACK}]:{port} {(home.path / 'host-key.pub').read_text()}")
    if os.geteuid() == 0:
        # Root's sshd insists on this folder, which only the system's service would create.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    blanks = {"host": HOST, "address": LOOPBACK, "port": port, "folder": home.path}
    log = Path(home.write("sshd.log", ""))
    config = home.write("sshd-config", SSHD_CONFIG.format_map(blanks))
    lab.daemon([sshd, "-D", "-E", str(log), "-f", config], home)
    wait_until("sshd to listen", lambda: "Server listening" in log.read_text())
    return home.write("ssh-config", SSH_CONFIG.format_map(blanks))


def over_ssh(lab: Lab) -> Iterator[Row]:
    home = lab.home()
    config, control = start_sshd(lab, home), home.path / "control"
    ssh = [find("ssh"), "-F", config]
    sharing = [*ssh, "-S", str(control)]
    lab.daemon([*sharing, "-M", "-N", HOST], home)
    wait_until("the shared connection", control.exists)
    product = Product(lab, product_home(lab, f"BACKEND: embedded\nSSH_CONFIG: {config}"))
    contenders = {
        "warm `exec_once`": lambda: product.exec_hi(host=HOST),
        "`ssh` on a shared connection": lambda: on_pipe([*sharing, HOST, "echo hi"], home, b"hi\n"),
        "a fresh `ssh`": lambda: on_pipe([*ssh, HOST, "echo hi"], home, b"hi\n"),
    }
    ours, shared, fresh = race(contenders, lab.size(50, 4), turn=2)
    yield at_most("Remote `echo hi`", ours, shared, 1.3)
    yield at_least("Remote `echo hi`", fresh, ours, 5)
