"""The command: what it refuses to start with, its end, and the whole way from shadow to serving."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import httpx
import pytest

from pytest_s1a.cli import listening
from tests.audit.traffic import PROMPT, QUEUES, queue_of, tickets
from tests.proxy.running import CHAT_KEY, PLAIN, read_log, ticket, until
from tests.runners.apps import on_both_wires
from tests.servers import Raw, chat_reply

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")


@pytest.mark.parametrize(
    ("words", "env", "status", "said"),
    [
        (["--host=0.0.0.0"], {}, 1, "Set S1A_PROXY_KEY"),
        (["--host="], {}, 1, "--host is empty"),
        ([], {"S1A_PROXY_KEY": ""}, 1, "under 16 characters"),
        ([], {"S1A_PROXY_KEY": CHAT_KEY}, 1, "the key in OPENAI_API_KEY"),
        ([], {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}, 1, "OPENAI_API_KEY"),
        (["--log=missing/turns.jsonl"], {}, 1, "--log: missing/turns.jsonl"),
        (["--project=missing"], {}, 2, "no folder"),
        (["--check=5"], {}, 2, "a share from 0 to 1"),
        (["--check=0.1", "--shadow"], {}, 2, "Drop --check"),
        (["--model=llm", "--shadow"], {}, 2, "need a decision model"),
        (["--model=rule"], {}, 2, "no scenario here"),
        (["--model=jevv"], {}, 2, 'Did you mean "jev"'),
    ],
)
def test_it_does_not_start(project, started, s1a, words, env, status, said):
    for name, value in env.items():
        project.setenv(name, value)
    assert s1a("proxy", "--model=jev", "--port=0", *words).is_refusal(status, said)


def test_it_does_not_start_as_its_own_provider(project, started, s1a):
    with listening.bind("127.0.0.1", 0) as free:
        port = free.getsockname()[1]
    project.setenv("OPENAI_BASE_URL", f"http://localhost:{port}/v1")
    assert s1a("proxy", "--model=jev", f"--port={port}").is_refusal(1, "is this proxy itself")


def has_stopped_listening(proxy):
    try:
        httpx.get(f"{proxy.origin}/health", trust_env=False, verify=False)
    except httpx.TransportError:
        return True
    return False


def test_sigterm_lets_calls_in_flight_finish_and_no_text_is_kept(project, command, chat_server, jev_server):
    released, before = threading.Event(), set(project.path.rglob("*"))
    jev_server.respond = lambda request: Raw(422, {"detail": request})
    chat_server.respond = lambda request: released.wait(20) and chat_reply(text="a private answer")
    proxy = command("--model=jev")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(proxy.post, ticket("a private ticket"))
        until(lambda: chat_server.requests)
        proxy.process.terminate()
        until(lambda: has_stopped_listening(proxy))
        released.set()
    assert "a private answer" in reply.result().text and reply.result().headers["connection"] == "close"
    assert proxy.wait() == 0 and "s1a: " in proxy.said and "private" not in proxy.said
    assert set(project.path.rglob("*")) == before


def test_a_call_that_outlasts_the_drain_is_cut_off_and_reported(command, chat_server):
    chat_server.delay, proxy = 5, command("--model=llm", "--drain=0.1")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(proxy.post, PLAIN)
        until(lambda: chat_server.requests)
        assert proxy.stop() == 1 and "1 in flight" in proxy.said
    assert isinstance(reply.exception(), httpx.TransportError)


def test_the_whole_way_from_shadow_to_serving_and_drift(project, command, s1a, encoder, chat_server, monkeypatch):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def route(proxy, rows):
        """The app. Only its base URL ever changes."""
        model = OpenAIResponsesModel("gpt-4o", provider=OpenAIProvider(base_url=proxy.url, api_key="unused"))
        agent = Agent(model, instructions=PROMPT, output_type=Literal[tuple(QUEUES.values())])
        queues = [agent.run_sync(text).output for text, _ in rows]
        assert proxy.stop() == 0, proxy.said
        return queues

    def chat_model(queue):
        return on_both_wires(lambda request: chat_reply(("final_result", {"response": queue(request["messages"])})))

    rows, chat_server.respond = tickets(104), chat_model(queue_of)
    seen, new = rows[:80], rows[80:]
    assert route(command("--model=embed", "--shadow", "--log=shadow.jsonl"), seen) == [queue for _, queue in seen]
    assert len(chat_server.requests) == 80

    audit = s1a("audit", "shadow.jsonl", "--write=gate", "--margin=0.05", "--format=json").json
    assert audit["calls"] == 80 and audit["replaceable"]["calls"] > 0.9
    assert project.run("gate").outcomes == {"passed": 1}

    served = route(command("--model=audited", "--project=gate", "--check=0"), new[:10])
    assert served == [queue for _, queue in new[:10]] and len(chat_server.requests) <= 82

    # The chat model changes its mind about parcels, and the heads don't.
    chat_server.respond = chat_model(lambda messages: queue_of(messages).replace("shipping", "billing"))
    assert "shipping" in route(command("--model=audited", "--project=gate", "--log=served.jsonl", "--check=1"), new)
    differed = [line["s1a"].get("review") for line in read_log(project.path / "served.jsonl")].count("differed")
    monkeypatch.chdir("gate")
    drift = s1a("audit", "../served.jsonl", "--model=audited", "--format=json").json
    assert differed > 3 and drift["sites"][0]["changed"] == pytest.approx(differed / len(new), abs=0.05)
