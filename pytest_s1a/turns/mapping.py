"""From a turn of somebody's own agent to questions, and from the answers to its next move."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_s1a.core import runtime
from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.questions import MAX_OPTIONS, Question
from pytest_s1a.core.text import printable, shown, suggest
from pytest_s1a.core.values import as_json
from pytest_s1a.models.client import ModelClient
from pytest_s1a.turns.arguments import LEFT_OUT, Argument, arguments_of, takes_any_argument, with_fixed
from pytest_s1a.turns.turn import Choice, Delegate, Message, Move, Tool, Turn

# Takes the default state and options. Returns the two to use, or None to give the turn to the chat model.
UserMapping = Callable[[dict[str, Any], dict[str, Any]], Any]

ANSWER = "answer now"  # no provider allows a space in a tool's name
_ANSWER_DESCRIPTION = "Call no more tools, and reply to the user."
_NEXT = "next"
_WHAT_NEXT = "An agent follows these instructions, and this is its conversation so far. What should it do next?"
_OPTION_FIELDS = {"description": str, "tool": str, "arguments": Mapping, "text": str}


@dataclass(frozen=True)
class _Option:
    """A call of `tool` with some of its arguments given, or without one, the answer."""

    description: str | None
    tool: Tool | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    text: str | None = None

    def open_arguments(self) -> list[Argument]:
        return [one for one in arguments_of(self.tool) if one.name not in self.arguments] if self.tool else []

    def needs_chat(self) -> bool:
        if self.tool is None:
            return self.text is None
        unnamed = takes_any_argument(self.tool) and not self.arguments
        return unnamed or any(argument.values is None for argument in self.open_arguments())


@dataclass(frozen=True)
class Mapper:
    """The policy for any agent. It keeps nothing between turns, so conversations can share it."""

    client: ModelClient
    mapping: UserMapping | None = None
    rule: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if self.mapping is not None and not callable(self.mapping):
            raise HarnessError(f"mapping= takes a function of the state and the options, not {shown(self.mapping)}.")

    def check_chat(self) -> None:
        """By default only the chat model can end a conversation, so without one no decision is worth paying for."""
        if self.mapping is None and not self.client.is_rule:
            self.client.chat_model("answer")

    async def __call__(self, turn: Turn) -> Move | Delegate:
        if not turn.tools:  # such as a summary of the transcript
            return Delegate("text")
        if self.client.is_rule:
            return await self._follow_rule(turn)
        self.check_chat()
        state, offered = state_of(turn), options_of(turn)
        if self.mapping is not None:
            mapped = await runtime.call(self.mapping, state, offered)
            if mapped is None:
                return Delegate("mapping")
            state, offered = _checked(mapped)
        if len(offered) > MAX_OPTIONS:
            raise HarnessError(
                f"this turn has {len(offered)} options, and a question may have {MAX_OPTIONS}. Offer fewer in mapping=."
            )
        tools = {tool.name: tool for tool in turn.tools}
        return await self._decide(state, {key: _read_option(key, value, tools) for key, value in offered.items()})

    async def _decide(self, state: Any, options: Mapping[str, _Option]) -> Move | Delegate:
        if all(option.needs_chat() for option in options.values()):
            self.client.chat_model("value" if all(option.tool for option in options.values()) else "answer")
        menu = {key: option.description for key, option in options.items()}
        answer = (await self.client.ask(state, {_NEXT: Question("choice", _WHAT_NEXT, menu)})).answers[_NEXT]
        choice = Choice(menu, str(answer.key), answer.probabilities)
        if self.client.escalates(answer):
            return Delegate("escalation", choice=choice)
        option = options[choice.key]
        if option.tool is None:
            if option.text is None:
                return Delegate("answer", text_only=True, choice=choice)
            return Move(text=option.text, choice=choice)

        if option.needs_chat():
            self.client.chat_model("value")
        fixed = await self._fill(state, option.tool, option)
        if fixed is None:
            return Delegate("escalation", choice=choice)
        if option.needs_chat():
            return Delegate("value", with_fixed(option.tool, fixed), fixed, choice=choice)
        return Move(option.tool.name, given(fixed), choice=choice)

    async def _fill(self, state: Any, tool: Tool, option: _Option) -> dict[str, Any] | None:
        """The arguments that aren't free text, from one more request. None if the model is unsure of one."""
        choices = {argument.name: argument for argument in option.open_arguments() if argument.values}
        questions = {
            name: _question(tool, option.arguments, argument)
            for name, argument in choices.items()
            if len(argument.values or ()) > 1
        }
        answers = (await self.client.ask(state, questions)).answers if questions else {}
        if any(map(self.client.escalates, answers.values())):
            return None
        fixed = dict(option.arguments)
        for name, argument in choices.items():
            values = argument.values or {}
            fixed[name] = values[str(answers[name].key)] if name in answers else next(iter(values.values()))
        return fixed

    async def _follow_rule(self, turn: Turn) -> Move:
        """The rule writes its own text. It goes through the team like any model, which enters it in the ledger."""
        options, rule = options_of(turn), self.rule
        move = Move()

        async def pick() -> dict[str, str]:
            nonlocal move
            assert rule is not None
            move = _read_rule(await runtime.call(rule, state_of(turn)), turn.tools)
            return {_NEXT: move.tool or ANSWER}

        reply = await self.client.ask({}, {_NEXT: Question("choice", None, options)}, rule=pick if rule else None)
        choice = Choice(options, move.tool or ANSWER, reply.answers[_NEXT].probabilities)
        return Move(move.tool, move.arguments, move.text, choice)


def state_of(turn: Turn) -> dict[str, Any]:
    instructions = "\n\n".join(message.text for message in turn.messages if message.role == "system")
    return {"instructions": instructions, "conversation": conversation(turn.messages)}


def conversation(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Without the ids of calls, which differ from run to run and tell a model nothing."""
    entries: list[dict[str, Any]] = []
    for message in messages:
        if message.role != "system" and (message.text or not message.moves):
            entries.append({"role": message.role, "text": message.text})
        entries += [{"role": message.role, "tool": m.tool, "arguments": dict(m.arguments)} for m in message.moves]
    return entries


def options_of(turn: Turn) -> dict[str, Any]:
    return {**{tool.name: tool.description or None for tool in turn.tools}, ANSWER: _ANSWER_DESCRIPTION}


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not LEFT_OUT}


def _question(tool: Tool, known: Mapping[str, Any], argument: Argument) -> Question:
    parts = [
        f"The agent now calls the tool {tool.name}.",
        tool.description,
        f"It passes {json.dumps(dict(known), ensure_ascii=False)}." if known else "",
        f'What should its argument "{argument.name}" be?',
        argument.description,
    ]
    return Question("choice", " ".join(filter(None, parts)), dict.fromkeys(argument.values or ()))


def _checked(mapped: Any) -> tuple[Any, dict[str, Any]]:
    options = mapped[1] if isinstance(mapped, tuple | list) and len(mapped) == 2 else None
    if not options or not isinstance(options, Mapping) or not all(isinstance(key, str) and key for key in options):
        raise HarnessError(
            "the mapping must return a state and a dict of at least one option, or None to give the turn to the "
            f"chat model, not {shown(mapped)}."
        )
    return as_json(mapped[0], "the mapping's state"), as_json(dict(options), "one of the mapping's options")


def _read_option(key: str, offered: Any, tools: Mapping[str, Tool]) -> _Option:
    name = f'the mapping\'s option "{printable(key, 60)}"'
    if isinstance(offered, str | None):
        if key == ANSWER:
            return _Option(offered)
        offered = {"tool": key, **({"description": offered} if offered else {})}
    if (
        not isinstance(offered, Mapping)
        or not all(isinstance(value, _OPTION_FIELDS.get(part, ())) for part, value in offered.items())
        or ("text" in offered) == ("tool" in offered)
        or ("text" in offered and "arguments" in offered)
    ):
        raise HarnessError(
            f'{name} must be a description, or a dict of a "description" and either a "tool" with its "arguments" '
            f'or the "text" of an answer, not {shown(offered)}.'
        )
    if "text" in offered:
        return _Option(offered.get("description"), text=offered["text"])
    if offered["tool"] not in tools:
        raise HarnessError(f"{name} names no tool of the agent. {suggest(offered['tool'], [*tools, ANSWER])}")
    return _Option(offered.get("description"), tools[offered["tool"]], offered.get("arguments", {}))


def _read_rule(result: Any, tools: Sequence[Tool]) -> Move:
    names = [tool.name for tool in tools]
    match result:
        case str():
            return Move(text=result)
        case (str(name), Mapping() as arguments) if name in names:
            return Move(name, as_json(dict(arguments), "one of the rule's arguments"))
    raise HarnessError(
        f"the rule must return the answer's text, or a tool's name and a dict of its arguments, not {shown(result)}. "
        f"The tools: {printable(', '.join(names), 200)}."
    )
