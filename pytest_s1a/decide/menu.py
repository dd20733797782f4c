"""The replies that a decision model can give to one turn, and what another model's reply is among them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from pytest_s1a.core.questions import MAX_OPTIONS, Question
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.fields import Field, compose, flatten, keys_for
from pytest_s1a.decide.prompts import SCHEMA, TOOL_CHOICE
from pytest_s1a.decide.requests import is_within_limit
from pytest_s1a.decide.shapes import answer_shape, tool_call
from pytest_s1a.decide.shapes.frame import ANSWER_FIELD
from pytest_s1a.decide.shapes.shape import Shape
from pytest_s1a.decide.toolset import read_tools
from pytest_s1a.decide.turn import ANSWER, SiteSettings, Tool, Turn
from pytest_s1a.wires.message import Message, ToolCall

NEXT = "next"
_WHAT_NEXT = "An agent follows these instructions, and this is its conversation so far. What should it do next?"


@dataclass(frozen=True)
class Option:
    """A call of `tool` with some of its arguments given, a fixed `text`, or with neither, the answer."""

    description: str | None
    tool: Tool | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    text: str | None = None


class Example(NamedTuple):
    """A question about a turn, and the option that some reply amounts to."""

    name: str
    question: Question
    key: str


class Menu:
    """A turn's options, by default its tools and the answer. With `copy`, values from the conversation are offered."""

    def __init__(self, turn: Turn, site: SiteSettings, *, copy: bool, options: Mapping[str, Option] | None = None):
        self._sent = turn
        self.turn = turn = _as_logged(turn, site.form.unlogged)
        tools = {tool.name: tool for tool in turn.tools}
        self.options = options or {key: Option(text, tools.get(key)) for key, text in turn.options.items()}
        self._site = site
        self._candidates = Candidates(turn.messages) if copy else None
        self._shapes: dict[str, Shape | None] = {}

    @cached_property
    def question(self) -> Question | None:
        """Which option to take. None if the request leaves no choice."""
        only, *others = self.options.values()
        if not others and self.options.keys() == self.turn.options.keys() and not only.arguments:
            return None
        return Question("choice", _WHAT_NEXT, {key: option.description for key, option in self.options.items()})

    @property
    def is_worth_asking(self) -> bool:
        """Whether any option could be decided whole."""
        if len(self.options) > MAX_OPTIONS:
            return False
        return any(option.text is not None or self.shape(key) for key, option in self.options.items())

    def shape(self, key: str) -> Shape | None:
        """Return an option's shape, or None if the chat model has to write some of it."""
        if key not in self._shapes:
            option = self.options[key]
            self._shapes[key] = (
                tool_call.detect(option.tool, option.arguments, self._candidates, self._site.form)
                if option.tool
                else answer_shape(self.turn, self._site, self._candidates)
            )
        return self._shapes[key]

    def can_give(self, reply: Message) -> bool:
        """Tell whether some picks would give this reply. Text beside a tool call doesn't count."""
        if self.turn.obstacle or len(self.options) > MAX_OPTIONS or (found := self._read(reply)) is None:
            return False
        shape, values = found
        keys = keys_for(shape.fields, values)
        if (given := compose(shape.fields, keys)) is None:
            return False
        return shape.compared(given) == shape.compared(values) and self.allows(shape.render(given).message)

    def copies(self, reply: Message) -> bool:
        """Tell whether a reply's shape has a field that may take a value from the conversation."""
        shape = self.shape(option_of(reply))
        return shape is not None and any(one.is_open for one in flatten(shape.fields))

    def allows(self, reply: Message) -> bool:
        """Tell whether the chat model could have given a reply, under all of the request as it was sent."""
        sent = self._sent
        if not is_within_limit(sent, reply) or (sent.must_call and not reply.calls):
            return False
        if len(reply.calls) > 1 and not sent.allows_parallel:
            return False
        if reply.calls or sent.schema is self.turn.schema:
            return all(call.name in sent.options for call in reply.calls)
        form = self._site.form
        values = {name.removeprefix(f"{ANSWER_FIELD}."): listed for name, listed in form.values.items()}
        return Menu(sent, SiteSettings(0.0, form=AnswerForm(values=values, fill=form.fill)), copy=False).can_give(reply)

    def may_look_up(self, call: ToolCall) -> bool:
        """Tell whether a learnt model may make a call with copied arguments."""
        tools = (option.tool for option in self.options.values() if option.tool and not option.arguments)
        tool = next((tool for tool in tools if tool.name == call.name), None)
        return tool is not None and tool.name in self._site.form.read_only and tool_call.is_valid(call.arguments, tool)

    def compared(self, reply: Message) -> str:
        """Return a text that two replies share if they are the same answer. Any prose is the same as any other."""
        if (found := self._read(reply)) is not None:
            return found[0].compared(found[1])
        return tool_call.compared(reply.calls) if reply.calls else ANSWER

    def examples(self, reply: Message) -> list[Example]:
        """List the questions that a model which gives this reply is asked, but for those of copied values."""
        key = option_of(reply)
        examples = [Example(NEXT, self.question, key)] if self.question and key in self.options else []
        if (found := self._read(reply)) is not None:
            shape, values = found
            keys = keys_for(shape.fields, values)
            asked = (one for one in flatten(shape.fields, keys) if len(one.values) > 1 and not one.is_open)
            examples += [
                Example(one.name, question_for(shape, one), keys[one.name]) for one in asked if one.name in keys
            ]
        return examples

    def _read(self, reply: Message) -> tuple[Shape, Mapping[str, Any]] | None:
        shape = self.shape(key) if (key := option_of(reply)) in self.options else None
        values = shape.read(reply) if shape else None
        return None if shape is None or values is None else (shape, values)


def _as_logged(turn: Turn, unlogged: Sequence[str]) -> Turn:
    """Return a turn without the parts that its site's log didn't show, so that it is asked as it was audited."""
    if TOOL_CHOICE in unlogged:
        turn = replace(turn, tools=read_tools(turn.request).tools, must_call=False)
    return replace(turn, schema=None) if SCHEMA in unlogged else turn


def question_for(shape: Shape, asked: Field) -> Question:
    return Question("choice", shape.instructions(asked), {key: asked.notes.get(key) for key in asked.values})


def option_of(reply: Message) -> str:
    """Return the key of the default option that a reply takes."""
    return reply.calls[0].name if reply.calls else ANSWER
