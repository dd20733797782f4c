"""How the ledger shows a fallback: a decision that failed, so that its turn went to the chat model."""

from __future__ import annotations

import re
from typing import Literal

from pytest_s1a.core.episode import Call

Cause = Literal["late", "unreachable", "refused", "server_error", "invalid", "exception", "breaker_open", "busy"]

FALLBACK = "fallback"  # the purpose of the one decision call that failed, and of the chat calls that follow it
LATE = "no decision within fallback_after"
NOT_SENT = "not sent: the decision model had failed repeatedly"
BUSY = "not decided: the decision model had too many turns waiting"
_OWN_CAUSES: dict[str | None, Cause] = {LATE: "late", NOT_SENT: "breaker_open", BUSY: "busy"}

_CLASS = re.compile(r"HTTP (\d{3})\b|([A-Z]\w*)(?::|$)")


def is_fallback(call: Call) -> bool:
    """True of exactly one call for each fallback."""
    return call.purpose == FALLBACK and call.role == "decision"


def error_class(error: str) -> str | None:
    """The HTTP status or the exception's name. The rest of a message may quote the conversation."""
    found = _CLASS.match(error)
    return found and (found[1] or found[2])


def cause_of(call: Call) -> Cause:
    if call.error in _OWN_CAUSES:
        return _OWN_CAUSES[call.error]
    kind = error_class(call.error or "")
    if kind is None or kind.startswith("2"):
        return "invalid"
    if kind.isdigit():
        return "server_error" if int(kind) >= 500 else "refused"
    return "exception" if call.source == "local" else "unreachable"
