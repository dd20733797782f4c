"""From a turn of somebody's own agent to questions, and from the answers to its next move."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import HarnessError, ModelError
from pytest_s1a.core.fallbacks import FALLBACK
from pytest_s1a.core.questions import MAX_OPTIONS, Answer, Question
from pytest_s1a.core.text import printable, shown, suggest
from pytest_s1a.core.values import as_json
from pytest_s1a.decide.arguments import LEFT_OUT, arguments_of, takes_any_argument, with_fixed
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.fields import NONE_OF_THESE, Field, answer_fields, compose, flatten, tool_fields
from pytest_s1a.decide.messages import parse_arguments
from pytest_s1a.decide.requests import takes_a_label
from pytest_s1a.decide.sites import ConfiguredSites
from pytest_s1a.decide.turn import ANSWER, Choice, Delegate, Message, Move, Plan, SiteSettings, Tool, Turn, options_of
from pytest_s1a.models.fallback import FellBack
from pytest_s1a.recording import runtime

if TYPE_CHECKING:
    from pytest_s1a.models.client import ModelClient
    from pytest_s1a.models.local.heads import SiteHeads

# Takes the default state and options. Returns the two to use, or None to give the turn to the chat model.
UserMapping = Callable[[dict[str, Any], dict[str, Any]], Any]

_TABLE_PROMPT = re.compile(r"Give the .+ of the text\.")  # the audit writes it, and it names no label
_NEXT = "next"
WHAT_NEXT = "An agent follows these instructions, and this is its conversation so far. What should it do next?"
_LABEL = "label"
WHICH_LABEL = "An assistant follows these instructions, and this is its conversation so far. What does it answer?"
_OPTION_FIELDS = {"description": str, "tool": str, "arguments": Mapping, "text": str}


@dataclass(frozen=True)
class _Option:
    """A call of `tool` with some of its arguments given, or without one, the answer."""

    description: str | None
    tool: Tool | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    text: str | None = None


@dataclass(frozen=True)
class Mapper:
    """The policy for any agent. It keeps nothing between turns, so conversations can share it.

    `structured` also decides forced tools, JSON schemas and nested objects. That changes what is sent, and cassettes
    match on bytes, so it is off unless asked for, here or through `sites` or the setting `copy_arguments`.
    `sites` gives a request's settings, or None to leave it to the chat model; by default they are the model's own.
    Without `needs_chat`, a turn is planned even if there is no chat model to answer it.
    """

    client: ModelClient
    mapping: UserMapping | None = None
    rule: Callable[..., Any] | None = None
    structured: bool = False
    sites: Callable[[Mapping[str, Any]], SiteSettings | None] | None = None
    needs_chat: bool = True

    def __post_init__(self) -> None:
        if self.sites is None and self.client.settings.sites:
            object.__setattr__(self, "sites", ConfiguredSites(self.client))
        if self.mapping is not None and not callable(self.mapping):
            raise HarnessError(f"mapping= takes a function of the state and the options, not {shown(self.mapping)}.")

    @property
    def is_structured(self) -> bool:
        return self.structured or self.client.settings.copy_arguments or self.sites is not None

    def check_chat(self) -> None:
        """By default only the chat model can end a conversation, so without one no decision is worth paying for."""
        if self.mapping is None and not self.client.is_rule:
            self.require_chat("answer")

    def require_chat(self, purpose: str) -> None:
        if self.needs_chat:
            self.client.chat_model(purpose)

    async def __call__(self, turn: Turn) -> Plan:
        site = self.sites(turn.request) if self.sites else SiteSettings(self.client.settings.escalate_below or 0)
        if site is None or site.escalate_below is None:
            return Delegate("site")
        state, offered = state_of(turn), options_of(turn)
        if not turn.tools and turn.schema is None:
            if self.client.is_rule or not takes_a_label(turn, site.labels):  # such as a summary of the transcript
                return Delegate("text")
            plan = await _Planner(self, turn, state, site.escalate_below, site.heads).label(site.labels)
            if isinstance(plan, Delegate) and _TABLE_PROMPT.fullmatch(state["instructions"]):
                labels = json.dumps(list(site.labels), ensure_ascii=False)
                return replace(plan, hint=f" Answer with one of these alone: {labels}")
            return plan
        if len(offered) > MAX_OPTIONS and (self.mapping is None or self.client.is_rule):
            return Delegate("text")
        if self.client.is_rule:
            return await self._follow_rule(turn)
        if not _is_constrained(turn):
            self.check_chat()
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
        options = {key: _read_option(key, value, tools) for key, value in offered.items() if _allows(turn, key, value)}
        if not options:
            return Delegate("mapping")
        return await _Planner(self, turn, state, site.escalate_below, site.heads).move(options)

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
        return replace(move, choice=choice, certainty=reply.answers[_NEXT].top, calls=reply.calls)


@dataclass
class _Planner:
    """The questions of one turn, in at most two requests, and the plan that rests on their answers."""

    mapper: Mapper
    turn: Turn
    state: Any
    escalate_below: float
    heads: SiteHeads | None
    lacks_head: bool = False
    calls: tuple[Call, ...] = ()
    certainty: float = 1.0
    weakest: Choice | None = None  # the answer that gave `certainty`

    async def label(self, labels: Sequence[str] | Mapping[str, str | None]) -> Plan:
        menu = dict(labels) if isinstance(labels, Mapping) else dict.fromkeys(labels)
        try:
            choice = await self._choose(_LABEL, WHICH_LABEL, menu)
        except FellBack as failure:  # here and not in the router, since the chat model may need the labels
            return Delegate(FALLBACK, cause=failure.cause)
        return self._finish(Move(text=choice.key, choice=choice))

    async def move(self, options: Mapping[str, _Option]) -> Plan:
        turn, menu = self.turn, {key: option.description for key, option in options.items()}
        if _is_constrained(turn) and len(options) == 1 and options.keys() == options_of(turn).keys():
            ((key, option),) = options.items()
            if not option.arguments:
                return await self._forced(option, Choice(menu, key, {key: 1.0}))
        if all(map(self._needs_chat, options.values())):
            if turn.must_call and self.mapper.mapping is None:
                return Delegate("text")
            self.mapper.require_chat("value" if all(option.tool for option in options.values()) else "answer")
        choice = await self._choose(_NEXT, WHAT_NEXT, menu)
        plan = Delegate("escalation") if self._is_unsure else await self._complete(options[choice.key])
        return self._finish(replace(plan, choice=choice))

    async def _forced(self, option: _Option, only: Choice) -> Plan:
        """There is no move to choose, so what can't be filled goes to the chat model as it came."""
        if self._needs_chat(option):
            return Delegate("text")
        plan = await self._complete(option)
        if isinstance(plan, Delegate):
            return self._finish(Delegate(plan.purpose))
        return self._finish(replace(plan, choice=self.weakest or only))

    async def _complete(self, option: _Option) -> Plan:
        tool = option.tool
        if option.text is not None:
            return Move(text=option.text)
        fields = self._fields(option)
        if tool is None:
            if fields is None or (answer := compose(fields, await self._pick(option, fields))) is None:
                return Delegate("answer", text_only=True)
            return Move(text=json.dumps(answer, ensure_ascii=False))

        if fields is None:
            self.mapper.require_chat("value")
        asked = _choices(option) if fields is None else fields
        picked = await self._pick(option, asked)
        if fields is not None and (arguments := compose(fields, picked)) is not None:
            return Move(tool.name, {**option.arguments, **arguments})
        # The chat model is called anyway, so it writes every value that its schema doesn't list.
        fixed = {**option.arguments, **{one.name: one.values[picked[one.name]] for one in asked if one.is_listed}}
        return Delegate("value", with_fixed(tool, fixed), fixed)

    def _needs_chat(self, option: _Option) -> bool:
        return option.text is None and self._fields(option) is None

    def _fields(self, option: _Option) -> list[Field] | None:
        """What is left to fill, or None if the chat model has to write some of it."""
        tool = option.tool
        if tool is None:
            return None if self.turn.schema is None else answer_fields(self.turn.schema, self._candidates)
        if takes_any_argument(tool) and option.arguments:
            return []
        if self.mapper.is_structured:
            return tool_fields(tool, self._candidates, option.arguments)
        is_free = any(one.values is None and one.name not in option.arguments for one in arguments_of(tool))
        return None if is_free or takes_any_argument(tool) else _choices(option)

    @cached_property
    def _candidates(self) -> Candidates | None:
        return Candidates(self.turn.messages) if self.mapper.client.settings.copy_arguments else None

    async def _pick(self, option: _Option, fields: Sequence[Field]) -> dict[str, str]:
        """A key for every field, from one request. The fields of an object that is left out are asked in vain."""
        every = flatten(fields)
        questions = {one.name: _question(self.turn, option, one) for one in every if len(one.values) > 1}
        answers = await self._ask(questions) if questions else {}
        picked = {one.name: next(iter(one.values)) for one in every}
        picked |= {name: str(answer.key) for name, answer in answers.items()}
        for one in flatten(fields, picked):
            if one.name in answers:
                self._rest_on(questions[one.name], answers[one.name])
        return picked

    async def _choose(self, name: str, instructions: str, menu: Mapping[str, str | None]) -> Choice:
        question = Question("choice", instructions, menu)
        return self._rest_on(question, (await self._ask({name: question}))[name])

    async def _ask(self, questions: Mapping[str, Question]) -> Mapping[str, Answer]:
        if (heads := self.heads) is not None:
            # The site's threshold says nothing of a question that is new since its heads were fitted.
            listed = {name: one for name, one in questions.items() if NONE_OF_THESE not in one.options}
            self.lacks_head |= any(heads.get(name, one) is None for name, one in listed.items())
        try:
            reply = await self.mapper.client.ask(self.state, questions, heads=heads)
        except ModelError as error:
            error.calls = self.calls + error.calls
            raise
        self.calls += reply.calls
        return reply.answers

    def _rest_on(self, question: Question, answer: Answer) -> Choice:
        choice = Choice(question.options, str(answer.key), answer.probabilities)
        if self.weakest is None or answer.top < self.certainty:
            self.certainty, self.weakest = answer.top, choice
        return choice

    @property
    def _is_unsure(self) -> bool:
        return self.lacks_head or self.certainty < self.escalate_below

    def _finish(self, plan: Plan) -> Plan:
        if self._is_unsure:
            plan = Delegate("escalation", choice=plan.choice or self.weakest)
        return replace(plan, certainty=self.certainty, calls=self.calls)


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


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not LEFT_OUT}


def _is_constrained(turn: Turn) -> bool:
    """Whether the request rules out an answer in prose."""
    return turn.must_call or turn.schema is not None


def _allows(turn: Turn, key: str, offered: Any) -> bool:
    """One mapping serves all of an agent's turns, so it may offer what this request rules out."""
    if not _is_constrained(turn):
        return True
    if isinstance(offered, Mapping) and "text" in offered:
        return not turn.must_call and bool(parse_arguments(offered["text"]))
    tool = offered.get("tool") if isinstance(offered, Mapping) else key
    return not isinstance(tool, str) or tool in options_of(turn)


def _choices(option: _Option) -> list[Field]:
    """The open arguments that are enums or booleans themselves."""
    arguments = arguments_of(option.tool) if option.tool else []
    return [
        Field((one.name,), one.description, one.values)
        for one in arguments
        if one.values and one.name not in option.arguments
    ]


def _question(turn: Turn, option: _Option, asked: Field) -> Question:
    if option.tool is None:
        about = (turn.schema or {}).get("description")
        parts = ["The agent now gives its answer.", about, f'What should its field "{asked.name}" be?']
    else:
        parts = [
            f"The agent now calls the tool {option.tool.name}.",
            option.tool.description,
            f"It passes {json.dumps(dict(option.arguments), ensure_ascii=False)}." if option.arguments else "",
            f'What should its argument "{asked.name}" be?',
        ]
    instructions = " ".join(part for part in (*parts, asked.description) if part and isinstance(part, str))
    return Question("choice", instructions, {key: asked.notes.get(key) for key in asked.values})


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
