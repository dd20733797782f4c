"""The gate: a verdict for each row and margin, against a saved run or against another model or variant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_s1a.analysis import statistics
from pytest_s1a.analysis.checks import TIME, Check, Pair, compare, is_flawed, method, precluded
from pytest_s1a.analysis.margins import RECALL, Margin
from pytest_s1a.analysis.matching import partners
from pytest_s1a.analysis.rows import Row, task_name
from pytest_s1a.core.episode import RowKey

_EVERY_ROW_HAS = ("score", "cost", "steps", "errors", "calls")
_EACH_LABEL = RECALL + "*"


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
    allows_inconclusive: bool = False  # even where the fall is beyond the margin

    def fails(self, check: Check) -> bool:
        if check.beyond_margin and not self.allows_inconclusive:
            return True
        return check.verdict in ("invalid", "regressed") or (self.strict and check.verdict != "pass")

    @property
    def compared(self) -> list[Pair]:
        pairs = dict.fromkeys(check.pair for check in self.checks)
        return [pair for pair in pairs if pair.before and not pair.obstacle]

    @property
    def failed(self) -> bool:
        left_out = self.unselected or any(pair.match.removed for pair in self.compared)
        others = self.idle or self.excess_errors or self.slower or (self.strict and left_out)
        return bool(others) or any(map(self.fails, self.checks))


def against_baseline(
    rows: Sequence[Row],
    baseline: Sequence[Row],
    margins: Sequence[Margin],
    time_limits: Sequence[Margin] = (),
    *,
    strict: bool = False,
) -> Gate:
    old = [row for row in baseline if row.played or row.missing]
    pairs = [Pair(before, row, saved=True) for before, row in zip(partners(rows, old), rows, strict=True)]
    limits = [replace(limit, metric=TIME + limit.metric) for limit in time_limits]
    used = {pair.before.key for pair in pairs if pair.before}
    unselected = tuple(row for row in old if row.key not in used)
    return replace(_judge(pairs, [*margins, *limits]), unselected=unselected, strict=strict)


def against_model(
    rows: Sequence[Row], name: str, margins: Sequence[Margin], *, strict: bool = False, among: Sequence[Row] = ()
) -> Gate:
    """`name` is a model, or else a variant. Its rows are taken from `among`, if they are of another run."""
    found = among or rows
    by_variant = all(row.key.model != name for row in found) and any(name in variant_names(row.key) for row in found)

    def is_reference(key: RowKey) -> bool:
        return name in variant_names(key) if by_variant else key.model == name

    def contest(key: RowKey) -> tuple[str, str]:
        return key.scenario, key.model if by_variant else key.variant

    references = {contest(row.key): row for row in found if is_reference(row.key)}
    pairs = [Pair(references.get(contest(row.key)), row, saved=False) for row in rows if not is_reference(row.key)]
    return replace(_judge(pairs, margins, list(references.values())), strict=strict)


def variant_names(key: RowKey) -> set[str]:
    """A variant goes by its own name, or as the table has it. So the plain one goes by its scenario's."""
    return {key.variant, task_name(key)} - {""}


def _judge(pairs: Sequence[Pair], margins: Sequence[Margin], references: Sequence[Row] = ()) -> Gate:
    asked = [(pair, margin, _parts(pair, margin)) for pair in pairs for margin in margins if _concerns(pair, margin)]
    plain = {(pair, part): precluded(pair, part) for pair, _, parts in asked for part in parts}
    # Bonferroni: the tested margins share one 5% chance of a false alarm, and the labels of recall.* share their part.
    tests = sum(any(not plain[pair, m] and method(pair, m.metric) == "tested" for m in ms) for pair, _, ms in asked)
    checks: list[Check] = []
    verdicts: dict[Margin, set[str]] = {margin: set() for margin in margins}
    for pair, margin, parts in asked:
        alpha = statistics.ALPHA / max(1, tests) / len(parts)
        checks += (found := [plain[pair, part] or compare(pair, part, alpha) for part in parts])
        verdicts[margin].update(check.verdict for check in found)
    idle = tuple(Idle(m, None if found else _metrics(pairs)) for m, found in verdicts.items() if found <= {"new"})
    unjudged = [*references, *(pair.after for pair in pairs if not pair.before)]
    errors = tuple((row, m) for row in unjudged for m in margins if m.metric == "errors" and row.errors > m.allowed(0))
    return Gate(tuple(checks), idle, errors)


def _parts(pair: Pair, margin: Margin) -> list[Margin]:
    labels = pair.match.before.recalls if margin.metric == _EACH_LABEL and not pair.obstacle else ()
    return [replace(margin, metric=RECALL + label) for label in labels] or [margin]


def _concerns(pair: Pair, margin: Margin) -> bool:
    """A scenario's own metric, or its label, says nothing about the other scenarios."""
    metric, rows = margin.metric, [row for row in (pair.before, pair.after) if row]
    if metric in _EVERY_ROW_HAS or metric.startswith(TIME) or is_flawed(pair.after):
        return True
    if any(metric in (_EACH_LABEL, RECALL + label) for row in rows for label in row.recalls):
        return True
    return any(row.metrics.get(metric) is not None for row in rows)


def _metrics(pairs: Sequence[Pair]) -> frozenset[str]:
    labels = [RECALL + label for pair in pairs for label in pair.after.recalls]
    return frozenset([*labels, *(name for pair in pairs for name in (*_EVERY_ROW_HAS, *pair.after.metrics))])
