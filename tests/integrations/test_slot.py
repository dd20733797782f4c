"""SlotModel in an application, under the real openJiuwen agent."""

import asyncio
import json
import threading

import pytest

import pytest_s1a
from pytest_s1a.wires import sse
from tests.runners.own_agents import deciding, writing
from tests.servers import Raw, chat_reply
from tests.wires import openai as wires

TOOLS = [{"type": "function", "name": "look", "description": "Look.", "parameters": {"type": "object"}}]
USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}


@pytest.fixture
def slot(project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    project.add_model("safe", kind="jev", on_error="chat", escalate_below=0.8, usd_per_million_input=1)
    jev_server.respond, chat_server.respond = deciding("look"), writing
    return pytest_s1a.SlotModel("safe")


def agent_of(model):
    from pytest_s1a.integrations.openjiuwen import jiuwen

    jiuwen.skip_image_probe(model)
    card = jiuwen.ToolCard(name="look", description="Look.", input_params={"type": "object", "properties": {}})
    quiet = {"auto_create_workspace": False, "enable_sys_operation": False, "language": "en"}
    return jiuwen.create_deep_agent(model, tools=[jiuwen.LocalFunction(card, lambda: "ok")], **quiet)


def delta(finish=None, **fields):
    return sse.event({"model": "loopback-chat", "choices": [{"index": 0, "delta": fields, "finish_reason": finish}]})


def streaming(*parts):
    """Each part is an event, or a function to call before the next."""

    def write(handler):
        handler.send_response(200)
        handler.send_header("content-type", "text/event-stream")
        handler.end_headers()
        for part in parts:
            part() if callable(part) else handler.wfile.write(part.encode())

    return Raw(body=write)


async def whole(chunks):
    first, *others = [chunk async for chunk in chunks]
    return sum(others, first)


def test_with_jev_answering_503_the_chat_model_finishes_the_agents_task(slot, jev_server, chat_server):
    jev_server.respond = lambda request: Raw(503, {"error": "overloaded"})

    result = asyncio.run(agent_of(slot).invoke({"query": "Go.", "conversation_id": "outage"}))

    assert (result["output"], len(jev_server.requests), len(chat_server.requests)) == ("Bye.", 2, 2)


def test_a_replys_record_is_in_its_metadata_and_in_no_later_request(slot, chat_server):
    from pytest_s1a.integrations.openjiuwen import jiuwen

    decided = asyncio.run(slot.invoke("Go.", tools=TOOLS))
    record = json.loads(json.dumps(decided.metadata["s1a"]))
    assert (record["answered_by"], record["probability"], record["cost_usd"]) == ("decision", 0.9, 100e-6)
    assert (record["decision"]["input_tokens"], record["decision"]["output_tokens"]) == (100, 10)

    result = jiuwen.ToolMessage(content="ok", tool_call_id=decided.tool_calls[0].id)
    for earlier in (decided, decided.model_copy(update={"metadata": {}})):
        for messages in ([earlier, result], [earlier.model_dump(), result.model_dump()]):
            answer = asyncio.run(slot.invoke(messages, tools=TOOLS))
    assert chat_server.bodies[:2] == chat_server.bodies[2:]
    assert (answer.metadata["s1a"]["answered_by"], answer.metadata["s1a"]["chat"]["input_tokens"]) == ("chat", 1000)


def test_the_agent_shows_text_while_the_server_holds_its_last_chunk_back(slot, chat_server):
    was_seen, waited = threading.Event(), []
    chat_server.respond = lambda request: streaming(
        delta(role="assistant", content="Good"),
        lambda: waited.append(was_seen.wait(20)),
        delta("stop", content="bye."),
        sse.event({"choices": [], "usage": USAGE}),
        sse.DONE,
    )

    async def listen():
        heard = []
        async for chunk in agent_of(slot).stream({"query": "Go.", "conversation_id": "stream"}):
            heard.append(chunk)
            if chunk.type == "llm_output":
                was_seen.set()
        return heard

    heard = asyncio.run(listen())

    assert [one.payload["content"] for one in heard if one.type == "llm_output"] == ["Good", "bye."]
    [usage] = [one.payload["usage_metadata"] for one in heard if one.type == "llm_usage"]
    assert (waited, usage["input_tokens"], chat_server.requests[0]["tool_choice"]) == ([True], 7, "auto")


def test_a_stream_adds_up_to_the_reply_and_its_opaque_fields_go_back(slot, jev_server, chat_server):
    from pytest_s1a.integrations.openjiuwen import jiuwen

    jev_server.respond = lambda request: Raw(503)
    reply = chat_reply(("look", {"a": 1}), ("look", {"a": 2}), text="Let me see.")
    message, signature = reply["choices"][0]["message"], {"google": {"thought_signature": "abc"}}
    message["reasoning_content"], message["tool_calls"][0]["extra_content"] = "Hm.", signature
    chat_server.respond = lambda request: streaming(*wires.completion_events(reply)) if request["stream"] else reply

    streamed, invoked = (
        asyncio.run(whole(slot.stream("Go.", tools=TOOLS))),
        asyncio.run(slot.invoke("Go.", tools=TOOLS)),
    )

    assert streamed.metadata.pop("s1a")["reason"] == invoked.metadata.pop("s1a")["reason"] == "fallback"
    assert streamed.model_dump() == invoked.model_dump()
    asyncio.run(slot.invoke([streamed, jiuwen.ToolMessage(content="ok", tool_call_id="call_0")]))
    sent = chat_server.requests[-1]["messages"][0]
    assert (sent["reasoning_content"], sent["tool_calls"][0]["extra_content"]) == ("Hm.", signature)


def test_a_server_that_doesnt_stream_gives_one_chunk(slot):
    assert asyncio.run(whole(slot.stream("Go."))).content == "Bye."


def test_a_stream_that_breaks_off_raises_and_is_not_said_twice(slot, chat_server):
    chat_server.respond = lambda request: streaming(delta(content="Good"))
    with pytest.raises(pytest_s1a.S1AError):
        asyncio.run(whole(slot.stream("Go.")))
    assert len(chat_server.requests) == 1


def test_a_reader_that_leaves_ends_the_call(slot, chat_server, monkeypatch):
    records = []
    monkeypatch.setattr(slot.router, "observe", records.append)
    has_left = threading.Event()
    chat_server.respond = lambda request: streaming(delta(content="Good"), lambda: has_left.wait(20))

    async def leave():
        chunks = slot.stream("Go.")
        await anext(chunks)
        await chunks.aclose()
        return records[-1].error

    assert "cancelled" in asyncio.run(leave())
    has_left.set()


def test_in_a_benchmark_a_stream_sends_the_released_request(slot, chat_server):
    from pytest_s1a.decide.router import Router

    measured = pytest_s1a.SlotModel(Router(slot.router.client))
    asyncio.run(measured.invoke("Go."))
    assert asyncio.run(whole(measured.stream("Go."))).content == "Bye."
    assert chat_server.bodies[0] == chat_server.bodies[1]
