"""A scenario's rule in the decision model's place, in somebody's own agent."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.questions import MAX_OPTIONS, Question
from pytest_s1a.core.text import printable, shown
from pytest_s1a.core.values import as_json
from pytest_s1a.decide.menu import NEXT, option_of
from pytest_s1a.decide.policy import state_of
from pytest_s1a.decide.turn import Choice, Delegate, Move, Plan, Tool, Turn
from pytest_s1a.models.client import ModelClient
from pytest_s1a.recording import runtime
from pytest_s1a.wires.message import ToolCall


@dataclass(frozen=True)
class RulePolicy:
    """The rule writes its own text. It is asked through the client like any model, which enters it in the ledger."""

    client: ModelClient
    rule: Callable[..., Any]

    async def __call__(self, turn: Turn) -> Plan:
        options = turn.options
        if turn.obstacle or (not turn.tools and turn.schema is None) or len(options) > MAX_OPTIONS:
            return Delegate("text")
        move = Move()

        async def pick() -> dict[str, str]:
            nonlocal move
            move = _read_move(await runtime.call(self.rule, state_of(turn)), turn.tools)
            return {NEXT: option_of(move.message)}

        reply = await self.client.ask({}, {NEXT: Question("choice", None, options)}, rule=pick)
        return replace(move, choice=Choice(options, option_of(move.message), reply.answers[NEXT].probabilities))


def _read_move(result: Any, tools: Sequence[Tool]) -> Move:
    names = [tool.name for tool in tools]
    match result:
        case str():
            return Move(text=result)
        case (str(name), Mapping() as arguments) if name in names:
            return Move([ToolCall(name, as_json(dict(arguments), "one of the rule's arguments"))])
    raise HarnessError(
        f"the rule must return the answer's text, or a tool's name and a dict of its arguments, not {shown(result)}. "
        f"The tools: {printable(', '.join(names), 200)}."
    )
