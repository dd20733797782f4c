"""One table of requests, through everything that decides a turn."""

import asyncio
import json

import pytest

import pytest_s1a
from tests.audit.traffic import write_log
from tests.cli.commands import command_line
from tests.decide.routing import FLAG, TEXT, asking, record, tool, typed
from tests.proxy.running import InThread
from tests.servers import chat_reply, picking

PAINT, WRITE = tool("paint", record(twice=FLAG)), tool("write", record(text=TEXT))
PICTURE = [{"type": "text", "text": "picture"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]
PAINTED = ("paint", {"twice": True})
PLAIN = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}
THINKING = PLAIN | {"total_tokens": 9020}
CACHED = PLAIN | {"prompt_tokens_details": {"cached_tokens": 0}, "cache_read_input_tokens": 900}
# By the user's text: the request, the chat model's reply and usage, and its dollars unless the turn is decided.
TABLE = {
    "auto": (asking(PAINT, said="auto"), PAINTED, PLAIN, None),
    "required": (asking(PAINT, said="required", tool_choice="required"), PAINTED, PLAIN, None),
    "schema": (asking(said="schema", response_format=typed(record(twice=FLAG))), '{"twice": true}', PLAIN, None),
    "picture": (asking(PAINT, said=[{"role": "user", "content": PICTURE}]), PAINTED, PLAIN, 0.0012),
    "written": (asking(WRITE, PAINT, said="written"), ("write", {"text": "Hello"}), THINKING, 0.0812),
    "prose": (asking(said="prose"), "Once upon a time, there was a very long story.", CACHED, 0.00039),
    "logprobs": (asking(PAINT, said="logprobs", logprobs=True), PAINTED, PLAIN, 0.0012),
}
EXPECTED = [dollars and pytest.approx(dollars) for *_, dollars in TABLE.values()]
BENCHMARKS = """
import json, openai, pytest
from pytest_s1a import Scenario

REQUESTS = json.load(open("requests.json"))


@pytest.mark.s1a(Scenario("app", episodes=len(REQUESTS)))
def test_app(run_app, slot_model, seed):
    run_app(slot_model, lambda _: openai.OpenAI().chat.completions.create(model="m", **REQUESTS[seed]), score=bool)


@pytest.mark.s1a(Scenario("agent", episodes=len(REQUESTS)))
def test_agent(run_agent, slot_model, seed):
    class Agent:
        def __init__(self, model):
            self.model = model

        async def invoke(self, inputs):
            return await self.model.invoke(**REQUESTS[seed])

    run_agent(slot_model, Agent, "Go.", score=bool)
"""


def reply(request):
    said = request["messages"][-1]["content"]
    _, answer, usage, _ = TABLE[said if isinstance(said, str) else "picture"]
    return chat_reply(text=answer, usage=usage) if isinstance(answer, str) else chat_reply(answer, usage=usage)


@pytest.fixture
def models(project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    prices = {"usd_per_million_input": 1, "usd_per_million_cached_input": 0.1, "usd_per_million_output": 10}
    project.add_model("llm", model="loopback-chat", **prices)
    project.add_model("jev", usd_per_million_input=0, usd_per_million_output=0)
    jev_server.respond, chat_server.respond = picking(lambda _, question: next(iter(question["criteria"]))), reply


def test_every_way_in_gives_the_same_plans_and_dollars(project, models, capsys):
    requests = [request for request, *_ in TABLE.values()]
    found = {}

    model = pytest_s1a.SlotModel("jev")
    records = [asyncio.run(model.invoke(**request)).metadata["s1a"] for request in requests]
    found["SlotModel"] = [one["chat"] and one["cost_usd"] for one in records]

    project.write("requests.json", json.dumps(requests))
    project.write("test_table.py", BENCHMARKS)
    run = project.run("--model=jev")
    assert run.ret == 0, run.text
    for episode in run.episodes:
        dollars = next((call.cost_usd for call in episode.calls if call.role == "chat"), None)
        found.setdefault(episode.scenario, []).append(dollars)

    proxy = InThread(project.path, "jev")
    headers = [proxy.post({"model": "m", **request}).headers for request in requests]
    proxy.close()
    found["proxy"] = [float(one["x-s1a-cost-usd"]) if one["x-s1a-answered-by"] == "chat" else None for one in headers]

    s1a = command_line(project, capsys)
    for request in requests:
        log = write_log(project, [{"request": request, "response": reply(request)}])
        [site] = s1a("audit", log, "--model=jev", "--format=json").json["sites"]
        is_decided = site["decidable"]["calls"] == site["agreement"] == 1
        found.setdefault("audit", []).append(None if is_decided else site["dollars"])

    assert found == dict.fromkeys(["SlotModel", "app", "agent", "proxy", "audit"], EXPECTED)


def test_a_passed_turn_keeps_its_tools_and_all_of_its_reply(project, models, chat_server):
    calls = chat_reply(*[("write", {"text": text}) for text in "abc"])
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"}
    called = {"type": "function_call", "call_id": "c", "name": "write", "arguments": '{"text":"a"}'}
    response = {"id": "resp_1", "object": "response", "status": "completed", "output": [thought, called]}
    chat_server.respond = lambda request: response if "input" in request else calls
    flat = [{"type": "function", **one["function"]} for one in (WRITE, PAINT)]
    proxy = InThread(project.path, "jev")
    on_chat = proxy.post(asking(WRITE, PAINT, model="m")).json()
    on_responses = proxy.post({"model": "m", "input": "Go.", "tools": flat}, "/v1/responses").json()
    proxy.close()
    assert (on_chat, on_responses) == (calls, response)
    assert [(len(one["tools"]), one.get("tool_choice")) for one in chat_server.requests] == [(2, None)] * 2


def test_a_cassette_matches_whatever_the_order_of_a_requests_keys(project, models):
    request = TABLE["written"][0]
    project.write("test_table.py", BENCHMARKS)
    for mode, ordered in [("record", request), ("replay", json.loads(json.dumps(request, sort_keys=True)))]:
        project.write("requests.json", json.dumps([ordered]))
        run = project.run("--model=llm", "-k", "test_app", f"--s1a-http={mode}")
        assert run.outcomes["passed"] == 1, run.text
    assert run.row("llm")["source"] == "replay"
