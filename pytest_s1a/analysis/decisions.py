"""Labelled decisions that don't depend on one another, each with its own time and cost."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pytest_s1a.core.episode import Call, Episode, Step, total
from pytest_s1a.core.fallbacks import FALLBACK


class TimedDecision(NamedTuple):
    sample: str
    place: int  # among the decisions of its sample
    right: bool
    top: float | None  # the decision model's top probability, if it answered
    by_chat: bool
    seconds: float  # all that the decision took, with the agent's own work
    cost_usd: float | None
    requests: int  # the answered ones that chose; a chat model may need several to name a key
    request_seconds: float
    request_cost_usd: float | None
    unanswered: bool = False  # a failed call decided it, and no answer of the model


def timed_decisions(episode: Episode) -> tuple[TimedDecision, ...] | None:
    """None if a step has no expected key, or follows from another: nothing then says what another choice would give."""
    steps = episode.trajectory
    if episode.partial or any(step.expected is None for step in steps):
        return None
    asked: dict[int, list[Call]] = {}
    for call in episode.calls:
        if call.purpose in ("decision", FALLBACK):
            asked.setdefault(call.step, []).append(call)
    unanswered = set(episode.unanswered)
    if not (steps or episode.finished):  # left out, it would count for nothing against the model that failed in it
        share = 1 / max(len(episode.samples), 1)
        spent = episode.seconds * share, episode.cost_usd and episode.cost_usd * share
        return tuple(
            TimedDecision(name, 0, False, None, False, *spent, 0, *spent, unanswered=True) for name in episode.samples
        )
    if len(steps) == 1 and steps[0].sample is None:
        whole = _timed(str(episode.seed), 0, steps[0], asked.get(0, ()), unanswered)
        return (whole._replace(seconds=episode.seconds, cost_usd=episode.cost_usd),)

    found = []
    met: Counter[str] = Counter()
    for position, step in enumerate(steps):
        if step.sample is None:
            return None
        decision = _timed(step.sample, met[step.sample], step, asked.get(position, ()), unanswered)
        if decision.requests > 1:  # a text read in pieces, each of which would be escalated on its own
            return None
        met[step.sample] += 1
        found.append(decision)
    return tuple(found)


def _timed(sample: str, place: int, step: Step, calls: Sequence[Call], unanswered: set[str]) -> TimedDecision:
    seconds, cost = math.fsum(call.waited for call in calls), total(call.cost_usd for call in calls)
    return TimedDecision(
        sample,
        place,
        right=step.key == step.expected,
        top=max(step.probabilities.values()) if step.probabilities else None,
        by_chat=step.by == "chat",
        seconds=seconds,
        cost_usd=cost,
        requests=sum(call.error is None for call in calls),
        request_seconds=seconds,
        request_cost_usd=cost,
        # Older job folders name no unanswered samples, but their calls say as much.
        unanswered=sample in unanswered or (step.key is None and all(call.error is not None for call in calls)),
    )
