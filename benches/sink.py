"""An OTLP/HTTP receiver on loopback.

Prints its port, and at the end of its input how many `exec_once` calls it was told of.
"""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Protobuf keeps strings as they are, so counting needs no decoding.
SPAN_NAME = b"tools/call exec_once"
counts: list[int] = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        counts.append(self.rfile.read(int(self.headers["Content-Length"])).count(SPAN_NAME))
        self.send_response_only(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
    print(sum(counts))
