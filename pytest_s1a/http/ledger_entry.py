"""What a reply says of its call: who answered, at what cost, and what was cut."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeGuard

from pytest_s1a.core.episode import Call
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import is_number
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.prices import Price
from pytest_s1a.wires.usage import Usage


def enter(log: CallLog, call: Call, reply: Any, price: Price) -> Call:
    if not isinstance(reply, Mapping):
        return log.add(call)
    usage = Usage.of(reply)
    cut = reply.get("cut", reply.get("x_cut"))
    counts = cut.items() if isinstance(cut, Mapping) else ()
    dropped = {printable(str(part), 40): count for part, count in counts if _is_count(count)}
    # Laya's own server reports this one cut, in its usage.
    lost = reply["usage"].get("state_tokens_dropped") if isinstance(reply.get("usage"), Mapping) else None
    if _is_count(lost):
        dropped.setdefault("state_tokens", lost)
    log.notes |= dict.fromkeys(price.notes([usage]))
    entry = replace(
        call,
        answered_by=usage.model and printable(usage.model, 200),
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=price.cost(usage),
        cut=dropped,
    )
    return log.add(entry)


def _is_count(value: Any) -> TypeGuard[int]:
    return type(value) is int and is_number(value) and value > 0
