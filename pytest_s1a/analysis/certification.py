"""When a site may keep a decision: a threshold within the margin, and cuts that protect its rare labels.

The margin is a share of all calls, so it alone would let a rare label be lost whole. The cuts come after the threshold,
and only pass more calls on, so they take nothing from its guarantee.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pytest_s1a.analysis.thresholds import Z_ONE_SIDED, Search, find_threshold, loss_curve, plainest

if TYPE_CHECKING:
    from pytest_s1a.analysis.thresholds import Array

LEAST_CALLS = 10  # of a label, to tell whether it is harmed
NEVER_KEPT = -1.0  # as a certainty
_ONE_IN = 5  # of a label's calls may get another answer

Label = tuple[str, str]  # a question's name, and one of its options


class Decision(NamedTuple):
    """One call. `labels` are those of its logged answer, and `lost` those of them that the model didn't give.

    `chances` are the model's probabilities for the options that it didn't take.
    """

    certainty: float
    loss: int
    group: str
    labels: Collection[Label]
    lost: Collection[Label]
    chances: Mapping[Label, float]


class Rule(NamedTuple):
    """A decision is kept unless it is less certain than `escalate_below`, or a label of `escalate_from` is as likely
    as it says."""

    escalate_below: float
    escalate_from: Mapping[Label, float]

    def keeps(self, certainty: float, chances: Mapping[Label, float]) -> bool:
        may_be_lost = any(chances.get(label, 0.0) >= cut for label, cut in self.escalate_from.items())
        return certainty >= self.escalate_below and not may_be_lost


class Certified(NamedTuple):
    search: Search  # for the margin alone
    rule: Rule | None  # None also if it would keep nothing, or be wrong on most of what it keeps
    harmed: Sequence[Label] = ()  # by the threshold alone


def certify(decisions: Sequence[Decision], margin: float) -> Certified:
    import numpy as np

    certainty = np.array([one.certainty for one in decisions])
    loss = np.array([one.loss for one in decisions])
    groups = [one.group for one in decisions]
    search = find_threshold(certainty, loss, groups, margin=margin)
    if search.threshold is None:
        return Certified(search, None)

    below = search.threshold.escalate_below
    kept = certainty >= below
    cuts: dict[Label, float] = {}
    harmed = []
    for label, rows in calls_by_label(decisions).items():
        lost = [row for row in rows if kept[row] and label in decisions[row].lost]
        if len(rows) < LEAST_CALLS or (excess := len(lost) - _allowed(len(rows))) <= 0:
            continue
        harmed.append(label)
        chance = np.array([one.chances.get(label, 0.0) for one in decisions])
        cut = _cut(chance, np.sort(chance[lost])[-excess])
        higher = _threshold_over(certainty, np.sort(certainty[lost])[excess - 1])
        if (kept & (chance < cut)).sum() >= (kept & (certainty >= higher)).sum():
            cuts[label] = cut
            kept &= chance < cut
        else:
            below = higher
            kept &= certainty >= higher

    # A loss below zero is a gain, and passing such calls on can take the rest over the margin.
    holds = loss_curve(np.zeros(len(loss)), loss * kept, groups).bounds(Z_ONE_SIDED)[1][0] <= margin
    is_mostly_right = 2 * (loss[kept] > 0).sum() < kept.sum()
    return Certified(search, Rule(below, cuts) if holds and is_mostly_right else None, harmed)


def calls_by_label(decisions: Sequence[Decision]) -> dict[Label, list[int]]:
    """Return each label's places among the decisions, the commonest label first."""
    found = defaultdict(list)
    for row, decision in enumerate(decisions):
        for label in decision.labels:
            found[label].append(row)
    return dict(sorted(found.items(), key=lambda item: (-len(item[1]), item[0])))


def _allowed(calls: int) -> int:
    """The next call counts as one more that is lost, so that the share holds on average for new calls too."""
    return (calls + 1) // _ONE_IN - 1


def _cut(chance: Array, lowest_passed: float) -> float:
    lower = chance[chance < lowest_passed]
    return plainest(float(lower.max(initial=0.0)), float(lowest_passed))


def _threshold_over(certainty: Array, highest_passed: float) -> float:
    higher = certainty[certainty > highest_passed]
    return plainest(float(highest_passed), float(higher.min())) if len(higher) else float("inf")
