"""When a site may keep a decision: a threshold within the margin, and cuts that protect its rare labels.

The margin is a share of all calls, so it alone would let a rare label be lost whole. The cuts come after the threshold,
and only pass more calls on, so they take nothing from its guarantee.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pytest_s1a.analysis.thresholds import Z_ONE_SIDED, Search, find_threshold, loss_curve, plainest
from pytest_s1a.core.cutoffs import Cutoffs, Label

if TYPE_CHECKING:
    from pytest_s1a.analysis.thresholds import Array

LEAST_CALLS = 10  # of a label, to tell whether it is harmed
NEVER_KEPT = -1.0  # as a certainty
_ONE_IN = 5  # of a label's calls may get another answer


class Decision(NamedTuple):
    """One call. `labels` are those of its logged answer, and `lost` those of them that the model didn't give.

    `rivals` are as `Cutoffs.keep` takes them.
    """

    certainty: float
    loss: int
    group: str
    labels: Collection[Label]
    lost: Collection[Label]
    rivals: Mapping[Label, float]


class Certified(NamedTuple):
    search: Search  # for the margin alone
    cutoffs: Cutoffs | None  # None also if they would keep nothing, or mostly wrong decisions
    harmed: Sequence[Label] = ()  # by the threshold alone


def certify(decisions: Sequence[Decision], margin: float) -> Certified:
    if not decisions:  # as in a dry run, which numpy's import would slow by half
        return Certified(Search(None, None), None)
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
        chance = np.array([one.rivals.get(label, 0.0) for one in decisions])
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
    return Certified(search, Cutoffs(below, cuts) if holds and is_mostly_right else None, harmed)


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
