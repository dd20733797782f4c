"""Whole replies, from either wire to the other."""

from __future__ import annotations

import json
from typing import Any

from pytest_s1a.core.text import digest, shown
from pytest_s1a.wires.errors import ReplyFailed, WireError, laid_out_as
from pytest_s1a.wires.responses.items import to_items, to_message

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_SIDES = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}
# Responses requires these counts, and Chat Completions leaves out those that are zero.
_DETAILS = {"input_tokens": ("cached_tokens", "cache_write_tokens"), "output_tokens": ("reasoning_tokens",)}
_ECHO_DEFAULTS: dict[str, Any] = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
_ECHOED = (
    *_ECHO_DEFAULTS,
    *("instructions", "temperature", "top_p", "max_output_tokens", "text", "reasoning", "metadata", "store"),
    "previous_response_id",
)


def to_completion(reply: dict[str, Any]) -> dict[str, Any]:
    """Return what the model said and which of the client's tools it called. A failed response raises `ReplyFailed`.

    Hosted tools' items, annotations, encrypted reasoning and commentary beside a final answer are left out.
    """
    with laid_out_as("a Responses reply"):
        status = reply.get("status") or "completed"
        if reply.get("error") or status in ("failed", "cancelled"):
            raise ReplyFailed(reply.get("error") or f"the response's status is {status}")
        if status not in ("completed", "incomplete"):
            raise WireError(f"the response isn't finished: its status is {shown(status)}")
        items = reply["output"]
        if any(item.get("phase") == "final_answer" for item in items):
            items = [item for item in items if item.get("phase") != "commentary"]
        message = to_message(items)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        if status == "incomplete":
            is_filtered = (reply.get("incomplete_details") or {}).get("reason") == "content_filter"
            finish = "content_filter" if is_filtered else "length"
        completion = {
            "id": reply.get("id") or "",
            "object": "chat.completion",
            "created": _seconds(reply.get("created_at")),
            "model": reply.get("model") or "",
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        }
        if reply.get("usage"):
            completion["usage"] = _renamed(reply["usage"], {new: old for old, new in _SIDES.items()})
        return completion


def from_completion(completion: dict[str, Any], request: dict[str, Any], mark: str) -> dict[str, Any]:
    """Return the first choice as a reply that repeats the settings of `request`, as OpenAI's does.

    Its ids are a digest of the completion, so a replay gives the same ones. Two completions that must be told apart,
    as for `previous_response_id`, have to differ, if only in their "id". Unknown usage stays unknown.
    """
    with laid_out_as("a chat completion"):
        if completion.get("error"):
            raise ReplyFailed(completion["error"])
        choice = completion["choices"][0]
        stem = mark + digest(json.dumps(completion, sort_keys=True))[:32]
        reason = _INCOMPLETE.get(choice.get("finish_reason"))
        status = "incomplete" if reason else "completed"
        return {
            "id": f"resp_{stem}",
            "object": "response",
            "created_at": _seconds(completion.get("created")),
            "model": completion.get("model") or "",
            "status": status,
            "error": None,
            "incomplete_details": {"reason": reason} if reason else None,
            "output": to_items(choice["message"], stem, status),
            "usage": _responses_usage(completion.get("usage") or {}),
            **_ECHO_DEFAULTS,
            **{key: request[key] for key in _ECHOED if request.get(key) is not None},
        }


def _seconds(value: Any) -> int:
    try:
        return int(value or 0)
    except ValueError:
        return 0


def _renamed(usage: dict[str, Any], sides: dict[str, str]) -> dict[str, Any]:
    names = sides | {f"{old}_details": f"{new}_details" for old, new in sides.items()}
    return {names.get(key, key): value for key, value in usage.items() if value is not None}


def _responses_usage(given: dict[str, Any]) -> dict[str, Any] | None:
    usage = _renamed(given, _SIDES)
    if not usage.keys() >= _DETAILS.keys():
        return None
    for side, counts in _DETAILS.items():
        details = usage.get(f"{side}_details", {})
        usage[f"{side}_details"] = details | {count: details.get(count) or 0 for count in counts}
    return {"total_tokens": usage["input_tokens"] + usage["output_tokens"]} | usage
