"""More clients than there is room for, and clients that never finish their requests."""

import http.client
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.proxy.running import CHAT, PLAIN, until
from tests.servers import chat_reply

HEAD = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n".encode()


def connect(proxy):
    return closing(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=20))


def ask(connection):
    connection.request("POST", CHAT, json.dumps(PLAIN), {"content-type": "application/json"})
    reply = connection.getresponse()
    reply.read()
    return reply


def rest_of(client):
    """All that comes until the proxy hangs up."""
    client.settimeout(10)
    try:
        return b"".join(iter(lambda: client.recv(4096), b""))
    except ConnectionResetError:
        return b""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit of open files")
def test_at_the_limit_of_open_files_calls_get_a_quick_503_and_the_log_one_line(command, chat_server):
    import resource

    released, statuses = threading.Event(), []
    chat_server._httpd.socket.listen(128)
    chat_server.respond = lambda request: released.wait(30) and chat_reply(text="Done.")
    proxy = command("--model=llm", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 160)))

    def call(_):
        with connect(proxy) as connection:
            reply = ask(connection)
        statuses.append((reply.status, reply.getheader("retry-after")))

    with ThreadPoolExecutor(200) as pool:
        calls = pool.map(call, range(200))
        try:
            until(lambda: len(statuses) == 184, 20)  # while the provider has answered none
            health = proxy.health()
        finally:
            released.set()
        list(calls)
    assert statuses == [(503, "1")] * 184 + [(200, None)] * 16
    assert (health["in_flight"], health["refused"]) == (16, 184)
    assert proxy.post(PLAIN).status_code == 200 and proxy.stop() == 0
    assert proxy.said.count("\n") == 3 and "raise ulimit -n" in proxy.said


def test_idle_clients_leave_room_for_a_new_one(start):
    proxy = start(most_calls=2)
    with ExitStack() as stack:
        replies = [ask(stack.enter_context(connect(proxy))) for _ in range(8)]
    assert [(reply.status, reply.will_close) for reply in replies] == [(200, False)] * 2 + [(200, True)] * 6


def test_headers_that_never_end_are_hung_up_on_and_a_slow_call_is_not(start, chat_server, monkeypatch):
    monkeypatch.setattr("pytest_s1a.serve.proxy.connections.HEADER_SECONDS", 0.3)
    chat_server.delay, proxy = 0.5, start(most_calls=2)
    with ExitStack() as stack:
        used = stack.enter_context(connect(proxy))
        assert ask(used).status == 200
        idle = used.sock
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", proxy.port))) for _ in range(6)]
        for client in clients[1:]:
            client.sendall(HEAD)
        assert list(map(rest_of, clients)) == [b""] * 6
        assert ask(used).status == 200 and used.sock is idle
        idle.sendall(HEAD)
        assert rest_of(idle) == b""


@pytest.mark.parametrize("path", [CHAT, "/v1/embeddings"])
def test_a_body_that_stalls_gets_a_408(start, monkeypatch, path):
    monkeypatch.setattr("pytest_s1a.serve.server.STALL_SECONDS", 0.1)
    proxy = start()
    with connect(proxy) as connection:
        connection.request("POST", path, b"{", {"content-type": "application/json", "content-length": "100"})
        assert connection.getresponse().status == 408
    assert proxy.settle()["in_flight"] == 0
