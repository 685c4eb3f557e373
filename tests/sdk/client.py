"""Calls every tool through the official Python SDK, in both forms of the protocol.

Usage: client.py BINARY
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

TIME_LIMIT_S = 120
# The older revision elicits by a request from the server, the newer by a result and a retry.
REVISIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}

passed, failed = [], []


def expect(what, actual, wanted):
    (passed if actual == wanted else failed).append(what)
    if actual != wanted:
        print(f"FAILED {what}: got {actual!r}, wanted {wanted!r}")


class Tools:
    """The SDK checks each result against its tool's output schema."""

    def __init__(self, client):
        self.client = client
        self.called = set()

    async def result(self, tool, arguments, **options):
        self.called.add(tool)
        return await self.client.call_tool(tool, arguments, **options)

    async def gives(self, tool, arguments, wanted=None, **options):
        result = await self.result(tool, arguments, **options)
        if result.is_error:
            raise RuntimeError(f"{tool} {arguments}: {result.content[0].text}")
        fields = result.structured_content
        if wanted:
            expect(f"{tool} {arguments}", {key: fields[key] for key in wanted}, wanted)
        return fields

    async def refuses(self, tool, arguments, code):
        result = await self.result(tool, arguments)
        outcome = (result.is_error, result.content[0].text.split(":")[0])
        expect(f"{tool} {arguments}", outcome, (True, code))


async def jobs(tools, project):
    wanted = {"stdout": "out\n", "stderr": "err\n", "exit_code": 3, "status": "finished"}
    await tools.gives("exec_once", {"command": "echo out; echo err >&2; exit 3"}, wanted)
    await tools.gives("check_command", {"command": "forbidden-program"}, {"verdict": "deny"})
    await tools.refuses("exec_once", {"command": "forbidden-program"}, "denied")

    reports = []

    async def note(progress, *_):
        reports.append(progress)
        (project / "reported").touch()

    slow = {"command": "until [ -e reported ]; do sleep 0.05; done"}
    await tools.gives("exec_once", slow, {"exit_code": 0}, progress_callback=note)
    expect("progress is reported", bool(reports), True)


async def sessions(tools, project):
    wanted = {"backend": "embedded", "wezterm_pane_id": None, "profile": "free"}
    started = await tools.gives("start_session", {"env": {"WORD": "héllo"}}, wanted)
    it = {"session_id": started["session_id"]}

    wanted = {"stdout": "héllo\n", "exit_code": 0, "cwd": str(project)}
    ran = await tools.gives("run_command", it | {"command": "echo $WORD"}, wanted)
    reread = it | {"cursor": ran["start_cursor"], "max_bytes": len("héllo\n".encode())}
    await tools.gives("read_output", reread, {"stdout": "héllo\n"})

    question = it | {"command": "read -r -p 'number? ' n; echo $((n * 7))"}
    await tools.gives("run_command", question, {"status": "waiting_input"})
    await tools.gives("send_input", it | {"data": "6", "keys": ["Enter"]}, {"ok": True})
    wait = {"session_ids": [it["session_id"]], "wait_for": "^42$", "wait_s": 30}
    woken = (await tools.gives("wait_any", wait))["sessions"]
    expect("wait_any matches", [entry["matched"] for entry in woken], [True])
    screen = (await tools.gives("read_screen", it))["screen"]
    expect("the screen has the dialogue", "number? 6\n42" in screen, True)

    listed = (await tools.gives("list_sessions", {}))["sessions"]
    expect("the session is listed", [entry["session_id"] for entry in listed], [*it.values()])
    await tools.gives("attach_session", it, it | {"ok": True})
    await tools.gives("resume_last", {}, it)
    await tools.refuses("focus_ui", it, "wezterm_unavailable")
    await tools.gives("kill_session", it, {"ok": True})
    await tools.refuses("run_command", it | {"command": "echo late"}, "session_ended")


async def changes(tools, project):
    (project / "notes").write_text("mine\n")
    ran = await tools.gives("exec_once", {"profile": "workspace", "command": "rm notes"})
    change = {"id": ran["changes"]["id"]}
    diff = (await tools.gives("read_changes", change))["diff"]
    expect("the diff has the deleted line", "\n-mine\n" in diff, True)
    await tools.gives("undo", change, {"ok": True})
    expect("the file is back", (project / "notes").read_text(), "mine\n")


async def drive(mode, server, project):
    questions = []

    async def answer(_context, request):
        questions.append(request.message)
        if "wanted-file" in request.message:
            return ElicitResult(action="accept", content={"decision": "once"})
        return ElicitResult(action="decline")

    async with (
        asyncio.timeout(TIME_LIMIT_S),
        Client(server, mode=mode, elicitation_callback=answer) as client,
    ):
        expect("the revision", client.protocol_version, REVISIONS[mode])
        listed = (await client.list_tools()).tools
        expect("tools with output schemas", sum(bool(tool.output_schema) for tool in listed), 15)
        tools = Tools(client)
        await jobs(tools, project)
        await sessions(tools, project)
        await changes(tools, project)

        asking = {"profile": "asking"}
        await tools.gives("exec_once", asking | {"command": "touch wanted-file"}, {"exit_code": 0})
        await tools.refuses("exec_once", asking | {"command": "touch other-file"}, "declined")
        expect("questions asked", len(questions), 2)
        expect("what ran", [file.name for file in project.glob("*-file")], ["wanted-file"])
        expect("tools called", tools.called, {tool.name for tool in listed})


def run(binary, mode):
    with tempfile.TemporaryDirectory(prefix="sdk-", ignore_cleanup_errors=True) as scratch:
        home = Path(scratch).resolve()
        env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(home),
            "XDG_RUNTIME_DIR": str(home),
            "STATE_FILE": str(home / "state" / "sessions.json"),
            "CONFIG": str(Path(__file__).resolve().with_name("config.yaml")),
        }
        project = home / "app"
        project.mkdir()
        subprocess.run([binary, "trust", project], env=env, check=True, timeout=TIME_LIMIT_S)
        server = StdioServerParameters(command=binary, env=env, cwd=project)
        try:
            asyncio.run(drive(mode, server, project))
        finally:
            subprocess.run([binary, "kill", "--all"], env=env, check=True, timeout=TIME_LIMIT_S)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for mode in REVISIONS:
        run(os.path.abspath(sys.argv[1]), mode)
    print(f"sdk: {len(passed)} passed, {len(failed)} failed")
    sys.exit(bool(failed))
