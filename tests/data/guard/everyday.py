"""What programs do with sockets and terminals, all of which has to work as it does unconfined."""

import asyncio
import multiprocessing
import os
import signal
import socket
import threading


def passes_descriptors():
    left, right = socket.socketpair()
    reader, writer = os.pipe()
    socket.send_fds(left, [b"a", b"b"], [writer])
    text, (passed,), _, _ = socket.recv_fds(right, 9, 1)
    os.write(passed, b"through")
    assert (text, os.read(reader, 9)) == (b"ab", b"through")


def a_blocked_send_holds_up_no_other_call():
    left, right = socket.socketpair()
    data, sent = os.urandom(3_000_000), []
    sender = threading.Thread(target=lambda: sent.append(left.sendmsg([data[:7], data[7:]])))
    sender.start()
    first = right.recv(1)
    passes_descriptors()
    assert first + right.recv(len(data) - 1, socket.MSG_WAITALL) == data
    sender.join()
    assert sent == [len(data)]


def a_signal_ends_a_blocked_send():
    left, _right = socket.socketpair()
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    assert 0 < left.sendmsg([bytes(9_000_000)]) < 9_000_000
    signal.setitimer(signal.ITIMER_REAL, 0)


def a_closed_peer_raises_sigpipe():
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        left, right = socket.socketpair()
        right.close()
        left.sendmsg([b"x"])
        os._exit(0)
    assert os.WTERMSIG(os.waitpid(child, 0)[1]) == signal.SIGPIPE


def reaches_its_own_sockets():
    for family, address in [
        (socket.AF_UNIX, "own.sock"),
        (socket.AF_UNIX, os.environ["TMPDIR"] + "/own.sock"),
        (socket.AF_UNIX, f"\0own-{os.getpid()}-{os.getcwd()}"),
        (socket.AF_INET, ("0.0.0.0", 0)),
    ]:
        with socket.socket(family) as server, socket.socket(family) as client:
            server.bind(address)
            server.listen()
            client.connect(server.getsockname())
            client.sendmsg([b"hi"])
            assert server.accept()[0].recv(2) == b"hi"
    server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    server.bind(("", 0))
    client.sendto(b"ping", server.getsockname())
    server.sendto(*server.recvfrom(9))
    assert client.recv(9) == b"ping"


def opens_a_terminal():
    master, peer = os.openpty()
    os.write(master, b"typed\n")
    assert os.read(peer, 9) == b"typed\n"


async def serves():
    server = await asyncio.start_server(lambda _, out: out.write(b"hi\n"), "127.0.0.1", 0)
    reader, _writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    assert await reader.readline() == b"hi\n"


if __name__ == "__main__":
    passes_descriptors()
    a_blocked_send_holds_up_no_other_call()
    a_signal_ends_a_blocked_send()
    a_closed_peer_raises_sigpipe()
    reaches_its_own_sockets()
    opens_a_terminal()
    asyncio.run(serves())
    assert (1, "lo") in socket.if_nameindex()
    for method in ("fork", "forkserver", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    print("all work")
