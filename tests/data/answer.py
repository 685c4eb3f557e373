"""Says "once" to the one open question without the command line, and prints the server's verdict.

Usage: answer.py DATA_FOLDER [SECRET]
"""

import json
import os
import socket
import sys

os.chdir(sys.argv[1])
question, pid, fd = os.listdir("questions")[0].split(".")
if len(sys.argv) > 2:
    secret = sys.argv[2]
else:
    with open(f"/proc/{pid}/fd/{fd}") as posted:
        secret = json.load(posted)["secret"]
answer = os.memfd_create("answer")
os.write(answer, json.dumps({"secret": secret, "content": "once"}).encode())
with socket.socket(socket.AF_UNIX) as server:
    server.connect(f"run/question-{question}")
    server.sendall(answer.to_bytes(4, "big"))
    print(server.makefile().read())
