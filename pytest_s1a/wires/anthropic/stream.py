"""A Messages reply and its stream of events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from pytest_s1a.core.values import stringify
from pytest_s1a.wires import sse
from pytest_s1a.wires.errors import ReplyFailed, StreamCutOff, laid_out_as
from pytest_s1a.wires.fields import present
from pytest_s1a.wires.message import parse_arguments
from pytest_s1a.wires.wire import Json

# For each field of a block that comes in pieces: the type of their deltas, and their name in those.
_PIECEWISE = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "signature": ("signature_delta", "signature"),
    "input": ("input_json_delta", "partial_json"),
}
_AT_THE_END = ("stop_reason", "stop_sequence", "stop_details", "container")


def events(reply: Json, request: Json) -> list[str]:
    """Return the events from `message_start` to `message_stop`. The SDK drops one that isn't named."""
    with laid_out_as("a Messages reply"):
        ending = {key: reply[key] for key in _AT_THE_END if key in reply}
        begun: Json = reply | dict.fromkeys(ending) | {"content": []}
        found: list[Json] = [{"type": "message_start", "message": begun}]
        for index, block in enumerate(reply["content"]):
            found += [event | {"index": index} for event in _block_events(block)]
        found += [{"type": "message_delta", "delta": ending, "usage": reply.get("usage")}, {"type": "message_stop"}]
        return [sse.event(event, event["type"]) for event in found]


def from_stream(text: str) -> Json:
    """Return the reply. Raises `ReplyFailed` for an error in the stream, and `StreamCutOff` unless it has its end."""
    with laid_out_as("a stream of Messages events"):
        reply: Json = {}
        blocks: dict[int, Json] = {}
        deltas: dict[int, list[Json]] = defaultdict(list)
        for event in filter(None, sse.read_events(text)):
            kind = event.get("type")
            if kind == "error":
                raise ReplyFailed(event.get("error") or event)
            if kind == "message_start":
                reply = {**event["message"]}
            elif kind == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif kind == "content_block_delta":
                deltas[event["index"]].append(event["delta"])
            elif kind == "message_delta":
                counts = event.get("usage") or {}  # these are totals, and one that is left out stays as it was
                reply |= event["delta"] | {"usage": (reply.get("usage") or {}) | present(counts, counts)}
            elif kind == "message_stop":
                content = [_whole(blocks[index], deltas[index]) for index in sorted(blocks)]
                return reply | {"content": [*reply["content"], *content]}
        raise StreamCutOff


def _block_events(block: Json) -> Iterator[Json]:
    fields = [field for field in _PIECEWISE if field in block]
    begun = block | {field: {} if field == "input" else "" for field in fields}
    yield {"type": "content_block_start", "content_block": begun}
    for field in fields:
        kind, name = _PIECEWISE[field]
        yield {"type": "content_block_delta", "delta": {"type": kind, name: stringify(block[field])}}
    yield {"type": "content_block_stop"}


def _whole(block: Json, deltas: list[Json]) -> Json:
    whole = {**block}
    for field, (kind, name) in _PIECEWISE.items():
        if not (text := "".join(delta[name] for delta in deltas if delta["type"] == kind)):
            continue
        if field == "input":  # one that a limit of tokens has cut stays text, and so reads as malformed
            whole[field] = text if (arguments := parse_arguments(text)) is None else arguments
        else:
            whole[field] = (block.get(field) or "") + text
    if cited := [delta["citation"] for delta in deltas if delta["type"] == "citations_delta"]:
        whole["citations"] = [*(block.get("citations") or ()), *cited]
    return whole
