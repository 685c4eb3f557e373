"""The two servers that the product is compared with. Each timed call checks its result."""

import subprocess

from lab import Lab, expect, find
from rpc import Client, Json

SHELL_SERVER = "mcp-shell-server"
TMUX_SERVER = "libtmux-mcp"
# The folder of the npm packages that work/sandboxes.py measures.
SANDBOXES = "sandboxes"


class ShellServer(Client):
    def __init__(self, lab: Lab) -> None:
        home = lab.home()
        home.env["ALLOW_COMMANDS"] = "echo"
        self.folder = str(home.path)
        super().__init__(str(lab.peers / SHELL_SERVER / "bin" / SHELL_SERVER), home)
        lab.callback(self.close)
        self.start_time = self.greet()

    def exec_hi(self) -> float:
        result = self.call("shell_execute", command=["echo", "hi"], directory=self.folder)
        expect(SHELL_SERVER, result["content"][0]["text"], "hi")
        return self.elapsed


def printed_last(result: Json, line: str) -> bool:
    """libtmux-mcp returns the screen, so earlier commands' output may come before."""
    return result["exit_status"] == 0 and line in result["output"][-2:]


class TmuxServer(Client):
    def __init__(self, lab: Lab) -> None:
        home = lab.home()
        # Otherwise it asks the internet for a newer version of itself.
        home.env["FASTMCP_CHECK_FOR_UPDATES"] = "off"
        # TMUX_TMPDIR makes this the tmux server that the peer started, and no other.
        stop = [find("tmux"), "kill-server"]
        lab.callback(subprocess.run, stop, env=home.env, capture_output=True, check=False)
        super().__init__(str(lab.peers / TMUX_SERVER / "bin" / TMUX_SERVER), home)
        lab.callback(self.close)
        self.greet()

    def session(self) -> str:
        return str(self.call("create_session", session_name=f"s{self.last_id}")["active_pane_id"])

    def screen(self, pane: str) -> list[str]:
        return str(self.call("capture_pane", pane_id=pane)["result"]).splitlines()

    def run_hi(self, pane: str) -> float:
        result = self.call("run_command", pane_id=pane, command="echo hi")
        expect(f"{TMUX_SERVER} printed hi", printed_last(result, "hi"), True)
        return self.elapsed
