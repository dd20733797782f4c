"""Cassettes that are named by seed, found again by what their first request is about once the data has changed."""

from __future__ import annotations

import json
from typing import Any

from pytest_s1a.core.text import digest


def subject_of(request: Any) -> str:
    """A digest of the sample in an episode's first request, without the prompt around it."""
    state = request.get("state", request.get("input"))
    if state is None:
        state = next((one.get("content") for one in request.get("messages", ()) if one.get("role") == "user"), None)
        try:
            state = json.loads(state or "")["state"]
        except (ValueError, TypeError, KeyError, RecursionError):
            state = str(state)
    if isinstance(state, dict) and "conversation" in state:
        state = state["conversation"]
    return digest(json.dumps(state, default=str))


def subject_in(cassette: bytes) -> str | None:
    """None if it is damaged, which its replay reports."""
    try:
        return subject_of(json.loads(json.loads(cassette)["interactions"][0]["request"]["body"]))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
