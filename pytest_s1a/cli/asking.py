"""Asking a model outside pytest. Every call is live: no cassette is read or written, so no stand-in ever answers."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from pytest_s1a.agent import host
from pytest_s1a.cases.asking import decide
from pytest_s1a.cli.arguments import UsageError
from pytest_s1a.cli.benchmarks import check_model
from pytest_s1a.episode import total
from pytest_s1a.errors import ModelError
from pytest_s1a.models.questions import Question
from pytest_s1a.models.registry import Registry
from pytest_s1a.models.spending import Purse
from pytest_s1a.models.team import Team
from pytest_s1a.text import printable


def purse_of(limit: float) -> Purse:
    def tell(message: str) -> None:
        print(f"s1a: {printable(message)}", file=sys.stderr)

    return Purse(limit, flag="--max-cost", advice="Raise it.", tell=tell)


def open_team(model: str, purse: Purse | None = None) -> Team:
    """Blocks while weights or openJiuwen load."""
    registry = Registry.load(Path.cwd())
    check_model(model, registry.names)
    team = Team(registry, model, purse=purse)
    if team.is_rule:
        raise UsageError(f'"{model}" is a scenario\'s own rule, and there is no scenario here. Name another model.')
    team.load()
    if not team.decides or team.escalate_below is not None:
        host.claim()
        from pytest_s1a.agent import jiuwen

        jiuwen.silence()
    return team


def choice_question(rules: str | None, options: dict[str, str | None]) -> Question:
    if len(options) < 2:
        raise UsageError("a choice needs two options or more. Add one.")
    try:
        return Question("choice", rules or None, options)
    except ValueError as problem:
        raise UsageError(f"{problem}.") from None


async def choose(team: Team, state: Any, question: Question) -> dict[str, Any]:
    await team.connect()
    decision = await decide(team, state, question, purpose="decision")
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
    credits = team.credits()
    parts = dict.fromkeys(part for call in team.calls for part in call.cut)
    return {
        "model": team.settings.name,
        "answered_by": credits.answered_by,
        "source": credits.source,
        "custom_endpoint": credits.custom_endpoint,
        "cost_usd": total(call.cost_usd for call in team.calls),
        "cut": {part: sum(call.cut.get(part, 0) for call in team.calls) for part in parts},
    }
