"""The providers' chat APIs, whole and streamed, as pure functions of plain dicts.

Each is a `Wire`. What reads a request or a reply reads it in the form of Chat Completions, which every wire can give.
"""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from pytest_s1a.wires import anthropic, chat, responses
from pytest_s1a.wires.wire import Wire

CHAT_COMPLETIONS: Wire = chat
RESPONSES: Wire = responses
MESSAGES: Wire = anthropic
WIRES = (RESPONSES, MESSAGES, CHAT_COMPLETIONS)  # the one whose bodies have the fewest marks of their own comes last


def wire_at(url: str) -> Wire | None:
    """Return the wire whose route a URL or a path ends in."""
    path = urlsplit(url).path.rstrip("/")
    return next((wire for wire in WIRES if path.endswith(wire.ROUTE)), None)


def wire_of(body: dict[str, Any]) -> Wire | None:
    """Return the wire of a request, a reply or an event that was logged without its route."""
    return next((wire for wire in WIRES if wire.recognises(body)), None)
