"""The files of OpenAI's and Anthropic's batches: one has the requests, and another their results."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.envelopes.pairs import has_failed
from pytest_s1a.audit.logs.joins import Joins
from pytest_s1a.audit.logs.parsing import Contents, Facts
from pytest_s1a.wires import MESSAGES, wire_at
from pytest_s1a.wires.wire import Json


def is_line(entry: Json) -> bool:
    has_part = not entry.keys().isdisjoint(("body", "params", "response", "result", "error"))
    return "custom_id" in entry and has_part and "request" not in entry


def read(entry: Json, joins: Joins) -> Iterator[Contents]:
    """Yield a request with its result. A result yields nothing, since it counts with its request."""
    custom_id = str(entry["custom_id"])
    if "result" in entry:
        joins.add_result(custom_id, entry["result"].get("message"))
    elif "body" in entry or "params" in entry:
        sent = entry.get("params") or entry["body"]
        got = joins.result_of(custom_id, sent)
        wire = MESSAGES if "params" in entry else wire_at(entry.get("url", ""))
        if wire is None and "url" in entry:
            raise LeftOut("not_chat")
        yield Contents(sent, got, Facts(ids=(f"batch {custom_id}",)), is_exact=True, wire=wire, is_batched=True)
    else:
        response = entry.get("response") or {}
        joins.add_result(custom_id, None if entry.get("error") or has_failed(response) else response.get("body"))
