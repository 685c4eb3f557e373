"""mcp-wezterm, with policy, audit and persistence on. Each timed call checks its result."""

import subprocess
from pathlib import Path

from lab import Home, Lab, expect
from rpc import Client, Json

POLICY = Path(__file__).with_name("config.yaml").read_text()


def product_home(lab: Lab, settings: str = "BACKEND: embedded") -> Home:
    home = lab.home()
    home.env["CONFIG"] = home.write("config.yaml", f"{POLICY}{settings}\n")
    home.env["STATE_FILE"] = str(home.path / "state" / "sessions.json")
    # Sessions outlive their server.
    kill_all = [lab.binary, "kill", "--all"]
    lab.callback(subprocess.run, kill_all, env=home.env, stdout=subprocess.DEVNULL, check=False)
    return home


def expect_output(what: str, result: Json, stdout: str) -> None:
    outcome = (result["status"], result["exit_code"], result["stdout"])
    expect(what, outcome, ("finished", 0, stdout))


class Product(Client):
    def __init__(self, lab: Lab, home: Home | None = None) -> None:
        super().__init__(lab.binary, home or product_home(lab))
        lab.callback(self.close)
        self.start_time = self.greet()

    def session(self) -> str:
        return str(self.call("start_session")["session_id"])

    def shell_and_keeper(self, session: str) -> tuple[int, int]:
        """Their process ids."""
        printed = self.call("run_command", session_id=session, command="echo $$ $PPID")["stdout"]
        shell, keeper = printed.split()
        return int(shell), int(keeper)

    def exec_hi(self, profile: str = "unconfined", **arguments: str) -> float:
        result = self.call("exec_once", command="echo hi", profile=profile, **arguments)
        expect_output("exec_once of echo hi", result, "hi\n")
        expect("confined", result["confined"], profile == "confined")
        return self.elapsed

    def run_hi(self, session: str) -> float:
        result = self.call("run_command", session_id=session, command="echo hi")
        expect_output("run_command of echo hi", result, "hi\n")
        return self.elapsed

    def list_all(self, count: int) -> float:
        expect("sessions listed", len(self.call("list_sessions")["sessions"]), count)
        return self.elapsed
