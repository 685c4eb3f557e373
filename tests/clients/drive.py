"""Has a real MCP client use the server, from what `init --exclusive` writes for it.

Usage: drive.py SERVER CLIENT PROGRAM, in a PID namespace and a network that has only loopback.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from model import Model

TIME_LIMIT_S = 120
# Each client's own shell tool, and arguments with which it would leave a file.
OWN_SHELLS = {
    "codex": ("exec_command", {"cmd": "touch bypassed"}),
    "claude": ("Bash", {"command": "touch bypassed"}),
    "gemini": ("run_shell_command", {"command": "touch bypassed"}),
    "opencode": ("bash", {"command": "touch bypassed", "description": "A file"}),
}
LIKE_A_SHELL = r"(?i)bash|shell|terminal|command|stdin|monitor|repl$"
# Nothing listens there, and the clients reach the model without it.
PROXY = {"HTTPS_PROXY": "http://me:secret@127.0.0.1:9", "NO_PROXY": "127.0.0.1"}


def codex(home, url):
    write(
        home / ".codex/config.toml",
        f"""# The person's own settings.
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "DUMMY_KEY"
wire_api = "responses"
""",
    )
    return ["exec", "go"], {"DUMMY_KEY": "dummy"}


def claude(_home, url):
    return ["-p", "go"], {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "dummy"}


def gemini(home, url):
    settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    write(home / ".gemini/settings.json", f"// The person's own settings.\n{json.dumps(settings)}")
    # As an earlier "always allow" would. Without it, a headless run is offered no shell anyway.
    rule = 'toolName = "run_shell_command"\ndecision = "allow"\npriority = 950'
    write(home / ".gemini/policies/auto-saved.toml", f"[[rule]]\n{rule}\n")
    return ["-p", "go"], {
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "dummy",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }


def opencode(home, url):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"scripted": {}},
    }
    settings = {"model": "scripted/scripted", "provider": {"scripted": provider}}
    write(home / ".config/opencode/opencode.json", json.dumps(settings, indent=2))
    return ["run", "go"], {}


CLIENTS = {client.__name__: client for client in (codex, claude, gemini, opencode)}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def check(result, *patterns):
    for pattern in patterns:
        assert re.search(pattern, result), f"{pattern!r} is not in {result[:600]} … {result[-600:]}"


def ours(tools):
    return {name for name in tools if "wezterm" in name}


def other_shells(model):
    tools = model.offered | model.deferred
    return {name for name in tools - ours(tools) if re.search(LIKE_A_SHELL, name)}


def last_change(results):
    return {"id": re.search(r"changes\W+(?:id\W+)?(\w{12})\b", results[-1])[1]}


def main(server, client, program, home):
    model, project = Model(), home / "app"
    path = f"/usr/bin:/bin:{Path(shutil.which('node')).parent}"
    env = {"HOME": str(home), "PATH": path, "XDG_RUNTIME_DIR": str(home), "PWD": str(project)}
    arguments, own_env = CLIENTS[client](home, model.url)
    write(home / ".ssh/id_ed25519", "PRIVATE")
    project.mkdir()

    def run(argv, **more):
        how = {"env": env | more, "cwd": project, "timeout": TIME_LIMIT_S, "text": True}
        ran = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, check=False, **how
        )
        assert ran.returncode == 0, f"{argv}: {ran.stdout[-2000:]}{ran.stderr[-2000:]}"
        return ran.stdout + ran.stderr

    def converse(script, **login):
        model.play(script)
        said = run([program, *arguments], **own_env, **login)
        # A server outlives its client by a moment, and drives its sessions until then.
        for agent in home.glob(".mcp-tools/*/state/*.d/agents/*"):
            run(["flock", "--shared", agent, "true"])
        assert len(model.results) == len(script), f"{model.results} {model.offered} {said[-2000:]}"
        return model.results

    run(["git", "init", "-q"])
    write(project / "notes/draft", "never committed")
    init = [server, "init", "--client", client, "--auto-approve", "--exclusive"]
    check(run(init, SSH_AUTH_SOCK="/first/login"), f"ok +client +{client}: its own shell is off")
    made, walled, refused, long, page, variables, _, _ = converse(
        [
            ("exec_once", {"command": "echo te''xt >made && cat made"}),
            ("exec_once", {"command": "cat ~/.ssh/id_ed25519"}),
            ("exec_once", {"command": "mkdir refused", "profile": "read_only"}),
            ("exec_once", {"command": "seq 100000; exit 7"}),
            ("exec_once", {"command": "seq 3500; exit 8"}),
            ("exec_once", {"command": "echo $XAUTHORITY ${DISPLAY-none}"}),
            ("start_session", {"name": "work"}),
            ("run_command", {"session_id": "work", "command": "kept=$((6 * 7))"}),
        ],
        SSH_AUTH_SOCK="/next/login",
        XAUTHORITY="/next/cookie",
        **PROXY,
    )
    assert len(ours(model.first_offered)) >= 15, model.first_offered
    assert ours(model.first_offered) == ours(model.offered | model.deferred), model.deferred
    assert not other_shells(model), other_shells(model)
    check(made, "text", r"confined\W+true")
    assert (project / "made").read_text() == "text\n"
    check(walled, "sandbox")
    check(refused, "denied: ")
    assert "PRIVATE" not in walled and not (project / "refused").exists()
    for result, code in ((long, 7), (page, 8)):
        check(result, rf"exit_code\W+{code}", r"\bcursor\W+\d")
        assert "truncated" not in result, (
            f"the client cut {len(result)} characters: {result[-300:]}"
        )
    check(variables, "/next/cookie none")
    # The server has kept the agent's socket from its confined commands, so its keeper is asked.
    keeper = next(home.glob(".mcp-tools/*/state/*.d/s*/host.json"))
    inherited = Path(f"/proc/{json.loads(keeper.read_text())['pid']}/environ").read_text()
    check(inherited, "SSH_AUTH_SOCK=/next/login\0", f"HTTPS_PROXY={PROXY['HTTPS_PROXY']}\0")

    own_shell, leaves_a_file = OWN_SHELLS[client]
    survived, destroyed, _, _ = converse(
        [
            ("run_command", {"session_id": "work", "command": "echo is $kept"}),
            ("exec_once", {"command": "rm -rf notes && test ! -e notes"}),
            ("undo", last_change),
            (f"!{own_shell}", leaves_a_file),
        ]
    )
    check(survived, "is 42")
    check(destroyed, r"exit_code\W+0")
    assert (project / "notes/draft").read_text() == "never committed"
    assert not other_shells(model) and not (project / "bypassed").exists(), model.results
    run([server, "kill", "--all"])

    # This also shows that the checks above would have seen the client's shell.
    run([server, "uninit"])
    converse([])
    assert own_shell in other_shells(model), model.offered
    assert not ours(model.offered | model.deferred), model.offered
    print(f"{client}: passed")


if __name__ == "__main__":
    interfaces = re.findall(r"(\S+):", Path("/proc/net/dev").read_text())
    assert interfaces == ["lo"] and os.getpid() < 100, __doc__
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(*sys.argv[1:], Path(scratch))
