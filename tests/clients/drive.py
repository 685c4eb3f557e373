"""Has a real MCP client use the server, from what `init` writes for it.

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


def codex(home, url):
    write(
        home / ".codex/config.toml",
        f"""# The person's own settings.
model = "scripted"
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
    return ["-p", "go"], {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_AUTH_TOKEN": "dummy",
        # Otherwise the model would have to search for the tools first.
        "ENABLE_TOOL_SEARCH": "false",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def gemini(home, url):
    settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    write(home / ".gemini/settings.json", f"// The person's own settings.\n{json.dumps(settings)}")
    return ["-m", "gemini-2.5-pro", "-p", "go"], {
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
    off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    return ["run", "go"], {f"OPENCODE_DISABLE_{name}": "1" for name in off}


CLIENTS = {client.__name__: client for client in (codex, claude, gemini, opencode)}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def check(result, *patterns):
    for pattern in patterns:
        assert re.search(pattern, result), f"{pattern!r} is not in {result[:600]} … {result[-600:]}"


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
        assert len(model.results) == len(script), f"{model.results} {model.offered} {said[-2000:]}"
        return model.results

    run(["git", "init", "-q"])
    run([server, "init", "--client", client, "--auto-approve"], SSH_AUTH_SOCK="/first/login")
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
    )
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
    check(inherited, "SSH_AUTH_SOCK=/next/login\0")

    (survived,) = converse([("run_command", {"session_id": "work", "command": "echo is $kept"})])
    check(survived, "is 42")
    run([server, "kill", "--all"])
    print(f"{client}: passed")


if __name__ == "__main__":
    interfaces = re.findall(r"(\S+):", Path("/proc/net/dev").read_text())
    assert interfaces == ["lo"] and os.getpid() < 100, __doc__
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(*sys.argv[1:], Path(scratch))
