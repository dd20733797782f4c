"""`python models.py PORT CHAT_SECONDS DECISION_SECONDS` serves scripted answers on OpenAI's two wires and on Jev's."""

import asyncio
import json
import sys
from contextlib import suppress
from uuid import uuid4

from aiohttp import web

from tests.wires import openai as wires

WORDS = [f"word{number} " for number in range(20)]
TEXT = "".join(WORDS)
QUEUE = "billing"
LABELLING = "Name the ticket's queue."  # under this prompt, the answer is the ticket's first word
moved = {}  # unless a POST to /moved has given that word another answer


def completion_for(request):
    message = {"role": "assistant", "content": TEXT}
    if request.get("messages", [{}])[0].get("content") == LABELLING:
        word = request["messages"][1]["content"].split()[0]
        message["content"] = moved.get(word, word)
    elif request.get("tools") and request.get("tool_choice") != "none":
        function = {"name": "assign", "arguments": json.dumps({"queue": QUEUE})}
        call = {"id": "call_1", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    return {
        "id": f"chatcmpl-{uuid4().hex}",
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}],
        "usage": {"prompt_tokens": 500, "completion_tokens": 20, "total_tokens": 520},
    }


def chat_events(completion):
    """Text comes a word at a time."""
    first, *rest = wires.completion_events(completion)
    return [first.replace(TEXT, word) for word in WORDS] + rest if TEXT in first else [first, *rest]


async def chat(request):
    body, is_responses = await request.json(), request.path.endswith("/responses")
    reply = completion_for(body)
    reply = wires.to_response(reply, body) if is_responses else reply
    if not body.get("stream"):
        await asyncio.sleep(CHAT_SECONDS)
        return web.json_response(reply)
    events = wires.response_events(reply) if is_responses else chat_events(reply)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    with suppress(ConnectionError):
        await response.prepare(request)
        for event in events:
            await asyncio.sleep(CHAT_SECONDS / len(events))
            await response.write(event.encode())
    return response


async def move(request):
    moved.update(await request.json())
    return web.Response()


async def decide(request):
    """It is unsure of a ticket that says so."""
    body, answers = await request.json(), {}
    conversation = body["state"]["conversation"]
    top = 0.6 if "unsure" in conversation[0]["text"] else 0.95
    for name, question in body["questions"].items():
        keys = list(question["criteria"])
        key = QUEUE if QUEUE in keys else "answer now" if conversation[-1]["role"] == "tool" else "assign"
        probabilities = {one: top if one == key else (1 - top) / (len(keys) - 1) for one in keys}
        answers[name] = {"type": "choice", "choice": key, "probabilities": probabilities, "confidence": top}
    await asyncio.sleep(DECISION_SECONDS)
    usage = {"input_tokens": 300, "output_tokens": 1}
    return web.json_response({"model": "scripted", "answers": answers, "usage": usage})


if __name__ == "__main__":
    CHAT_SECONDS, DECISION_SECONDS = map(float, sys.argv[2:])
    app = web.Application(client_max_size=2**27)
    app.add_routes([web.post("/v1/systemone", decide), web.post("/v1/{route:chat/completions|responses}", chat)])
    app.add_routes([web.post("/moved", move)])
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        print=None,
        access_log=None,
        backlog=2048,
        handler_cancellation=True,
    )
