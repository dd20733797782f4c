"""The one policy for any agent's turns: in an audit, in a benchmark and in production."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.questions import Answer, Question
from pytest_s1a.decide.fields import NONE_OF_THESE, compose, flatten
from pytest_s1a.decide.mapping import UserMapping, apply_mapping, check_mapping
from pytest_s1a.decide.menu import NEXT, Menu, question_for
from pytest_s1a.decide.requests import is_within_limit
from pytest_s1a.decide.shapes.shape import Shape
from pytest_s1a.decide.sites import ConfiguredSites
from pytest_s1a.decide.templates import Slots
from pytest_s1a.decide.turn import Choice, Delegate, Move, Plan, SiteSettings, Turn
from pytest_s1a.models.client import ModelClient
from pytest_s1a.wires.message import Message


class AgentPolicy:
    """It keeps nothing between turns, so conversations can share it.

    `sites` gives a turn's settings, or None to pass it. That and `copy`, which is the setting copy_arguments, are by
    default the model's own.
    """

    def __init__(
        self,
        client: ModelClient,
        mapping: UserMapping | None = None,
        sites: Callable[[Turn], SiteSettings | None] | None = None,
        copy: bool | None = None,
    ) -> None:
        check_mapping(mapping)
        self.sites = sites or ConfiguredSites(client.settings, client.heads)
        self._client = client
        self._mapping = mapping
        self._copy = client.settings.copy_arguments if copy is None else copy

    def menu(self, turn: Turn) -> Menu | None:
        """Return what could be decided on a turn, without the mapping."""
        site = self.sites(turn)
        return Menu(turn, site, copy=self._copy) if site else None

    async def __call__(self, turn: Turn) -> Plan:
        if turn.obstacle:
            return Delegate("text")
        if (site := self.sites(turn)) is None or site.escalate_below is None:
            return Delegate("site")
        state = varying_state(turn, site.slots) if site.heads and site.slots else state_of(turn)
        options = None
        if self._mapping is not None and (turn.tools or turn.schema is not None):
            state, options = await apply_mapping(self._mapping, turn, state)
            if not options:
                return Delegate("mapping")
        menu = Menu(turn, site, copy=self._copy, options=options)
        if not menu.is_worth_asking:
            return Delegate("text")
        return await _Questioning(self._client, site, state).plan(menu)


@dataclass
class _Questioning:
    """The questions of one turn, in at most two requests, and the plan that rests on their answers."""

    client: ModelClient
    site: SiteSettings
    state: Any
    lacks_head: bool = False
    calls: tuple[Call, ...] = ()
    certainty: float = 1.0
    weakest: Choice | None = None  # the answer that gave `certainty`

    async def plan(self, menu: Menu) -> Plan:
        choice = None
        if menu.question is not None:
            choice = self._rest_on(menu.question, (await self._ask({NEXT: menu.question}))[NEXT])
        key = choice.key if choice else next(iter(menu.options))
        option = menu.options[key]
        move = None
        if option.text is not None:
            move = Move(text=option.text)
        elif not self._is_unsure and (shape := menu.shape(key)) is not None:
            move = await self._fill(shape)
        plan: Plan
        if self._is_unsure:
            plan = Delegate("escalation")
        elif move is None or not is_within_limit(menu.turn, move.message):
            plan = Delegate("value" if option.tool else "answer")
        else:
            plan = move
        choice = choice or self.weakest or Choice({key: option.description}, key, {key: 1.0})
        return replace(plan, choice=choice, certainty=self.certainty, calls=self.calls)

    async def _fill(self, shape: Shape) -> Move | None:
        """Pick every field in one request. Those of an object that is left out are asked in vain."""
        every = flatten(shape.fields)
        questions = {one.name: question_for(shape, one) for one in every if len(one.values) > 1}
        answers = await self._ask(questions) if questions else {}
        picked = {one.name: next(iter(one.values)) for one in every}
        picked |= {name: str(answer.key) for name, answer in answers.items()}
        for one in flatten(shape.fields, picked):
            if one.name in answers:
                self._rest_on(questions[one.name], answers[one.name])
        values = compose(shape.fields, picked, self.certainty)
        return None if values is None else shape.render(values)

    async def _ask(self, questions: Mapping[str, Question]) -> Mapping[str, Answer]:
        if (heads := self.site.heads) is not None:
            # The site's threshold says nothing of a question that is new since its heads were fitted.
            listed = {name: one for name, one in questions.items() if NONE_OF_THESE not in one.options}
            self.lacks_head |= any(heads.get(name, one) is None for name, one in listed.items())
        try:
            reply = await self.client.ask(self.state, questions, heads=heads)
        except ModelError as error:
            error.calls = self.calls + error.calls
            raise
        self.calls += reply.calls
        return reply.answers

    def _rest_on(self, question: Question, answer: Answer) -> Choice:
        choice = Choice(question.options, str(answer.key), answer.probabilities)
        if self.weakest is None or answer.top < self.certainty:
            self.certainty = answer.top
            self.weakest = choice
        return choice

    @property
    def _is_unsure(self) -> bool:
        return self.lacks_head or self.certainty < (self.site.escalate_below or 0.0)


def state_of(turn: Turn) -> dict[str, Any]:
    """Return what the decision model sees of a turn."""
    instructions = "\n\n".join(message.text for message in turn.messages if message.role == "system")
    return {"instructions": instructions, "conversation": conversation(turn.messages)}


def varying_state(turn: Turn, slots: Slots) -> dict[str, Any]:
    """Return what a learnt model sees of a turn: that which differs from call to call at its site."""
    history = {"conversation": conversation(turn.messages)} if slots.has_history else {}
    return {"texts": "\n".join(slots.texts or slots.names), **history}


def conversation(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """List what was said and called, without the ids of calls, which differ from run to run and tell nothing."""
    entries: list[dict[str, Any]] = []
    for message in messages:
        if message.role != "system" and (message.text or not message.calls):
            entries.append({"role": message.role, "text": message.text})
        for call in message.calls:
            entries.append({"role": message.role, "tool": call.name, "arguments": dict(call.arguments or {})})
    return entries
