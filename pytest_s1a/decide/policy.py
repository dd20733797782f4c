"""The one policy for any agent's turns: in an audit, in a benchmark and in production."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_s1a.core.cutoffs import Cutoffs, Label
from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.questions import Answer, Question
from pytest_s1a.decide.fields import compose, flatten
from pytest_s1a.decide.mapping import UserMapping, apply_mapping, check_mapping
from pytest_s1a.decide.menu import NEXT, Menu, question_for
from pytest_s1a.decide.prompts import MAX_CHARACTERS
from pytest_s1a.decide.shapes.shape import Shape
from pytest_s1a.decide.sites import ConfiguredSites
from pytest_s1a.decide.turn import Choice, Delegate, Move, Plan, SiteSettings, Turn
from pytest_s1a.decide.varying import varying_text
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.wires.message import Message

_RIVALS = 5  # of each question; an audit holds them for every call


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
        if sum(len(message.text) for message in turn.messages) > MAX_CHARACTERS:
            return Delegate("too_long")
        if (site := self.sites(turn)) is None or site.escalate_below is None:
            return Delegate("site")
        state = state_of(turn)
        options = None
        if self._mapping is not None and (turn.tools or turn.schema is not None):
            state, options = await apply_mapping(self._mapping, turn, state)
            if not options:
                return Delegate("mapping")
        menu = Menu(turn, site, copy=self._copy, options=options)
        if not menu.is_worth_asking:
            return Delegate("text")
        # A learnt model reads what it read in the audit, whatever a mapping makes of the state.
        read = varying_text(turn, site.slots) if site.heads and site.slots else state
        questioning = _Questioning(self._client, site, read)
        try:
            return await questioning.plan(menu)
        except Abstention as abstention:
            return Delegate(abstention.reason, calls=questioning.calls)


@dataclass
class _Questioning:
    """The questions of one turn, in at most two requests, and the plan that rests on their answers."""

    client: ModelClient
    site: SiteSettings
    state: Any
    calls: tuple[Call, ...] = ()
    certainty: float = 1.0
    weakest: Choice | None = None  # the answer that gave `certainty`
    rivals: dict[Label, float] = field(default_factory=dict)

    async def plan(self, menu: Menu) -> Plan:
        choice = None
        if menu.question is not None:
            choice = self._rest_on(NEXT, menu.question, (await self._ask({NEXT: menu.question}))[NEXT])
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
        elif move is None or not menu.allows(move.message):
            plan = Delegate("value" if option.tool else "answer")
        else:
            plan = move
        choice = choice or self.weakest or Choice({key: option.description}, key, {key: 1.0})
        return replace(plan, choice=choice, certainty=self.certainty, rivals=self.rivals, calls=self.calls)

    async def _fill(self, shape: Shape) -> Move | None:
        """Pick every field in one request. Those of an object that is left out are asked in vain."""
        every = flatten(shape.fields)
        questions = {one.name: question_for(shape, one) for one in every if len(one.values) > 1}
        if self.site.heads and not self.site.heads.text.knows(questions):  # such as those for copied values
            return None
        answers = await self._ask(questions) if questions else {}
        picked = {one.name: next(iter(one.values)) for one in every}
        picked |= {name: str(answer.key) for name, answer in answers.items()}
        for one in flatten(shape.fields, picked):
            if one.name in answers:
                self._rest_on(one.name, questions[one.name], answers[one.name])
        values = compose(shape.fields, picked, self.certainty)
        return None if values is None else shape.render(values)

    async def _ask(self, questions: Mapping[str, Question]) -> Mapping[str, Answer]:
        try:
            reply = await self.client.ask(self.state, questions, heads=self.site.heads)
        except ModelError as error:
            error.calls = self.calls + error.calls
            raise
        self.calls += reply.calls
        if reply.abstained:
            raise Abstention(reply.abstained)
        # A benchmark reports what a small model cut. A site's threshold says nothing of such a text.
        if self.site.slots is not None and any(part.startswith("state") for part in reply.calls[-1].cut):
            raise Abstention("too_long")
        return reply.answers

    def _rest_on(self, name: str, question: Question, answer: Answer) -> Choice:
        choice = Choice(question.options, str(answer.key), answer.probabilities)
        if self.weakest is None or answer.top < self.certainty:
            self.certainty = answer.top
            self.weakest = choice
        others = (option for option in answer.probabilities if option != choice.key)
        likeliest = heapq.nlargest(_RIVALS, others, key=answer.probabilities.__getitem__)
        self.rivals |= {(name, option): answer.probabilities[option] for option in likeliest}
        return choice

    @property
    def _is_unsure(self) -> bool:
        return not Cutoffs(self.site.escalate_below or 0.0, self.site.escalate_from).keep(self.certainty, self.rivals)


def state_of(turn: Turn) -> dict[str, Any]:
    """Return what the decision model sees of a turn."""
    instructions = "\n\n".join(message.text for message in turn.messages if message.role == "system")
    return {"instructions": instructions, "conversation": conversation(turn.messages)}


def conversation(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """List what was said and called, without the ids of calls, which differ from run to run and tell nothing."""
    entries: list[dict[str, Any]] = []
    for message in messages:
        if message.role != "system" and (message.text or not message.calls):
            entries.append({"role": message.role, "text": message.text})
        for call in message.calls:
            entries.append({"role": message.role, "tool": call.name, "arguments": dict(call.arguments or {})})
    return entries
