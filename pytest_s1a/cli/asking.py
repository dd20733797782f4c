"""Asking a model outside pytest. Every call is live: no cassette is read or written, so no stand-in ever answers."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pytest_s1a.cases.asking import decide
from pytest_s1a.cli.arguments import UsageError
from pytest_s1a.cli.benchmarks import check_model
from pytest_s1a.episode import total
from pytest_s1a.errors import ModelError, SetupError
from pytest_s1a.models.questions import Question
from pytest_s1a.models.registry import Registry
from pytest_s1a.models.team import Team
from pytest_s1a.text import printable

if TYPE_CHECKING:
    from pytest_s1a.agent.slot import SlotModel


class Purse:
    """A spending limit."""

    def __init__(self, limit: float) -> None:
        self._limit, self._spent = limit, 0.0
        self._warned: set[str] = set()

    def check(self) -> None:
        if self._spent >= self._limit:
            raise SetupError(f"the calls have cost ${self._spent:.4g}, and --max-cost is ${self._limit:g}. Raise it.")

    def spend(self, usd: float) -> None:
        self._spent += usd

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            print(f"s1a: {printable(message).replace('--s1a-max-cost', '--max-cost')}", file=sys.stderr)


class _DecidingSlot:
    """All that a question needs of a slot while no chat model is asked. It saves the seconds of openJiuwen's import."""

    def __init__(self, team: Team) -> None:
        self.team = team


def open_slot(model: str, purse: Purse | None = None) -> SlotModel:
    """Blocks while weights or openJiuwen load."""
    registry = Registry.load(Path.cwd())
    check_model(model, registry.names)
    team = Team(registry, model, purse=purse)
    if team.is_rule:
        raise UsageError(f'"{model}" is a scenario\'s own rule, and there is no scenario here. Name another model.')
    team.load()
    if team.decides and team.escalate_below is None:
        return cast("SlotModel", _DecidingSlot(team))
    from pytest_s1a.agent import jiuwen
    from pytest_s1a.agent.slot import SlotModel

    jiuwen.silence()
    return SlotModel(team)


def choice_question(rules: str | None, options: dict[str, str | None]) -> Question:
    if len(options) < 2:
        raise UsageError("a choice needs two options or more. Add one.")
    try:
        return Question("choice", rules or None, options)
    except ValueError as problem:
        raise UsageError(f"{problem}.") from None


async def choose(slot: SlotModel, state: Any, question: Question) -> dict[str, Any]:
    team = slot.team
    await team.connect()
    decision = await decide(slot, state, question, purpose="decision")
    if decision.error:
        raise ModelError(team.mask(str(decision.error)))
    return {
        "choice": decision.key,
        "probabilities": decision.probabilities,
        "confidence": decision.confidence,
        "ms": round(sum(call.seconds for call in team.calls) * 1000, 1),
        "by": decision.by,
        **account(team),
    }


def account(team: Team) -> dict[str, Any]:
    """Who answered, at what cost, and what they weren't shown."""
    parts = dict.fromkeys(part for call in team.calls for part in call.cut)
    return {
        "model": team.settings.name,
        "answered_by": team.answered_by,
        "source": team.source,
        "custom_endpoint": team.custom_endpoint,
        "cost_usd": total(call.cost_usd for call in team.calls),
        "cut": {part: sum(call.cut.get(part, 0) for call in team.calls) for part in parts},
    }
