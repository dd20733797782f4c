"""The one policy for any agent's turns: in an audit, in a benchmark and in production."""

from __future__ import annotations

import heapq
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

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
from pytest_s1a.decide.turn import ANSWER, Choice, Delegate, Move, Plan, SiteSettings, Turn
from pytest_s1a.decide.varying import varying_text
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.wires.message import Message

if TYPE_CHECKING:
    from pytest_s1a.models.learnt.lookups.model import LookupModel

_RIVALS = 5  # of each question; an audit holds them for every call
_DECIMALS = 6  # as a local model's probabilities
_NO_LOOKUP = "Any other reply, which the chat model writes."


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
        if turn.characters > MAX_CHARACTERS:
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
        heads = site.heads
        plan: Plan = Delegate("text")
        if heads and heads.lookups:
            looking = _Questioning(self._client, site)
            plan = await looking.unless_abstaining(looking.look_up(menu, heads.lookups))
            # Whether it is sure enough mustn't count here: an audit tries its thresholds on this one plan.
            if plan.choice and plan.choice.key != ANSWER:
                return plan
        if (heads and turn.last_role not in heads.text_after) or not menu.is_worth_asking:
            return plan
        # A learnt model reads what it read in the audit, whatever a mapping makes of the state.
        read = varying_text(turn, site.slots) if heads and site.slots else state
        questioning = _Questioning(self._client, site, read, plan.calls)
        return await questioning.unless_abstaining(questioning.plan(menu))


@dataclass
class _Questioning:
    """The questions of one turn to one model, in at most two requests, and the plan that rests on their answers."""

    client: ModelClient
    site: SiteSettings
    state: Any = None
    calls: tuple[Call, ...] = ()
    certainty: float = 1.0
    weakest: Choice | None = None  # the answer that gave `certainty`
    rivals: dict[Label, float] = field(default_factory=dict)

    async def unless_abstaining(self, planning: Awaitable[Plan]) -> Plan:
        try:
            return await planning
        except Abstention as abstention:
            return Delegate(abstention.reason, calls=self.calls)

    async def look_up(self, menu: Menu, model: LookupModel) -> Plan:
        """Ask which of the turns of calls that the conversation offers comes next, if any."""
        from pytest_s1a.decide.events import read_conversation  # it takes numpy, which a hosted model doesn't need

        self.state = offer = model.layout.offer(read_conversation(menu.turn, self.site.slots))
        if not offer.options:
            return Delegate("text")
        turns = {str(number): option.calls for number, (_, option) in enumerate(offer.options)}
        answer = (await self._ask({NEXT: Question("choice", None, dict.fromkeys([*turns, ANSWER]))}))[NEXT]
        # What is shown and kept of the choice goes by tools, so it holds no value of the conversation.
        tools = {key: calls[0].tool for key, calls in turns.items()} | {ANSWER: ANSWER}
        by_tool = dict.fromkeys(tools.values(), 0.0)
        for key, probability in answer.probabilities.items():
            by_tool[tools[key]] = round(by_tool[tools[key]] + probability, _DECIMALS)
        choice = Choice(dict.fromkeys(by_tool) | {ANSWER: _NO_LOOKUP}, tools[str(answer.key)], by_tool)
        self.certainty = answer.top
        self.rivals = {(NEXT, tool): probability for tool, probability in by_tool.items() if tool != choice.key}
        move = Move([lookup.call for lookup in turns.get(str(answer.key), ())])
        if not move.tool_calls:
            return self._planned(Delegate("answer"), choice)
        is_allowed = all(map(menu.may_look_up, move.tool_calls)) and menu.allows(move.message)
        return self._planned(
            Delegate("escalation") if self._is_unsure else move if is_allowed else Delegate("value"), choice
        )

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
        return self._planned(plan, choice or self.weakest or Choice({key: option.description}, key, {key: 1.0}))

    def _planned(self, plan: Plan, choice: Choice) -> Plan:
        return replace(plan, choice=choice, certainty=self.certainty, rivals=self.rivals, calls=self.calls)

    async def _fill(self, shape: Shape) -> Move | None:
        """Pick every field in one request. Those of an object that is left out are asked in vain."""
        every = flatten(shape.fields)
        questions = {one.name: question_for(shape, one) for one in every if len(one.values) > 1}
        learnt = self.site.heads.text if self.site.heads else None
        if learnt and not learnt.knows(questions):  # such as those for copied values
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
