"""The gate: a verdict for each row and margin, against a saved run or against another model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pytest_s1a.analysis import statistics, timing
from pytest_s1a.analysis.margins import Margin
from pytest_s1a.analysis.pairs import WHOLE_ROW, Paired, is_one_figure, values
from pytest_s1a.analysis.rows import Row, row_name
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.report import layout, notes

Verdict = Literal["invalid", "new", "regressed", "pass", "inconclusive"]

TIME = "time:"  # starts the metric of a timing check, as in "time:median"
TIME_NOISE = 0.025  # seconds; a busy CI machine moves an episode's own clock by about this much
_ROUNDING = 1e-9  # a loss of exactly the margin is within it, however the sums were rounded
_EVERY_ROW_HAS = ("score", "cost", "steps", "errors", "calls")


@dataclass(frozen=True)
class Check:
    row: Row
    margin: Margin
    verdict: Verdict
    reason: str
    baseline: float | None = None
    value: float | None = None
    difference_ci95: statistics.Interval | None = None
    n: int | None = None
    p: float | None = None
    needed: int | None = None  # about how many samples would settle an inconclusive check

    def to_json(self) -> dict[str, Any]:
        return {
            **self.row.key._asdict(),
            "metric": self.margin.metric,
            "margin": str(self.margin),
            "verdict": self.verdict,
            "reason": self.reason,
            "source": self.row.source if self.row.played else None,
            "answered_by": self.row.answered_by or None,
            **{name: getattr(self, name) for name in ("baseline", "value", "difference_ci95", "n", "p", "needed")},
        }


@dataclass(frozen=True)
class Gate:
    checks: tuple[Check, ...] = ()
    unselected: tuple[Row, ...] = ()  # of the baseline
    problems: tuple[str, ...] = ()  # each fails the run, and belongs to no row
    strict: bool = False

    def fails(self, check: Check) -> bool:
        return check.verdict in ("invalid", "regressed") or (self.strict and check.verdict != "pass")

    @property
    def failures(self) -> list[str]:
        """A line for each thing that fails the run."""
        found = [f"{row_name(c.row)}: {c.margin} {c.verdict}: {c.reason}" for c in self.checks if self.fails(c)]
        return found + self.other_failures

    @property
    def other_failures(self) -> list[str]:
        left_out = [f"{row_name(row)}: in the baseline, and not selected" for row in self.unselected]
        return [*self.problems, *(left_out if self.strict else ())]

    def __add__(self, other: Gate) -> Gate:
        return Gate(
            self.checks + other.checks,
            self.unselected or other.unselected,
            self.problems + other.problems,
            self.strict or other.strict,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "gate": [check.to_json() | {"fails": self.fails(check)} for check in self.checks],
            "not_selected": [row.key._asdict() for row in self.unselected],
            "failures": self.failures,
        }


def against_baseline(
    rows: Sequence[Row],
    baseline: Sequence[Row],
    margins: Sequence[Margin],
    time_limits: Sequence[Margin] = (),
    *,
    strict: bool = False,
) -> Gate:
    old = {row.key: row for row in baseline if row.played or row.missing}
    pairs = [_Pair(old.get(row.key), row, saved=True) for row in rows]
    limits = [replace(limit, metric=TIME + limit.metric) for limit in time_limits]
    selected = {row.key for row in rows}
    unselected = tuple(row for key, row in old.items() if key not in selected)
    unjudged = _unjudged_errors([row for row in rows if row.key not in old], margins)
    return _judge(pairs, [*margins, *limits]) + Gate(unselected=unselected, problems=unjudged, strict=strict)


def against_model(rows: Sequence[Row], model: str, margins: Sequence[Margin], *, strict: bool = False) -> Gate:
    references = {row.key[:2]: row for row in rows if row.key.model == model}
    pairs = [_Pair(references.get(row.key[:2]), row, saved=False) for row in rows if row.key.model != model]
    unjudged = _unjudged_errors([*references.values(), *(pair.after for pair in pairs if not pair.before)], margins)
    return _judge(pairs, margins) + Gate(problems=unjudged, strict=strict)


def _unjudged_errors(rows: Sequence[Row], margins: Sequence[Margin]) -> tuple[str, ...]:
    """An `errors` margin keeps model errors from failing their tests, so a row without a baseline starts at 0."""
    return tuple(
        f"{row_name(row)} has {notes.plural(row.errors, 'error')}, more than {margin} allows a row without a baseline."
        for row in rows
        for margin in margins
        if margin.metric == "errors" and row.errors > margin.allowed(0)
    )


@dataclass(frozen=True)
class _Pair:
    before: Row | None
    after: Row
    saved: bool  # whether `before` is the same row of a saved run, and not another model

    @property
    def repeatable(self) -> bool:
        """Running it again would give the same numbers, so there is no noise to test against."""
        return self.saved and not any(o.live_calls or o.source in ("live", "mixed") for o in self.after.outcomes)


def _judge(pairs: Sequence[_Pair], margins: Sequence[Margin]) -> Gate:
    asked = [(pair, margin) for pair in pairs for margin in margins if _concerns(pair, margin.metric)]
    plain = [_plain_check(pair, margin) for pair, margin in asked]
    # Bonferroni: the tests share one 5% chance of a false alarm.
    alpha = statistics.ALPHA / max(1, sum(check is None for check in plain))
    checks = tuple(check or _tested(*question, alpha) for check, question in zip(plain, asked, strict=True))
    idle = [m for m in margins if all(check.verdict == "new" for check in checks if check.margin == m)]
    return Gate(checks, problems=tuple(_compared_nothing(margin, pairs) for margin in idle))


def _concerns(pair: _Pair, metric: str) -> bool:
    """A scenario's own metric says nothing about the other scenarios."""
    if metric in _EVERY_ROW_HAS or metric.startswith(TIME) or _flaw(pair.after):
        return True
    return any(row and row.metrics.get(metric) is not None for row in (pair.before, pair.after))


def _compared_nothing(margin: Margin, pairs: Sequence[_Pair]) -> str:
    if not pairs:
        why = "no row was selected to be judged. Check -m, -k and --model."
    elif any(_concerns(pair, margin.metric) for pair in pairs):
        why = "the baseline has it for none of the selected rows. Save a baseline that does."
    else:
        known = {*_EVERY_ROW_HAS, *(name for pair in pairs for name in pair.after.metrics)}
        why = f"no selected row has a value for this metric. {suggest(margin.metric, known - {margin.metric})}"
    return printable(f"{margin} compared nothing: {why}")


def _flaw(row: Row) -> str | None:
    """Why a row's figures can't be judged, whatever they are compared with."""
    if short := notes.shortfalls(row):
        return "; ".join(short)
    if broken := [outcome for outcome in row.outcomes if outcome.error_kind == "harness"]:
        return f"{notes.plural(len(broken), 'harness error')}; seed {broken[0].seed}: {broken[0].error}"
    return None if row.played else "no episode was played"


def _mismatch(before: Row, after: Row, saved: bool) -> str | None:
    if flaw := _flaw(before):
        return f"{'the baseline' if saved else before.key.model} is no measure: {flaw}"
    if before.conditions.data_sha256 != after.conditions.data_sha256:
        return "the input data differs from the baseline's. Save a new baseline on this data."
    stand_ins = [row for row in (before, after) if row.source == "stand-in"]
    same_kind = before.conditions.model.get("kind") == after.conditions.model.get("kind")
    custom = any(row.mark == "custom endpoint" for row in (before, after))
    if len(stand_ins) == 1 and (saved or (same_kind and not custom)):
        return f"a stand-in ({stand_ins[0].answered_by}) answered on one side, and the real model on the other"
    if lacking := [name for name in before.samples if name not in after.samples]:
        return f"lacks {len(lacking)} of the baseline's {len(before.samples)} samples, such as {lacking[0]}"
    return None


def _plain_check(pair: _Pair, margin: Margin) -> Check | None:
    """The verdict, unless it takes a test of significance."""
    before, after, metric = pair.before, pair.after, margin.metric

    def verdict(word: Verdict, reason: str) -> Check:
        return Check(after, margin, word, printable(reason))

    if reason := _flaw(after) or (before and _mismatch(before, after, pair.saved)):
        return verdict("invalid", reason)
    if metric == "cost" and any(row and row.cost_usd is None for row in (before, after)):
        side = "the cost" if after.cost_usd is None else "the baseline's cost"
        return verdict("invalid", f"{side} is unknown. A price comes from the model's usd_per_million_* settings.")
    if not metric.startswith(TIME) and not margin.better(after):
        hint = f"Write {margin}:lower or {margin}:higher, or give the Scenario `directions`."
        return verdict("invalid", f"nothing says which way {metric} is better. {hint}")
    if before is None:
        return verdict("new", "the baseline lacks this row")
    if metric.startswith(TIME):
        return _timed(before, after, margin)
    if metric == "errors":
        return _by_size(after, margin, before.errors, after.errors, after.episodes, "counted")
    old, new = values(before, metric), values(after, metric)
    if not old:
        return verdict("new", f"the baseline lacks {metric} for this row")
    if lacking := [name for name in old if name not in new]:
        return verdict("invalid", f"lacks {metric} for {len(lacking)} of the baseline's {len(old)} samples")
    one_figure = is_one_figure(after, metric)
    if not (pair.repeatable or one_figure or WHOLE_ROW in old):
        return None
    paired = Paired.of(before, after, metric)
    means = paired.mean_before, paired.mean_after
    if one_figure and metric == "failures":
        return _by_size(after, margin, *means, len(paired), "counted")
    if pair.repeatable:
        return _by_size(after, margin, *means, len(paired), "no live call")
    why = "one figure a run can't be told from noise. Gate on score or accuracy, or on a replay against a saved run"
    return Check(after, margin, "inconclusive", f"{_movement(*means)}; {why}", *means, n=1)


def _by_size(row: Row, margin: Margin, old: float, new: float, count: int, why: str) -> Check:
    allowed = margin.allowed(old)
    worse = _exceeds(old - new if margin.better(row) == "higher" else new - old, allowed, old)
    reason = f"{_movement(old, new)}, {'beyond' if worse else 'within'} the margin of {layout.number(allowed)} ({why})"
    return Check(row, margin, "regressed" if worse else "pass", reason, old, new, n=count)


def _timed(before: Row, after: Row, limit: Margin) -> Check:
    timings = timing.timings(before, after)
    if not timings.after:
        return Check(after, limit, "invalid", "the two sides have no seed in common")
    old, new = (timing.statistic(limit.metric.removeprefix(TIME), side) for side in (timings.before, timings.after))
    over = _exceeds(new - old, limit.allowed(old), old)
    worse = over and new - old >= TIME_NOISE
    size = "beyond the limit" if worse else f"under {TIME_NOISE * 1000:g} ms" if over else "within the limit"
    reason = f"{_movement(old, new)} seconds, {size}"
    if timings.recorded_anew:
        reason += f", leaving out the latency of {notes.plural(timings.recorded_anew, 'episode')} recorded anew"
    return Check(after, limit, "regressed" if worse else "pass", reason, old, new, n=len(timings.after))


def _tested(pair: _Pair, margin: Margin, alpha: float) -> Check:
    assert pair.before is not None
    row, paired = pair.after, Paired.of(pair.before, pair.after, margin.metric)
    sign = 1 if margin.better(row) == "higher" else -1
    gains = [sign * difference for difference in paired.differences.values()]
    allowed, interval = margin.allowed(paired.mean_before), paired.interval
    beyond = _exceeds(-statistics.mean(gains), allowed, paired.mean_before)
    p = statistics.sign_flip_p(gains) if beyond else None
    seen = _movement(paired.mean_before, paired.mean_after)
    seen += f", interval {layout.span(interval, sign=True)}" if interval else ""
    limit = f"the margin of {layout.number(allowed)}"
    check = Check(row, margin, "pass", "", paired.mean_before, paired.mean_after, interval, len(paired), p)
    if p is not None and p <= alpha:
        chance = "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
        return replace(check, verdict="regressed", reason=f"{seen}, beyond {limit} ({chance})")
    if interval and not _exceeds(-min(sign * end for end in interval), allowed, paired.mean_before):
        return replace(check, reason=f"{seen}, within {limit}")
    needed = (
        statistics.samples_to_fail(gains, alpha) if beyond else statistics.samples_to_pass(gains, paired.width, allowed)
    )
    unit = "episodes" if len(paired) <= row.episodes else "samples"
    advice = f"about {needed:,} {unit} on both sides would settle it" if needed else "only a wider one would settle it"
    if needed and (size := row.conditions.data_size) and needed > size:
        advice += f", but the data holds only {size:,}. Add data, or widen the margin"
    return replace(check, verdict="inconclusive", reason=f"{seen}, with {limit}: {advice}", needed=needed)


def _exceeds(loss: float, allowed: float, scale: float) -> bool:
    return loss > allowed and not math.isclose(loss, allowed, rel_tol=_ROUNDING, abs_tol=_ROUNDING * abs(scale))


def _movement(old: float, new: float) -> str:
    change = 0.0 if math.isclose(old, new, rel_tol=_ROUNDING) else new - old
    return f"{layout.number(old)} -> {layout.number(new)} ({layout.number(change, sign=True)})"
