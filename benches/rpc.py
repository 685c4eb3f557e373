"""A lean MCP client over stdio. The product and its peers are all driven through it."""

import contextlib
import json
import subprocess
from time import perf_counter
from typing import IO, Any, cast

from lab import PATIENCE_S, BenchError, Home, end

Json = dict[str, Any]

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


def result_of(reply: Json) -> Json:
    """Raises on both kinds of error reply."""
    if "error" in reply:
        raise BenchError(f"error reply: {reply['error']}")
    result: Json = reply["result"]
    if result.get("isError"):
        raise BenchError(f"tool error: {result['content'][0]['text']}")
    return result


class Client:
    def __init__(self, program: str, home: Home) -> None:
        self.last_id = 0
        # From writing the last request to having parsed its reply.
        self.elapsed = 0.0
        self.errors = home.path / "stderr"
        with self.errors.open("wb") as errors:
            self.launched_at = perf_counter()
            self.process = subprocess.Popen(
                [program],
                env=home.env,
                cwd=home.path,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=1 << 16,
            )
        self.requests = cast(IO[bytes], self.process.stdin)
        self.replies = cast(IO[bytes], self.process.stdout)

    def greet(self) -> float:
        """Returns the time from launch to the first reply."""
        self.request("initialize", HELLO)
        taken = perf_counter() - self.launched_at
        self.write({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return taken

    def write(self, message: Json) -> None:
        # The next read finds a dead server too, and says why it died.
        with contextlib.suppress(BrokenPipeError):
            self.requests.write(json.dumps(message).encode() + b"\n")
            self.requests.flush()

    def send(self, method: str, params: Json) -> int:
        self.last_id += 1
        self.write({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
        return self.last_id

    def receive(self) -> Json:
        while line := self.replies.readline():
            message: Json = json.loads(line)
            if "method" not in message:
                return message
        raise BenchError(f"the server quit: {self.errors.read_text(errors='replace')[-300:]}")

    def request(self, method: str, params: Json) -> Json:
        began = perf_counter()
        sent = self.send(method, params)
        reply = self.receive()
        self.elapsed = perf_counter() - began
        if reply["id"] != sent:
            raise BenchError(f"request {sent} got the reply to {reply['id']}")
        return result_of(reply)

    def call(self, tool: str, **arguments: object) -> Json:
        """Returns the structured content, or the whole result where there is none."""
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        fields: Json = result.get("structuredContent", result)
        return fields

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.requests.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE_S)
        end(self.process)
        self.replies.close()
