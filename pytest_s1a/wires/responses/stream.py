"""A Responses reply and its stream of events."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pytest_s1a.wires import sse
from pytest_s1a.wires.errors import ReplyFailed, StreamCutOff, laid_out_as

_Event = tuple[str, dict[str, Any]]
# For each type of call or part: its events' name, and the field that they fill.
_CALLS = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}
_PARTS = {
    "output_text": ("output_text", "text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("reasoning_text", "text"),
    "summary_text": ("reasoning_summary_text", "text"),
}
_LISTS = {"summary": "reasoning_summary_part", "content": "content_part"}


def events(reply: dict[str, Any], request: dict[str, Any]) -> list[str]:
    """Return the events from `response.created` to `response.completed`, `.incomplete` or `.failed`."""
    with laid_out_as("a Responses reply"):
        empty: dict[str, Any] = {
            "status": "in_progress",
            "output": [],
            "usage": None,
            "incomplete_details": None,
            "error": None,
        }
        found: list[_Event] = [(name, {"response": reply | empty}) for name in ("created", "in_progress")]
        for index, item in enumerate(reply["output"]):
            found += [(name, fields | {"output_index": index}) for name, fields in _item_events(item)]
        status = reply.get("status")
        found.append((status if status in ("incomplete", "failed") else "completed", {"response": reply}))
        return [
            sse.event({"type": f"response.{name}", "sequence_number": number, **fields}, f"response.{name}")
            for number, (name, fields) in enumerate(found)
        ]


def from_stream(text: str) -> dict[str, Any]:
    """Return the last event's reply, complete or not. Raises `ReplyFailed` or `StreamCutOff` if there is none."""
    with laid_out_as("a stream of Responses events"):
        items: dict[int, dict[str, Any]] = {}
        for event in filter(None, sse.read_events(text)):
            kind = event.get("type")
            if kind == "error" or event.get("error"):
                raise ReplyFailed(event.get("error") or event)
            if kind == "response.failed":
                raise ReplyFailed(event["response"].get("error") or "the response's status is failed")
            if kind == "response.output_item.done":
                items[event["output_index"]] = event["item"]
            elif kind in ("response.completed", "response.incomplete"):
                # Some servers don't repeat the items at the end.
                output = event["response"].get("output") or [items[index] for index in sorted(items)]
                return {**event["response"], "output": output}
        raise StreamCutOff


def _item_events(item: dict[str, Any]) -> Iterator[_Event]:
    kind = item["type"]
    where = {"item_id": item.get("id")}
    lists = [key for key in _LISTS if item.get(key)] if kind in ("message", "reasoning") else []
    begun: dict[str, Any] = item | {key: [] for key in lists}
    begun |= {"status": "in_progress"} if "status" in item else {}
    yield "output_item.added", {"item": begun | ({_CALLS[kind][1]: ""} if kind in _CALLS else {})}
    if kind in _CALLS:
        name, field = _CALLS[kind]
        yield f"{name}.delta", where | {"delta": item[field]}
        yield f"{name}.done", where | {"name": item["name"], field: item[field]}
    for key in lists:
        for index, part in enumerate(item[key]):
            yield from _part_events(part, _LISTS[key], where | {f"{key}_index": index})
    yield "output_item.done", {"item": item}


def _part_events(part: dict[str, Any], frame: str, where: dict[str, Any]) -> Iterator[_Event]:
    name, field = _PARTS.get(part["type"], ("", ""))
    yield f"{frame}.added", where | {"part": part | {field: ""} if name else part}
    if name:
        scores = {"logprobs": part.get("logprobs") or []} if name == "output_text" else {}
        yield f"{name}.delta", where | scores | {"delta": part[field]}
        yield f"{name}.done", where | scores | {field: part[field]}
    yield f"{frame}.done", where | {"part": part}
