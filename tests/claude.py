"""A loopback Claude. It thinks before each reply, and refuses what Anthropic's documentation says that it refuses."""

import json
import re

from pytest_s1a.core.text import digest
from pytest_s1a.wires import MESSAGES
from tests.servers import Raw

USAGE = {"input_tokens": 100, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 0, "output_tokens": 20}


def _blocks(message):
    return message["content"] if isinstance(message["content"], list) else []


def _signature(body, place):
    """It covers the system prompt, the tools and the messages before it."""
    return digest(json.dumps([body.get("system"), body.get("tools"), body["messages"][:place]], sort_keys=True))


def _problem(body):
    messages = body["messages"]
    ids = [block["id"] for message in messages for block in _blocks(message) if block["type"] == "tool_use"]
    if not body["model"].startswith("claude-") or "max_tokens" not in body:
        return "unknown model, or no max_tokens"
    if len(set(ids)) < len(ids) or not all(re.fullmatch(r"[a-zA-Z0-9_-]+", one) for one in ids):
        return "tool_use ids must be unique and plain"
    for place, message in enumerate(messages):
        blocks = _blocks(message)
        called = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if called and [block.get("tool_use_id") for block in _blocks(messages[place + 1])[: len(called)]] != called:
            return "tool results must come first in the next message"
        if called and body.get("thinking", {}).get("type") == "enabled" and blocks[0]["type"] != "thinking":
            return "a tool loop must begin with a thinking block"
        if not message["content"] or any(block.get("text") == "" for block in blocks):
            return "text blocks must be non-empty"
        if any(block["signature"] != _signature(body, place) for block in blocks if block["type"] == "thinking"):
            return "invalid signature in a thinking block"
    return None


def as_claude(answer):
    """Return a `respond`. `answer` turns a request on Chat Completions into a completion."""

    def respond(body):
        if problem := _problem(body):
            return Raw(400, MESSAGES.error(400, problem, None))
        completion = answer(MESSAGES.to_chat(body).request)
        if isinstance(completion, Raw):
            return completion
        reply = MESSAGES.from_completion(completion, body, "") | {"model": body["model"], "usage": USAGE}
        signature = _signature(body, len(body["messages"]))
        said = [block | {"id": f"toolu_{signature[:9]}"} if "id" in block else block for block in reply["content"]]
        reply["content"] = [{"type": "thinking", "thinking": "Hm.", "signature": signature}, *said]
        if not body.get("stream"):
            return reply
        return Raw(200, "".join(MESSAGES.events(reply, body)), {"content-type": "text/event-stream"})

    return respond
