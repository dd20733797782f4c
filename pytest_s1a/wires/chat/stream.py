"""A chat completion and its stream of chunks."""

from __future__ import annotations

from typing import Any

from pytest_s1a.wires import sse
from pytest_s1a.wires.errors import ReplyFailed, StreamCutOff, laid_out_as

# Texts that come in pieces. Any other, such as a role, a name or an id, comes whole, and some servers repeat it.
_PIECEWISE = frozenset(
    ("content", "refusal", "reasoning", "reasoning_content", "arguments", "input", "text", "summary", "transcript")
)
_OF_THE_STREAM = ("choices", "object", "obfuscation")


def completion_events(completion: dict[str, Any], *, usage: bool = True) -> list[str]:
    """Return the events, each ready to send and ending with `[DONE]`. `usage` says whether the client wants that."""
    with laid_out_as("a chat completion"):
        head = {key: value for key, value in completion.items() if key != "usage"} | {"object": "chat.completion.chunk"}
        chunks = []
        for position, choice in enumerate(completion["choices"]):
            message = {**choice["message"]}
            index = choice.get("index", position)
            calls = message.pop("tool_calls", None) or []
            deltas = [{"role": "assistant"} | message]
            deltas += [{"tool_calls": [call | {"index": number}]} for number, call in enumerate(calls)]
            chunks += [head | {"choices": [{"index": index, "delta": d, "finish_reason": None}]} for d in deltas]
            last = {key: value for key, value in choice.items() if key != "message"}
            last |= {"index": index, "delta": {}}
            last["finish_reason"] = last.get("finish_reason") or ("tool_calls" if calls else "stop")
            chunks.append(head | {"choices": [last]})
        if usage and completion.get("usage"):
            chunks.append(head | {"choices": [], "usage": completion["usage"]})
        return [*map(sse.event, chunks), sse.DONE]


def from_stream(text: str) -> dict[str, Any]:
    """Return the completion, with every field that the chunks had, known or not.

    Raises `ReplyFailed` for an error in the stream, and `StreamCutOff` unless `[DONE]` or each choice's end came.
    """
    with laid_out_as("a stream of chat completion chunks"):
        completion: dict[str, Any] = {}
        choices: dict[int, dict[str, Any]] = {}
        is_done = False
        for chunk in sse.read_events(text):
            if chunk is None:
                is_done = True
                break
            if chunk.get("error") or chunk.get("object") == "error":
                raise ReplyFailed(chunk.get("error") or chunk)
            for key, value in chunk.items():
                # Azure's first chunk has an empty id and model, and usage is null until the last.
                if key not in _OF_THE_STREAM and value is not None and (value or key not in completion):
                    completion[key] = value
            for piece in chunk.get("choices") or ():
                index = piece.get("index") or 0
                _add(choices.setdefault(index, {"index": index, "message": {}}), piece)
        if not choices or not (is_done or all(choice.get("finish_reason") for choice in choices.values())):
            raise StreamCutOff
        return completion | {"object": "chat.completion", "choices": [_whole(choices[i]) for i in sorted(choices)]}


def _add(choice: dict[str, Any], piece: dict[str, Any]) -> None:
    if piece.get("error") or piece.get("finish_reason") == "error":
        raise ReplyFailed(piece.get("error") or "the stream's finish_reason is error")
    delta = {**(piece.get("delta") or {})}
    message = choice["message"]
    for call in delta.pop("tool_calls", None) or ():
        _merge(_call_for(message.setdefault("tool_calls", []), call), call)
    for detail in delta.pop("reasoning_details", None) or ():
        details = message.setdefault("reasoning_details", [])
        if not details or not _continues(details[-1], detail):
            details.append({})
        _merge(details[-1], detail)
    _merge(message, delta)
    _merge(choice, {key: value for key, value in piece.items() if key not in ("delta", "index", "message")})


def _call_for(calls: list[dict[str, Any]], piece: dict[str, Any]) -> dict[str, Any]:
    """Find a piece's call. Some servers give no index, or the same to all: a new id then starts a new call."""
    call = next((call for call in reversed(calls) if piece.get("index") in (None, call.get("index"))), None)
    is_named = bool((piece.get("function") or {}).get("name"))
    has_new_id = call is not None and call.get("id") and piece.get("id") not in (None, "", call["id"])
    if call is None or (is_named and (has_new_id or (piece.get("index") is None and not piece.get("id")))):
        calls.append(call := {})
    return call


def _continues(detail: dict[str, Any], piece: dict[str, Any]) -> bool:
    """Tell whether a piece continues a block of reasoning: one index, until it is signed. Encrypted ones are whole."""
    is_same = all(detail.get(key) == piece.get(key) for key in ("type", "index"))
    return is_same and "index" in piece and "data" not in piece and not detail.get("signature")


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, value in piece.items():
        before = whole.get(key)
        if before is None:
            whole[key] = value
        elif isinstance(value, dict):
            _merge(before, value)
        elif isinstance(value, list) or (key in _PIECEWISE and value):
            whole[key] = before + value if before else value
        elif value and not (key == "id" and before):
            whole[key] = value


def _whole(choice: dict[str, Any]) -> dict[str, Any]:
    message = {"content": None} | choice["message"] | {"role": "assistant"}
    for call in message.get("tool_calls", ()):
        call.pop("index", None)
        call["type"] = call.get("type") or "function"
        if "function" in call:
            call["function"]["arguments"] = call["function"].get("arguments") or ""
    finish = choice.get("finish_reason") or ("tool_calls" if "tool_calls" in message else "stop")
    return choice | {"message": message, "finish_reason": finish}
