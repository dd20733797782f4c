"""One turn of an agent in plain terms, so that a runner's policy needs nothing of openJiuwen."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pytest_s1a.core.episode import Call
from pytest_s1a.core.fallbacks import Cause

if TYPE_CHECKING:
    from pytest_s1a.models.local.heads import SiteHeads

ANSWER = "answer now"  # no provider allows a space in a tool's name
_ANSWER_DESCRIPTION = "Call no more tools, and reply to the user."


@dataclass(frozen=True)
class Tool:
    """`run` gets the arguments unchecked, and returns what the model is told. A tool that is only shown has none."""

    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON schema
    run: Callable[[Mapping[str, Any]], Awaitable[str]] | None = None
    strict: bool = False  # whether the provider is to hold the chat model to the schema


@dataclass(frozen=True)
class Choice:
    """What the decision model was offered on a turn, and what it made of it."""

    options: Mapping[str, str | None]
    key: str
    probabilities: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class _Planned:
    """`certainty` is the lowest top probability among the answers that a plan rests on, which `escalate_below` is
    held against. It is None for a turn that went to the chat model unasked. `calls` are the decision model's."""

    certainty: float | None = None
    calls: tuple[Call, ...] = ()
    seconds: float = field(default=0.0, compare=False)  # that the planning took


@dataclass(frozen=True)
class Move(_Planned):
    """A call of `tool`, or without one, an answer in text. `arguments` is empty if the model's were malformed."""

    tool: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    text: str = ""
    choice: Choice | None = None
    call_id: str = ""


@dataclass(frozen=True)
class Message:
    role: str  # system, user, assistant or tool
    text: str
    moves: Sequence[Move] = ()  # an assistant's tool calls


@dataclass(frozen=True)
class Turn:
    messages: Sequence[Message]
    tools: Sequence[Tool]  # those that may be called
    must_call: bool = False
    schema: Mapping[str, Any] | None = None  # of the answer, which is then JSON
    request: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class SiteSettings:
    """How the requests of one site are decided. `labels` are its plain answers, alone or with descriptions."""

    escalate_below: float | None  # in place of the model's own; None leaves the site to the chat model
    labels: Sequence[str] | Mapping[str, str | None] = ()
    heads: SiteHeads | None = None


@dataclass(frozen=True)
class Delegate(_Planned):
    """Give the turn to the chat model.

    With `tool`, it is shown that tool alone and has to call it, and `arguments` stand whatever it writes. With
    `text_only`, it may call none.
    """

    purpose: str
    tool: Tool | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    text_only: bool = False
    hint: str = ""  # for the end of the system prompt
    choice: Choice | None = None
    cause: Cause | None = None  # of a fallback

    @property
    def is_narrowed(self) -> bool:
        """Whether the decision model has chosen the move, and the chat model only writes what is left."""
        return self.tool is not None or self.text_only

    @property
    def is_unchanged(self) -> bool:
        """Whether the chat model gets the request as it came."""
        return not self.is_narrowed and not self.hint


Plan = Move | Delegate
Policy = Callable[[Turn], Awaitable[Plan]]


def options_of(turn: Turn) -> dict[str, Any]:
    tools = {tool.name: tool.description or None for tool in turn.tools}
    return tools if turn.must_call else {**tools, ANSWER: _ANSWER_DESCRIPTION}
