"""Whole replies, from Messages to Chat Completions and back."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pytest_s1a.core.text import digest
from pytest_s1a.core.values import stringify
from pytest_s1a.wires.errors import ReplyFailed, laid_out_as, require_text
from pytest_s1a.wires.message import parse_arguments, text_of
from pytest_s1a.wires.usage import Usage
from pytest_s1a.wires.wire import Json

_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "schema_enforcement_failed": "error",
}
_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}


def to_message(blocks: Sequence[Json]) -> Json:
    """Return the message that an assistant's blocks amount to. Signatures and Anthropic's own tools are left out."""
    texts = [require_text(block["text"]) for block in blocks if block["type"] == "text"]
    message: Json = {"role": "assistant", "content": "".join(texts) if texts else None}
    if thoughts := "".join(block["thinking"] for block in blocks if block["type"] == "thinking"):
        message["reasoning_content"] = thoughts
    if calls := [_to_call(block) for block in blocks if block["type"] == "tool_use"]:
        message["tool_calls"] = calls
    return message


def to_completion(reply: Json) -> Json:
    """Return what the model said and which of the client's tools it called. An error raises `ReplyFailed`."""
    with laid_out_as("a Messages reply"):
        if reply.get("error"):
            raise ReplyFailed(reply["error"])
        message = to_message(reply["content"])
        usual = "tool_calls" if "tool_calls" in message else "stop"
        finish = _FINISH_REASONS.get(str(reply.get("stop_reason")), usual)
        completion = {
            "id": reply.get("id") or "",
            "object": "chat.completion",
            "created": 0,
            "model": reply.get("model") or "",
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        }
        return completion | _chat_usage(reply)


def from_completion(completion: Json, request: Json, mark: str) -> Json:
    """Return the first choice as a reply. It has no thinking block, since only Claude can sign one."""
    with laid_out_as("a chat completion"):
        choice = completion["choices"][0]
        calls = [_to_block(call) for call in choice["message"].get("tool_calls") or ()]
        text = text_of(choice["message"])
        usage = Usage.of(completion)
        fresh, read, written = usage.input_parts
        return {
            "id": f"msg_{mark}{digest(json.dumps(completion, sort_keys=True))[:24]}",
            "type": "message",
            "role": "assistant",
            "model": completion.get("model") or "",
            # An empty text block is refused when it comes back in the next request.
            "content": [{"type": "text", "text": text}, *calls] if text else calls,
            "stop_reason": _STOP_REASONS.get(choice.get("finish_reason"), "tool_use" if calls else "end_turn"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": fresh,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "output_tokens": usage.output_tokens or 0,
            },
        }


def _to_call(block: Json) -> Json:
    function = {"name": require_text(block["name"]), "arguments": stringify(block["input"])}
    return {"id": require_text(block["id"]), "type": "function", "function": function}


def _to_block(call: Json) -> Json:
    function = call["function"]
    if (arguments := parse_arguments(function.get("arguments"))) is None:
        raise ValueError
    return {"type": "tool_use", "id": require_text(call["id"]), "name": function["name"], "input": arguments}


def _chat_usage(reply: Json) -> Json:
    """Return the field "usage", if that is known. Its other entries stay, since the price depends on them."""
    usage = Usage.of(reply)
    if usage.input_tokens is None or usage.output_tokens is None:
        return {}
    rest = {key: value for key, value in reply["usage"].items() if key not in ("input_tokens", "output_tokens")}
    counts = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
    return {"usage": rest | counts}
