"""A scripted model on loopback, which speaks each client's API.

It keeps no state: the number of tool results in a request says which step of the script is next.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Claude Code's list of the tools that a search can load, in a request's JSON.
DEFERRED = r"deferred tools are now available[^:]*:.*?calling them:((?:\\n\w+)+)"


def text_of(content):
    if isinstance(content, list):
        return "".join(text_of(part) for part in content)
    if isinstance(content, dict):
        return content.get("text") or json.dumps(content)
    return content


class Responses:
    """OpenAI's, for Codex. Its models call a tool from JavaScript, which the tool `exec` runs."""

    @staticmethod
    def tools(request):
        groups = [group for item in request["input"] for group in item.get("tools", [])]
        direct = [tool for group in groups for tool in group.get("tools", [group])]
        manual = "".join(tool["description"] for tool in direct if tool["name"] == "exec")
        names = [tool["name"] for tool in direct] + re.findall(r"(?m)^### `(\w+)`", manual)
        return dict(zip(names, names, strict=True))

    @staticmethod
    def results(request):
        items = request["input"]
        return [item["output"] for item in items if item.get("type") == "custom_tool_call_output"]

    @staticmethod
    def answer(number, tool, arguments):
        said = [{"type": "output_text", "text": "done"}]
        item = {"type": "message", "role": "assistant", "content": said}
        if tool:
            code = f"const result = await tools.{tool}({json.dumps(arguments)});"
            code += "text(result.structuredContent ?? result)"
            call = {"call_id": f"call_{number}", "name": "exec", "input": code}
            item = {"type": "custom_tool_call", **call}
        return [
            {"type": "response.created", "response": {"id": f"r{number}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"r{number}"}},
        ]


class Messages:
    """Anthropic's, for Claude Code."""

    @staticmethod
    def tools(request):
        loaded = [tool for tool in request.get("tools", []) if not tool.get("defer_loading")]
        return {tool["name"]: tool["name"] for tool in loaded}

    @staticmethod
    def results(request):
        lists = [m["content"] for m in request["messages"] if isinstance(m["content"], list)]
        return [part["content"] for parts in lists for part in parts if "tool_use_id" in part]

    @staticmethod
    def answer(number, tool, arguments):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
        if tool:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{number}", "role": "assistant", "model": "m", "content": []}
        end = {"stop_reason": "tool_use" if tool else "end_turn"}
        return [
            {"type": "message_start", "message": {**message, "type": "message", "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": end, "usage": usage},
            {"type": "message_stop"},
        ]


class Generate:
    """Google's, for Gemini CLI."""

    @staticmethod
    def tools(request):
        groups = [group.get("functionDeclarations", []) for group in request.get("tools", [])]
        return {tool["name"]: tool["name"] for group in groups for tool in group}

    @staticmethod
    def results(request):
        parts = [part for content in request["contents"] for part in content["parts"]]
        answers = [
            part["functionResponse"]["response"] for part in parts if "functionResponse" in part
        ]
        return [answer.get("output") or answer for answer in answers]

    @staticmethod
    def answer(_number, tool, arguments):
        part = {"functionCall": {"name": tool, "args": arguments}} if tool else {"text": "done"}
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


class Completions:
    """OpenAI's older one, for OpenCode."""

    @staticmethod
    def tools(request):
        names = [tool["function"]["name"] for tool in request.get("tools", [])]
        return dict(zip(names, names, strict=True))

    @staticmethod
    def results(request):
        return [message["content"] for message in request["messages"] if message["role"] == "tool"]

    @staticmethod
    def answer(number, tool, arguments):
        delta = {"content": "done"}
        if tool:
            function = {"name": tool, "arguments": json.dumps(arguments)}
            delta = {"tool_calls": [{"index": 0, "id": f"call_{number}", "function": function}]}
        end = "tool_calls" if tool else "stop"
        return [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": end}]},
        ]


APIS = {
    "/responses": Responses,
    "/messages": Messages,
    ":streamGenerateContent": Generate,
    "/chat/completions": Completions,
}


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.play([])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def play(self, script):
        """`script` has a tool's name and its arguments for each step.

        The arguments may be a function of the results so far. A name that starts with `!` is
        called as it is, even if the client does not offer it.
        """
        self.script, self.results = script, []
        # The tools that the model was given at the start, at any time, and for a search to find.
        self.first_offered, self.offered, self.deferred = set(), set(), set()

    def events(self, api, request):
        tools, results = api.tools(request), [text_of(one) for one in api.results(request)]
        self.first_offered = self.first_offered or set(tools)
        self.offered |= set(tools)
        for names in re.findall(DEFERRED, json.dumps(request)):
            self.deferred |= set(names.split("\\n")) - {""}
        self.results = max(self.results, results, key=len)
        name, arguments = [*self.script, ("none", {})][min(len(results), len(self.script))]
        # A request without our tools is the client's own, as for a title.
        tool = next((tool for key, tool in tools.items() if key.endswith(name)), None)
        if tools and name.startswith("!"):
            tool = name[1:]
        if tool and callable(arguments):
            arguments = arguments(results)
        return api.answer(len(results), tool, arguments)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.split("?")[0]
        api = next((api for end, api in APIS.items() if path.endswith(end)), None)
        if not api:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in self.server.events(api, json.loads(body)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
