"""One logged chat call, the same whatever format it came in."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pytest_s1a.audit.logs.served import Served
from pytest_s1a.decide.requests import read_turn
from pytest_s1a.decide.turn import Turn
from pytest_s1a.wires import CHAT_COMPLETIONS
from pytest_s1a.wires.errors import ReplyFailed
from pytest_s1a.wires.usage import Usage
from pytest_s1a.wires.wire import ChatRequest

# docs/formats.md says what each means.
Reason = Literal[
    "failed",
    "redacted",
    "cached",
    "broken",
    "duplicate",
    "unpaired",
    "excluded",
    "unlabelled",
    "unsupported",
    "not_chat",
    "unsampled",
    "unchecked",
    "decided",
]


class LeftOut(Exception):
    """An entry that gives no call. It is counted, and never reaches a caller."""

    def __init__(self, reason: Reason) -> None:
        self.reason: Reason = reason


# Entries are open-ended, so they are read as they should be, and any misfit ends in one of these.
UNREADABLE = (LeftOut, LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)


def reason_for(error: Exception) -> Reason:
    """Say why a call is left out whose reading ended in one of `UNREADABLE`."""
    if isinstance(error, LeftOut):
        return error.reason
    return "failed" if isinstance(error, ReplyFailed) else "broken"


@dataclass(frozen=True)
class LoggedCall:
    """A request and the chat model's answer to it.

    `request` and `message` are Chat Completions dicts, which share parts with other calls': don't change them.
    `request` has "messages", and whichever of "tools", "tool_choice", "response_format", "parallel_tool_calls" and
    the limit of tokens the log gives, unless they are the defaults. It has no model, key or sampling setting.
    A message has "role" and "content" (text; None beside tool calls; a list only with images or files), and may have
    "tool_calls", "tool_call_id" and "refusal". Arguments that are JSON are written without spaces.

    Calls with the same `conversation` are one sample. `usage`, `dollars` and `seconds` are None unless logged.

    `lost` names what keeps the proxy from deciding the real request, and doesn't show in `request`: a hosted tool,
    `logprobs`, a part that the logger drops. Such a call counts among the calls, and can't be decided.

    With `is_label`, the call is a row of a table, and `message` holds its label, not a model's answer. Its request is
    a system prompt that names the label's column and the labels, and the row's text as the user's message.
    """

    request: dict[str, Any]
    message: dict[str, Any]
    conversation: str
    path: Path
    line: int
    model: str | None = None
    usage: Usage | None = None
    dollars: float | None = None
    seconds: float | None = None
    lost: tuple[str, ...] = ()
    is_label: bool = False
    site: str | None = None  # as the app named it
    task: str | None = None  # the benchmark's task, which several conversations may have tried
    unlogged: tuple[str, ...] = ()  # "schema" or "tool choice", which its request may have had
    served: Served | None = None  # in the log of s1a proxy

    @cached_property
    def turn(self) -> Turn:
        return turn_of(self.request, self.site, self.lost)


def turn_of(request: dict[str, Any], site: str | None = None, lost: tuple[str, ...] = ()) -> Turn:
    """Read a logged request as the router reads a live one."""
    return read_turn(ChatRequest(CHAT_COMPLETIONS, request, request, lost, site))
