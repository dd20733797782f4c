"""One turn of an agent in plain terms, and the two things that can become of it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pytest_s1a.core.cutoffs import Label
from pytest_s1a.core.episode import Call
from pytest_s1a.core.fallbacks import Cause
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.wires.message import Message, ToolCall

if TYPE_CHECKING:
    from pytest_s1a.decide.templates import Slots
    from pytest_s1a.models.learnt.file import SiteModel

ANSWER = "answer now"  # no provider allows a space in a tool's name
_ANSWER_DESCRIPTION = "Call no more tools, and reply to the user."


@dataclass(frozen=True)
class Tool:
    """A function. `run`, if it has one here, gets the arguments unchecked and returns what the model is told."""

    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON schema
    run: Callable[[Mapping[str, Any]], Awaitable[str]] | None = None


@dataclass(frozen=True)
class Turn:
    """A request as a policy reads it. `obstacle` names the part of it that only the chat model can act on."""

    messages: Sequence[Message]
    tools: Sequence[Tool] = ()  # those that may be called
    must_call: bool = False
    schema: Mapping[str, Any] | None = None  # of the answer, which is then JSON
    request: Mapping[str, Any] = field(default_factory=dict)  # on Chat Completions
    obstacle: str | None = None
    site: str | None = None  # as the app named it

    @property
    def characters(self) -> int:
        return sum(len(message.text) for message in self.messages)

    @property
    def allows_parallel(self) -> bool:
        return self.request.get("parallel_tool_calls") is not False

    @property
    def last_role(self) -> str:
        """Whether it follows a "tool" or the "user"."""
        last = next((one.role for one in reversed(self.messages) if one.role != "system"), None)
        return "tool" if last == "tool" else "user"

    @property
    def options(self) -> dict[str, Any]:
        """The tools' names and the answer, as far as the request allows them, each with its description."""
        tools = {tool.name: tool.description or None for tool in self.tools}
        return tools if self.must_call else {**tools, ANSWER: _ANSWER_DESCRIPTION}


@dataclass(frozen=True)
class SiteSettings:
    """How the requests of one site are decided. `labels` are its plain answers, alone or with descriptions."""

    escalate_below: float | None  # in place of the model's own; None leaves the site to the chat model
    labels: Sequence[str] | Mapping[str, str | None] = ()
    heads: SiteModel | None = None
    slots: Slots | None = None  # of the request at hand
    form: AnswerForm = field(default_factory=AnswerForm)
    escalate_from: Mapping[Label, float] = field(default_factory=dict)  # as in `Cutoffs`


@dataclass(frozen=True)
class Choice:
    """What the decision model was offered on a turn, and what it made of it."""

    options: Mapping[str, str | None]
    key: str
    probabilities: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class _Planned:
    """What the decision model had to do with a plan. `certainty` is the lowest top probability among the answers that
    the plan rests on, which `escalate_below` is held against. It is None if the model wasn't asked."""

    choice: Choice | None = None
    certainty: float | None = None
    rivals: Mapping[Label, float] = field(default_factory=dict, compare=False)  # as `Cutoffs.keep` takes them
    calls: tuple[Call, ...] = ()
    seconds: float = field(default=0.0, compare=False)  # that the planning took


@dataclass(frozen=True)
class Move(_Planned):
    """A decided turn's whole reply: one or more calls of tools, or an answer in text."""

    tool_calls: Sequence[ToolCall] = ()
    text: str = ""
    call_id: str = ""  # the first call's, from which the others' are made

    @property
    def message(self) -> Message:
        return Message("assistant", self.text, self.tool_calls)


@dataclass(frozen=True)
class Delegate(_Planned):
    """A passed turn: the chat model gets the request as it came. `purpose` says why, in the ledger."""

    purpose: str
    cause: Cause | None = None  # of a fallback


Plan = Move | Delegate
Policy = Callable[[Turn], Awaitable[Plan]]
