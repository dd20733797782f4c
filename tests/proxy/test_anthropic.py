"""Anthropic's own SDK, with its strict validation, in front of the proxy."""

import anthropic
import pytest

from tests.audit.traffic import PROMPT, TOOLS, tickets
from tests.proxy.conftest import pick
from tests.proxy.running import CHAT_KEY, CLIENT_KEY, PLAIN, read_log
from tests.proxy.test_turns import who
from tests.servers import Raw, picking

CLAUDE_KEY, MESSAGES = "loopback-claude-key", "/v1/messages"
ASSIGN = {"name": "assign", "description": "Assign the ticket.", "input_schema": TOOLS[0]["function"]["parameters"]}
STORY = {"model": "claude-sonnet-5-5", "max_tokens": 2000, "messages": PLAIN["messages"]}


def ticket(text="parcel", **more):
    system = [{"type": "text", "text": PROMPT, "cache_control": {"type": "ephemeral"}}]
    return STORY | {"system": system, "tools": [ASSIGN], "messages": [{"role": "user", "content": text}], **more}


def sdk(proxy):
    options = {"api_key": CLIENT_KEY, "max_retries": 0, "_strict_response_validation": True}
    return anthropic.Anthropic(base_url=proxy.origin, **options).__enter__()


@pytest.fixture(autouse=True)
def with_claude(project, started, claude_server):
    project.use_claude(claude_server)


@pytest.mark.parametrize("streams", [False, True])
def test_a_tool_loop_goes_on_across_decided_and_signed_turns(start, jev_server, claude_server, streams):
    client, asked, queues = sdk(start()), ticket(thinking={"type": "adaptive"}), []

    def take():
        if not streams:
            return client.messages.create(**asked)
        with client.messages.stream(**asked) as stream:
            return stream.get_final_message()

    for certainty in (0.9, 0.5, 0.9, 0.5):
        jev_server.respond = picking(
            lambda state, q: "shipping" if "shipping" in q["criteria"] else "assign", certainty
        )
        reply = take()
        result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "Again."}
        asked["messages"] += [reply.to_param(), {"role": "user", "content": [result]}]
        queues.append((reply.content[0].type, reply.stop_reason, reply.content[-1].input["queue"]))
    assert queues == [("tool_use", "tool_use", "shipping"), ("thinking", "tool_use", "shipping")] * 2
    assert len(claude_server.requests) == 2


def test_with_a_budget_for_thinking_no_call_is_decided(start, jev_server):
    reply = start().post(ticket(thinking={"type": "enabled", "budget_tokens": 1024}), MESSAGES)
    assert who(reply) == ("chat", "not_decidable") and not jev_server.requests


def test_each_provider_gets_its_own_key_and_headers_and_no_other(project, start, chat_server, claude_server):
    project.configure('[tool.s1a.models.llm]\nmodel = "gpt-4o"\nbody = { seed = 1 }\nheaders = { x-team = "a" }')
    proxy, own = start(key=CLIENT_KEY), {"anthropic-version": "2023-06-01", "anthropic-beta": "a,b"}
    claude_server.respond = lambda request: Raw(529, f"{CLAUDE_KEY} {CHAT_KEY}", {"request-id": "req_1"})
    for key in ({"x-api-key": CLIENT_KEY}, {"authorization": f"Bearer {CLIENT_KEY}"}):
        headers = {**key, **own, "anthropic-workspace-id": "another"}
        for path in (f"{MESSAGES}?beta=true", f"{MESSAGES}/count_tokens", "/v1/files", "/messages"):
            reply = proxy.post(STORY, path, headers=headers)
            assert (reply.status_code, reply.text, reply.headers["request-id"]) == (529, "[key] [key]", "req_1")
        assert proxy.post(PLAIN, headers=headers).status_code == 200
    assert claude_server.paths[:4] == [f"{MESSAGES}?beta=true", f"{MESSAGES}/count_tokens", "/v1/files", MESSAGES]
    assert claude_server.requests == [STORY] * 8 and chat_server.requests[0] == PLAIN | {"model": "gpt-4o", "seed": 1}
    for sent in claude_server.headers:
        assert sent.items() >= (own | {"x-api-key": CLAUDE_KEY}).items()
        assert not sent.keys() & {"authorization", "x-team", "anthropic-workspace-id"}
    assert not any(word in str(chat_server.headers) for word in (CLAUDE_KEY, CLIENT_KEY, "anthropic"))


def test_a_table_for_anthropic_changes_only_its_requests(project, start, chat_server, claude_server):
    project.delenv("ANTHROPIC_BASE_URL"), project.setenv("GATEWAY_KEY", "the-gateways-key-1")
    prices = {"usd_per_million_input": 1, "usd_per_million_cached_input": 0.1, "usd_per_million_output": 5}
    project.add_model("llm", api="anthropic", url=claude_server.url, key_env="GATEWAY_KEY", model="claude-x", **prices)
    proxy = start()
    assert proxy.post(STORY, MESSAGES).headers["x-s1a-cost-usd"] == "0.00029"
    assert "x-s1a-cost-usd" not in proxy.post(PLAIN).headers
    assert (claude_server.requests, chat_server.requests) == ([STORY | {"model": "claude-x"}], [PLAIN])
    assert claude_server.headers[0]["x-api-key"] == "the-gateways-key-1"
    assert chat_server.headers[0]["authorization"] == f"Bearer {CHAT_KEY}"


def test_our_own_errors_are_anthropics_and_nothing_goes_to_the_other_provider(project, start, chat_server):
    with pytest.raises(anthropic.AuthenticationError) as raised:
        sdk(start(key=CLIENT_KEY + "-2")).messages.create(**STORY)
    assert raised.value.body["error"]["type"] == "authentication_error"
    project.delenv("ANTHROPIC_API_KEY"), project.delenv("ANTHROPIC_BASE_URL")
    with pytest.raises(anthropic.NotFoundError, match="Set ANTHROPIC_API_KEY"):
        sdk(start()).messages.create(**ticket())
    assert not chat_server.requests


def test_a_check_is_asked_on_the_clients_wire_and_version(project, start, jev_server, claude_server):
    jev_server.respond, proxy = picking(pick), start(check=1.0, log=project.path / "log.jsonl")
    with sdk(proxy).messages.stream(**ticket()) as stream:
        assert stream.get_final_message().model == "hybrid"
    assert proxy.settle()["reviews"]["agreed"] == 1 and claude_server.headers[0]["anthropic-version"]
    assert read_log(project.path / "log.jsonl")[0]["response"]["content"][-1]["input"] == {"queue": "shipping"}


def test_the_whole_way_from_shadow_to_serving_with_no_openai_key(project, encoder, command, s1a, claude_server):
    def is_routed_rightly(proxy, rows):
        client = sdk(proxy)
        queues = [client.messages.create(**ticket(text)).content[-1].input["queue"] for text, _ in rows]
        return queues == [queue for _, queue in rows]

    project.go_offline(), project.use_claude(claude_server)
    rows = tickets(230)
    shadow = command("--model=embed", "--shadow", "--log=calls.jsonl")
    assert is_routed_rightly(shadow, rows[:200]) and shadow.stop() == 0

    audit = s1a("audit", "calls.jsonl", "--write=hybrid", "--format=json").json
    assert audit["calls"] == 200 and audit["replaceable"]["calls"] > 0.8
    served = command("--model=audited", "--project=hybrid")
    assert is_routed_rightly(served, rows[200:])
    [site] = served.settle()["sites"].values()
    assert site["decided"] > 24 and len(claude_server.requests) == 230 - site["decided"] + site["checks"]["agreed"]
