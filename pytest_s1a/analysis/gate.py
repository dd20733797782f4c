"""The gate: a verdict for each row and margin, against a saved run or against another model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from pytest_s1a.analysis import statistics, timing
from pytest_s1a.analysis.margins import Margin
from pytest_s1a.analysis.pairs import WHOLE_ROW, Paired, is_one_figure, values
from pytest_s1a.analysis.rows import Row

Verdict = Literal["invalid", "new", "regressed", "pass", "inconclusive"]
Reason = Literal[
    "flawed", "flawed reference", "other data", "stand-in", "lacks samples", "lacks metric", "no seed in common",
    "unknown cost", "unknown direction", "new row", "new metric",
    "counted", "repeatable", "timed", "time noise", "one figure", "tested",
]  # fmt: skip

TIME = "time:"  # starts the metric of a timing check, as in "time:median"
TIME_NOISE = 0.025  # seconds; a busy CI machine moves an episode's own clock by about this much
_ROUNDING = 1e-9  # a loss of exactly the margin is within it, however the sums were rounded
_EVERY_ROW_HAS = ("score", "cost", "steps", "errors", "calls")


class Pair(NamedTuple):
    before: Row | None
    after: Row
    saved: bool  # whether `before` is the same row of a saved run, and not another model


@dataclass(frozen=True)
class Check:
    pair: Pair
    margin: Margin
    verdict: Verdict
    reason: Reason
    baseline: float | None = None
    value: float | None = None
    n: int | None = None
    difference_ci95: statistics.Interval | None = None
    p: float | None = None
    needed: int | None = None  # about how many samples would settle an inconclusive check

    @property
    def row(self) -> Row:
        return self.pair.after


class Idle(NamedTuple):
    """A margin that compared nothing."""

    margin: Margin
    known: frozenset[str] | None  # the selected rows' metrics, if its own is not among them


@dataclass(frozen=True)
class Gate:
    checks: tuple[Check, ...] = ()
    idle: tuple[Idle, ...] = ()
    # An `errors` margin keeps model errors from failing their tests, so a row that is compared with none starts at 0.
    excess_errors: tuple[tuple[Row, Margin], ...] = ()
    unselected: tuple[Row, ...] = ()  # of the baseline
    slower: tuple[str, ...] = ()  # ordinary benchmarks, in pytest-benchmark's words
    strict: bool = False

    def fails(self, check: Check) -> bool:
        return check.verdict in ("invalid", "regressed") or (self.strict and check.verdict != "pass")

    @property
    def failed(self) -> bool:
        others = self.idle or self.excess_errors or self.slower or (self.strict and self.unselected)
        return bool(others) or any(map(self.fails, self.checks))


def against_baseline(
    rows: Sequence[Row],
    baseline: Sequence[Row],
    margins: Sequence[Margin],
    time_limits: Sequence[Margin] = (),
    *,
    strict: bool = False,
) -> Gate:
    old = {row.key: row for row in baseline if row.played or row.missing}
    pairs = [Pair(old.pop(row.key, None), row, saved=True) for row in rows]
    limits = [replace(limit, metric=TIME + limit.metric) for limit in time_limits]
    return replace(_judge(pairs, [*margins, *limits]), unselected=tuple(old.values()), strict=strict)


def against_model(rows: Sequence[Row], model: str, margins: Sequence[Margin], *, strict: bool = False) -> Gate:
    references = {row.key[:2]: row for row in rows if row.key.model == model}
    pairs = [Pair(references.get(row.key[:2]), row, saved=False) for row in rows if row.key.model != model]
    return replace(_judge(pairs, margins, list(references.values())), strict=strict)


def _judge(pairs: Sequence[Pair], margins: Sequence[Margin], references: Sequence[Row] = ()) -> Gate:
    asked = [(pair, margin) for pair in pairs for margin in margins if _concerns(pair, margin.metric)]
    plain = [_plain_check(pair, margin) for pair, margin in asked]
    # Bonferroni: the tests share one 5% chance of a false alarm.
    alpha = statistics.ALPHA / max(1, sum(check is None for check in plain))
    checks = tuple(check or _tested(*question, alpha) for check, question in zip(plain, asked, strict=True))
    known = frozenset(name for pair in pairs for name in (*_EVERY_ROW_HAS, *pair.after.metrics))
    verdicts = {margin: {check.verdict for check in checks if check.margin == margin} for margin in margins}
    idle = tuple(Idle(margin, None if found else known) for margin, found in verdicts.items() if found <= {"new"})
    unjudged = [*references, *(pair.after for pair in pairs if not pair.before)]
    errors = tuple((row, m) for row in unjudged for m in margins if m.metric == "errors" and row.errors > m.allowed(0))
    return Gate(checks, idle, errors)


def _concerns(pair: Pair, metric: str) -> bool:
    """A scenario's own metric says nothing about the other scenarios."""
    if metric in _EVERY_ROW_HAS or metric.startswith(TIME) or _is_flawed(pair.after):
        return True
    return any(row and row.metrics.get(metric) is not None for row in (pair.before, pair.after))


def _is_flawed(row: Row) -> bool:
    """Whether its figures can't be judged, whatever they are compared with."""
    broken = any(outcome.error_kind == "harness" for outcome in row.outcomes)
    return bool(broken or row.skipped or row.stale or not (row.played and row.finished))


def _mismatch(before: Row, after: Row, saved: bool) -> Reason | None:
    if _is_flawed(before):
        return "flawed reference"
    if before.conditions.data_sha256 != after.conditions.data_sha256:
        return "other data"
    same_kind = before.conditions.model.get("kind") == after.conditions.model.get("kind")
    custom = any(row.mark == "custom endpoint" for row in (before, after))
    if (before.source == "stand-in") != (after.source == "stand-in") and (saved or (same_kind and not custom)):
        return "stand-in"
    return "lacks samples" if before.samples.keys() - after.samples.keys() else None


def _plain_check(pair: Pair, margin: Margin) -> Check | None:
    """The verdict, unless it takes a test of significance."""
    before, after, metric, check = pair.before, pair.after, margin.metric, partial(Check, pair, margin)
    if reason := "flawed" if _is_flawed(after) else _mismatch(before, after, pair.saved) if before else None:
        return check("invalid", reason)
    if metric == "cost" and any(row and row.cost_usd is None for row in (before, after)):
        return check("invalid", "unknown cost")
    if not metric.startswith(TIME) and not margin.better(after):
        return check("invalid", "unknown direction")
    if before is None:
        return check("new", "new row")
    if metric.startswith(TIME):
        return _timed(pair, margin, timing.timings(before, after))
    if metric == "errors":
        return _by_size(pair, margin, "counted", before.errors, after.errors, after.episodes)
    old, paired = values(before, metric), Paired.of(before, after, metric)
    if not old:
        return check("new", "new metric")
    if len(paired) < len(old):
        return check("invalid", "lacks metric")
    figures = paired.mean_before, paired.mean_after
    one_figure = is_one_figure(after, metric)
    if one_figure and metric == "failures":
        return _by_size(pair, margin, "counted", *figures, len(paired))
    # Running it again would give the same numbers, so there is no noise to test against.
    if pair.saved and not any(one.live_calls or one.source in ("live", "mixed") for one in after.outcomes):
        return _by_size(pair, margin, "repeatable", *figures, len(paired))
    return check("inconclusive", "one figure", *figures, 1) if one_figure or WHOLE_ROW in old else None


def _by_size(pair: Pair, margin: Margin, reason: Reason, old: float, new: float, count: int) -> Check:
    worse = _exceeds(old - new if margin.better(pair.after) == "higher" else new - old, margin.allowed(old), old)
    return Check(pair, margin, "regressed" if worse else "pass", reason, old, new, count)


def _timed(pair: Pair, limit: Margin, timings: timing.Timings) -> Check:
    if not timings.after:
        return Check(pair, limit, "invalid", "no seed in common")
    old, new = (timing.statistic(limit.metric.removeprefix(TIME), side) for side in (timings.before, timings.after))
    over = _exceeds(new - old, limit.allowed(old), old)
    if over and new - old < TIME_NOISE:
        return Check(pair, limit, "pass", "time noise", old, new, len(timings.after))
    return Check(pair, limit, "regressed" if over else "pass", "timed", old, new, len(timings.after))


def _tested(pair: Pair, margin: Margin, alpha: float) -> Check:
    assert pair.before is not None
    paired = Paired.of(pair.before, pair.after, margin.metric)
    sign = 1 if margin.better(pair.after) == "higher" else -1
    gains = [sign * difference for difference in paired.differences.values()]
    allowed, interval = margin.allowed(paired.mean_before), paired.interval
    beyond = _exceeds(-statistics.mean(gains), allowed, paired.mean_before)
    p = statistics.sign_flip_p(gains) if beyond else None
    check = Check(pair, margin, "pass", "tested", paired.mean_before, paired.mean_after, len(paired), interval, p)
    if p is not None and p <= alpha:
        return replace(check, verdict="regressed")
    if interval and not _exceeds(-min(sign * end for end in interval), allowed, paired.mean_before):
        return check
    needed = (
        statistics.samples_to_fail(gains, alpha) if beyond else statistics.samples_to_pass(gains, paired.width, allowed)
    )
    return replace(check, verdict="inconclusive", needed=needed)


def _exceeds(loss: float, allowed: float, scale: float) -> bool:
    return loss > allowed and not math.isclose(loss, allowed, rel_tol=_ROUNDING, abs_tol=_ROUNDING * abs(scale))
