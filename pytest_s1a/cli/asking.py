"""Asking a model outside pytest. Every call is live: no cassette is read or written, so no stand-in ever answers."""

from __future__ import annotations

import sys
from functools import cache
from pathlib import Path
from typing import Any

from pytest_s1a.cli.arguments import UsageError
from pytest_s1a.cli.benchmarks import check_model
from pytest_s1a.core.episode import total
from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.questions import Question
from pytest_s1a.core.text import printable
from pytest_s1a.decide.asking import decide
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.recording.attribution import Attribution
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.recording.cost_limit import CostLimit


def cost_limit_of(limit: float) -> CostLimit:
    @cache
    def tell(message: str) -> None:
        print(f"s1a: {printable(message)}", file=sys.stderr)

    return CostLimit(limit, flag="--max-cost", advice="Raise it.", tell=tell)


def open_client(model: str, cost_limit: CostLimit | None = None) -> RecordedClient:
    """Blocks while weights load."""
    registry = Registry.load(Path.cwd())
    check_model(model, registry.names)
    client = RecordedClient(Models.find(registry, model), cost_limit=cost_limit)
    if client.is_rule:
        raise UsageError(f'"{model}" is a scenario\'s own rule, and there is no scenario here. Name another model.')
    client.load()
    return client


def choice_question(rules: str | None, options: dict[str, str | None]) -> Question:
    if len(options) < 2:
        raise UsageError("a choice needs two options or more. Add one.")
    try:
        return Question("choice", rules or None, options)
    except ValueError as problem:
        raise UsageError(f"{problem}.") from None


async def choose(client: RecordedClient, state: Any, question: Question) -> dict[str, Any]:
    await client.transport.connect()
    decision = await decide(client, state, question, purpose="decision")
    if decision.error:
        raise ModelError(client.transport.mask(str(decision.error)))
    return {
        "choice": decision.key,
        "probabilities": decision.probabilities,
        "confidence": decision.confidence,
        "ms": round(sum(call.seconds for call in client.log.calls) * 1000, 1),
        "by": decision.by,
        **account(client),
    }


def account(client: RecordedClient) -> dict[str, Any]:
    """Who answered, at what cost, and what they weren't shown."""
    attribution = Attribution(client)
    parts = dict.fromkeys(part for call in client.log.calls for part in call.cut)
    return {
        "model": client.settings.name,
        "answered_by": attribution.answered_by,
        "source": attribution.source,
        "custom_endpoint": attribution.custom_endpoint,
        "cost_usd": total(call.cost_usd for call in client.log.calls),
        "cut": {part: sum(call.cut.get(part, 0) for call in client.log.calls) for part in parts},
    }
