"""The Jev client against a faulty server, through whole runs."""

import gzip
import json
import socket
import struct
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from pytest_s1a.http.post import MAX_REPLY_BYTES, Response
from tests.project import PARITY
from tests.servers import Raw, Server, first_option

KEY = "loopback-jev-key"


@pytest.fixture
def parity(project, jev_server, monkeypatch):
    monkeypatch.setattr("pytest_s1a.http.post._FIRST_PAUSE_SECONDS", 0.01)
    project.write("test_parity.py", PARITY)
    project.use_jev(jev_server)
    return project


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.connection.close()


def cut_short(handler):
    handler.wfile.write(b'HTTP/1.1 200 OK\r\ncontent-length: 500\r\n\r\n{"answers": {')


def trickle(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    for _ in range(600):
        handler.wfile.write(b" ")
        time.sleep(0.05)


FAULTS = {
    "429": (Raw(429, {"detail": "slow down"}), 3, "HTTP 429: slow down (after 3 tries)"),
    "429 for an hour": (Raw(429, "", {"retry-after": "3600"}), 1, "HTTP 429"),
    "529": (Raw(529, {"detail": {"error_type": "overloaded"}}), 3, "HTTP 529: overloaded"),
    "502 page": (Raw(502, "<html>Bad gateway</html>"), 3, "HTTP 502: an HTML page"),
    "blank 200": (Raw(200, ""), 3, "no whole JSON"),
    "502 inside a 200": (Raw(200, {"error": {"code": 502, "message": "upstream"}}), 3, "upstream"),
    "400 inside a 200": (Raw(200, {"error": {"code": 400, "message": "too long"}}), 1, "too long"),
    "402 to wait for": (Raw(402, {"error": {"message": "in flight"}}, {"retry-after": "0"}), 3, "HTTP 402: in flight"),
    "403 of a firewall": (Raw(403, "<html>Blocked. Check your key.</html>"), 1, "HTTP 403: an HTML page"),
    "403 of a moderator": (Raw(403, {"error": {"message": "Your input was flagged; key abc"}}), 1, "flagged"),
    "raw cause": (Raw(400, {"error": {"message": "Provider error", "metadata": {"raw": "bad image"}}}), 1, "bad image"),
    "200 page": (Raw(200, "<html>Log in</html>"), 1, "an HTML page"),
    "400": (Raw(400, {"detail": {"error_type": "max_tokens_exceeded"}}), 1, "max_tokens_exceeded"),
    "422": (Raw(422, {"detail": [{"loc": ["state"], "msg": "field required"}]}), 1, "field required"),
    "key echoed": (Raw(400, {"error": {"message": f"bad {KEY}\x1b[31m"}}), 1, "bad [key]\\x1b[31m"),
    "half of the JSON": (Raw(200, '{"answers": {"act"'), 3, "no whole JSON"),
    "deep JSON": (Raw(200, "[" * 100_000), 3, "no whole JSON"),
    "not UTF-8": (Raw(200, b"\xff\xfe\x00"), 1, "no whole JSON"),
    "cut short": (Raw(body=cut_short), 3, "RemoteProtocolError"),
    "reset": (Raw(body=reset), 3, "Error"),
    "trickle": (Raw(body=trickle), 3, "no whole reply within"),
    "huge": (Raw(200, b" " * (MAX_REPLY_BYTES + 1)), 3, "larger than the limit"),
    "gzip bomb": (Raw(200, gzip.compress(b" " * 4 * MAX_REPLY_BYTES), {"content-encoding": "gzip"}), 3, "larger than"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_a_counted_model_error_that_replays(parity, jev_server, fault):
    reply, tries, message = FAULTS[fault]
    parity.add_model("jev", deadline=0.3 if fault == "trickle" else 30)
    jev_server.respond = lambda request: reply
    live = parity.run("--model=jev", "--s1a-episodes=1")
    replay = parity.run("--model=jev", "--s1a-episodes=1", "--s1a-http=replay")
    assert len(jev_server.requests) == tries
    cost = 0 if fault.startswith("4") or 400 <= reply.status < 500 else None  # a refusal costs nothing
    for run in (live, replay):
        (episode,) = run.episodes
        assert run.outcomes == {"failed": 1} and "Traceback" not in run.text and KEY not in run.text
        assert (episode.error_kind, episode.score, len(episode.calls), episode.cost_usd) == ("model", 0, tries, cost)
        assert episode.unanswered == ("0",)
        assert message in episode.error and episode.answered_by == ""
    assert not any(KEY.encode() in path.read_bytes() for path in parity.path.rglob("*") if path.is_file())


def test_retry_after_is_waited_for_and_counted_live_and_in_replay(parity, jev_server):
    replies = iter([Raw(429, "", {"retry-after-ms": "300"})])
    jev_server.respond = lambda request: next(replies, None) or first_option(request)
    for _ in ("live", "replay"):
        (episode,) = parity.run("--model=jev", "--s1a-episodes=1").episodes
        refused, answered = episode.calls
        assert episode.finished and refused.error and episode.seconds > answered.waited >= 0.3 + answered.seconds - 0.01


def test_retries_can_be_turned_off(parity, jev_server):
    parity.add_model("jev", retries=0)
    jev_server.respond = lambda request: Raw(503)
    parity.run("--model=jev", "--s1a-episodes=1")
    assert len(jev_server.requests) == 1


def test_a_packed_reply_is_read(parity, jev_server):
    jev_server.respond = lambda r: Raw(
        200, gzip.compress(json.dumps(first_option(r)).encode()), {"content-encoding": "gzip"}
    )
    assert parity.run("--model=jev", "--s1a-episodes=1").ret == 0


def test_a_redirect_is_not_followed(parity, jev_server):
    elsewhere = Server(first_option, "/v1/systemone")
    jev_server.respond = lambda request: Raw(307, "", {"location": elsewhere.url})
    (episode,) = parity.run("--model=jev", "--s1a-episodes=1").episodes
    elsewhere.close()
    assert "redirect" in episode.error and elsewhere.requests == []


@pytest.mark.parametrize("workers", [0, 2])
def test_a_401_stops_the_run_and_leaves_no_cassette(parity, jev_server, workers):
    jev_server.respond = lambda request: Raw(401, {"detail": {"error_type": "authentication_error", "message": "Who?"}})
    run = parity.run("--model=jev", f"-n{workers}")
    assert run.ret == 1 and 1 <= len(jev_server.requests) <= max(workers, 1)
    assert "HTTP 401: Who?. Check the key in TYPESAFE_API_KEY." in run.text and "Traceback" not in run.text
    assert not (parity.path / "cassettes").exists() and not run.json["ok"]


def test_an_unknown_model_stops_the_run(parity, jev_server):
    jev_server.respond = lambda request: Raw(400, {"detail": {"error_type": "api_usage_error", "message": "No such."}})
    run = parity.run("--model=jev:9.9")
    assert run.outcomes == {"failed": 1} and "model's id" in run.text and not (parity.path / "cassettes").exists()


def test_a_server_that_was_never_reached_stops_the_run_and_spares_the_cassettes(parity):
    parity.run("--model=jev", "--s1a-episodes=2")
    recorded = {path: path.read_bytes() for path in parity.path.glob("cassettes/*/*/*")}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        parity.setenv("TYPESAFE_BASE_URL", f"http://localhost:{closed.getsockname()[1]}")
        run = parity.run("--model=jev", "--s1a-http=record")
    assert run.outcomes == {"failed": 1} and "that the server is running" in run.text
    assert {path: path.read_bytes() for path in parity.path.glob("cassettes/*/*/*")} == recorded


def test_pauses_grow_and_follow_the_server():
    assert [Response(0, 500).retry_pause(n) for n in range(3)] == [0.5, 1, 2]
    assert Response(0, 429, headers={"retry-after": "7", "retry-after-ms": "20"}).retry_pause(0) == 0.02
    assert Response(0, 429, headers={"retry-after": "soon"}).retry_pause(0) == 0.5
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    assert 30 < Response(0, 429, headers={"retry-after": date}).retry_pause(0) <= 50
