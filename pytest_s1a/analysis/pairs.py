"""Two rows side by side, sample by sample."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pytest_s1a.analysis import statistics
from pytest_s1a.analysis.conditions import setting_differences, task_differences
from pytest_s1a.analysis.margins import RECALL, is_expense
from pytest_s1a.analysis.matching import match
from pytest_s1a.analysis.outcome import Outcome
from pytest_s1a.analysis.rows import PASS_METRICS, Row, means

_ROUNDING = 1e-9  # two sums of the same numbers may differ by this much of their size
_PER_EPISODE: dict[str, Callable[[Outcome], float | None]] = {
    "cost": lambda outcome: outcome.cost_usd,
    "steps": lambda outcome: outcome.steps,
    "seconds": lambda outcome: outcome.seconds,
    "calls": lambda outcome: outcome.calls,
}
WHOLE_ROW = "row"  # the one sample of a metric such as ECE, which no single episode has


def is_by_sample(row: Row, metric: str) -> bool:
    """Whether each sample has a value of its own. Any other metric has one for an episode, or for the row."""
    if metric == "accuracy":
        return any(outcome.accuracy for outcome in row.outcomes)
    if metric.startswith(RECALL) or metric in PASS_METRICS:  # unless the scenario has its own of that name
        return not any(metric in outcome.metrics for outcome in row.outcomes)
    return metric == "score"


def is_one_figure(row: Row, metric: str) -> bool:
    """Whether the episodes' values of `metric` all come from one set of cases, and so are one piece of evidence.

    Asking the same cases again says something new of time and cost alone.
    """
    if metric in ("score", "accuracy", *_PER_EPISODE) or is_expense(metric) or is_by_sample(row, metric):
        return False
    cases = sum(len(outcome.samples) for outcome in row.outcomes if not outcome.is_one_sample)
    return cases > len(row.samples) or (cases > 0 and row.episodes == 1)


def values(row: Row, metric: str) -> dict[str, float]:
    """A metric by sample or by seed. What is unknown is left out."""
    outcomes = row.outcomes
    if metric == "score":
        return row.samples
    if is_by_sample(row, metric):
        if metric in PASS_METRICS:
            return row.passes(metric)
        if metric != "accuracy":
            return row.recalls.get(metric.removeprefix(RECALL), {})
        return means(pair for outcome in outcomes for pair in outcome.accuracy.items())
    own = any(metric in outcome.metrics for outcome in outcomes)
    if metric in _PER_EPISODE and not (own and metric == "calls"):
        found = [(str(outcome.seed), _PER_EPISODE[metric](outcome)) for outcome in outcomes]
    elif own:
        found = [(str(outcome.seed), outcome.metrics.get(metric)) for outcome in outcomes]
    else:
        found = [(WHOLE_ROW, row.metrics.get(metric))]
    return means((name, value) for name, value in found if value is not None)


def range_of(row: Row, metric: str) -> statistics.Interval | None:
    if metric == "score":
        return row.conditions.score_range
    return (0.0, 1.0) if metric == "accuracy" or is_by_sample(row, metric) else None


@dataclass(frozen=True)
class Paired:
    """One metric on the samples that both sides have."""

    before: Mapping[str, float]
    after: Mapping[str, float]
    declared_range: statistics.Interval | None = None

    @classmethod
    def of(cls, before: Row, after: Row, metric: str) -> Paired:
        """The rows must name their samples alike, as those of a `Match` do."""
        old, new = values(before, metric), values(after, metric)
        shared = [name for name in old if name in new]
        return cls({name: old[name] for name in shared}, {name: new[name] for name in shared}, range_of(after, metric))

    def __len__(self) -> int:
        return len(self.before)

    @cached_property
    def differences(self) -> dict[str, float]:
        return {
            name: 0.0 if math.isclose(old, self.after[name], rel_tol=_ROUNDING) else self.after[name] - old
            for name, old in self.before.items()
        }

    @property
    def mean_before(self) -> float:
        return statistics.mean(self.before.values())

    @property
    def mean_after(self) -> float:
        return statistics.mean(self.after.values())

    @property
    def difference(self) -> float:
        return statistics.mean(self.differences.values())

    @property
    def width(self) -> float:
        """How far one pair can differ: the score's range, else the spread of what was seen."""
        seen = [*self.before.values(), *self.after.values()]
        low, high = statistics.bounds(seen, self.declared_range) or (min(seen), max(seen))
        return high - low

    @property
    def interval(self) -> statistics.Interval | None:
        return statistics.difference_interval(self.differences.values(), self.width)


@dataclass(frozen=True)
class Versus:
    """A model against the first one of its scenario."""

    first: Row
    samples: int
    score_difference: float
    score_difference_ci95: statistics.Interval | None
    speedup: float | None
    cost_ratio: float | None
    all_answered: bool  # without that, neither ratio is given


def versus(row: Row, rows: Sequence[Row], against: str | None = None) -> Versus | None:
    """`against` names the model to compare with, in place of the first."""
    peers = [peer for peer in rows if peer.played and peer.key[:2] == row.key[:2] and not obstacles(peer, row)]
    first = next((peer for peer in peers if peer.key.model == against), peers[0] if peers else row)
    return None if first is row else side_by_side(first, row)


def obstacles(one: Row, other: Row) -> list[str]:
    """Why two rows of a scenario name no winner: pooled runs may share a name and little else."""
    settings = setting_differences(one, other) if one.key.variant == other.key.variant else []
    return list(dict.fromkeys([*task_differences(one, other), *settings]))


def side_by_side(first: Row, row: Row) -> Versus | None:
    """None if they have no sample in common."""
    matched = match(first, row)
    if matched.data_changed and not matched.by_identity:
        return None
    shared = matched.before
    score, seconds, cost = (Paired.of(shared, row, metric) for metric in ("score", "seconds", "cost"))
    if not score:
        return None
    # A failure is quick or slow, and free, for reasons that say nothing about the model.
    answered = not any(side.fallbacks or side.without_answer & score.before.keys() for side in (shared, row))
    timed = answered and seconds and not (first.queued or row.queued)
    priced = answered and cost and first.cost_usd is not None and row.cost_usd is not None
    return Versus(
        first=first,
        samples=len(score),
        score_difference=score.difference,
        score_difference_ci95=score.interval,
        speedup=statistics.ratio(seconds.mean_before, seconds.mean_after) if timed else None,
        all_answered=answered,
        cost_ratio=statistics.ratio(cost.mean_after, cost.mean_before) if priced else None,
    )


class Collapse(NamedTuple):
    label: str
    before: float  # how many of its samples were right
    after: float
    samples: int


def collapses(before: Row, after: Row) -> list[Collapse]:
    """The labels that lost at least half of their right answers, and at least two: the mean hides them."""
    found = []
    for label, old in before.recalls.items():
        new = after.recalls.get(label, {})
        shared = [name for name in old if name in new and name not in after.unanswered]
        was, now = (math.fsum(side[name] for name in shared) for side in (old, new))
        if now <= min(was / 2, was - 2):
            found.append(Collapse(label, was, now, len(shared)))
    return found
