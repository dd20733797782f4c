"""The soak's clients: both wires, streamed or not, on every way that a turn can take through the proxy."""

import asyncio
import json
import random
import time
from contextlib import closing
from typing import NamedTuple
from uuid import uuid4

import aiohttp

from tests.wires import openai as wires
from tools.soak.models import QUEUE, TEXT
from tools.soak.processes import HEADERS

PAUSE_SECONDS = 0.3
GIVE_UP_SECONDS = 15  # a request that takes longer has failed
_LEAVING_SHARE = 0.03
_SCHEMA = {"type": "object", "properties": {"queue": {"enum": [QUEUE, "shipping", "account"]}}, "required": ["queue"]}
_FUNCTION = {"name": "assign", "description": "Assign the ticket.", "parameters": _SCHEMA}


class Result(NamedTuple):
    started: float
    seconds: float
    kind: str  # sure, unsure, answer or text
    reason: str | None  # the proxy's
    failure: str | None


def request_for(kind, on_responses, streams):
    """No two are alike, so that whatever the proxy keeps of one shows as growth."""
    items = [{"role": "user", "content": f"Ticket {uuid4()} is {kind}. " + "I was charged twice. " * 100}]
    if kind == "answer":
        items += [{"type": "function_call", "call_id": "call_1", "name": "assign", "arguments": "{}"}]
        items += [{"type": "function_call_output", "call_id": "call_1", "output": "Done."}]
    tools = {} if kind == "text" else {"tools": [{"type": "function", **_FUNCTION}]}
    body = {"model": "scripted", "instructions": "Route the ticket.", "input": items, "stream": streams, **tools}
    body["store"] = kind != "sure"  # or they would fill the proxy's room for decided turns, and be passed on
    return body if on_responses else wires.chat_request(body).request


def wrong_in(text, kind, on_responses, streams):
    """What is wrong with a reply, if anything."""
    from_stream = wires.response_from_stream if on_responses else wires.completion_from_stream
    reply = from_stream(text) if streams else json.loads(text)
    message = (wires.to_completion(reply) if on_responses else reply)["choices"][0]["message"]
    called = [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls") or ()]
    has_text, has_call = message["content"] == TEXT, called == [{"queue": QUEUE}]
    is_right = {"text": has_text, "answer": has_text or has_call}.get(kind, has_call)
    return None if is_right else f"a wrong answer: {message}"


async def client(url, seed, results):
    """It never retries. It runs until it is cancelled, and now and then leaves in the middle of a call."""
    rng = random.Random(seed)
    async with aiohttp.ClientSession(headers=HEADERS, timeout=aiohttp.ClientTimeout(GIVE_UP_SECONDS)) as session:
        while True:
            await asyncio.sleep(rng.uniform(0, 2 * PAUSE_SECONDS))
            shape = rng.choice(["sure", "sure", "unsure", "answer", "text"]), rng.random() < 0.5, rng.random() < 0.5
            asking = asyncio.create_task(_ask(session, url, shape, results))
            try:
                await asyncio.wait([asking], timeout=rng.uniform(0, 0.5) if rng.random() < _LEAVING_SHARE else None)
            except asyncio.CancelledError:
                await asking
                raise
            asking.cancel()


async def decided_turn(url):
    """Have a turn decided on Responses, and return the request that goes on from it by its id."""
    body = request_for("sure", True, False) | {"store": True}
    async with aiohttp.ClientSession(headers=HEADERS) as session, session.post(f"{url}/responses", json=body) as reply:
        assert reply.headers["x-s1a-reason"] == "decided"
        response = await reply.json()
    result = {"type": "function_call_output", "call_id": response["output"][0]["call_id"], "output": "Done."}
    return body | {"previous_response_id": response["id"], "input": [result]}


async def status_of(url, body):
    async with aiohttp.ClientSession(headers=HEADERS) as session, session.post(f"{url}/responses", json=body) as reply:
        return reply.status


async def half_sender(port):
    """It begins a request twice a second, and neither finishes one nor hangs up before the proxy does."""

    async def begin():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            writer.write(b"POST /v1/responses HTTP/1.1\r\n")
            await reader.read()

    async with asyncio.TaskGroup() as group:
        while True:
            group.create_task(begin())
            await asyncio.sleep(0.5)


async def _ask(session, url, shape, results):
    started, reason = time.monotonic(), None
    try:
        route = "responses" if shape[1] else "chat/completions"
        async with session.post(f"{url}/{route}", json=request_for(*shape)) as reply:
            text, reason = await reply.text(), reply.headers.get("x-s1a-reason")
        failure = wrong_in(text, *shape) if reply.status == 200 else f"HTTP {reply.status}: {text[:200]}"
    except Exception as error:
        failure = repr(error)
    results.append(Result(started, time.monotonic() - started, shape[0], reason, failure))
