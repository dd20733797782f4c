"""The lowest confidence at which a model may keep its decisions, for a loss that stays within a margin.

Thresholds are tested from the highest down, and the first that fails ends the search. Tests in a fixed order share one
error rate, so no sample is held out (Angelopoulos et al., "Learn then Test"). docs/statistics.md has the simulation.
"""

from __future__ import annotations

import math
from decimal import ROUND_FLOOR, Decimal
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_s1a.analysis.statistics import MIN_SAMPLES

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    Array = NDArray[Any]

Z_ONE_SIDED, Z_TWO_SIDED = 1.645, 1.96  # both for 95%
_ROOM_FOR_MISTAKES = 3  # times the samples that a faultless model needs: a few early mistakes then end no search
_GROWTH, _GROWTH_STEPS = 1.05, 190  # the sizes that are tried for `needed`: up to 10,000 times the samples
_TINY = 1e-9


class Threshold(NamedTuple):
    escalate_below: float  # keeps the same decisions as `confidence`, with as few digits as can be; 0 keeps all
    confidence: float  # the lowest that is kept
    kept: int  # decisions
    loss: float  # as observed
    loss_bound: float  # one-sided, at 95%


class Search(NamedTuple):
    threshold: Threshold | None
    needed: int | None  # if none holds: about how many groups like these would give one. None if no number would


class LossCurve(NamedTuple):
    """An entry for each distinct confidence, falling: the decisions down to it are kept."""

    confidence: Array
    kept: Array
    mean: Array
    variance: Array  # of one sample
    samples: Array  # Kish's effective number: that of the groups if they are of one size, and else fewer
    groups: int

    def bounds(self, z: float) -> tuple[Array, Array]:
        """The lowest and the highest mean loss that the data allow."""
        low = -_upper_bound(-self.mean, self.variance, self.samples, z)
        return low, _upper_bound(self.mean, self.variance, self.samples, z)


def find_threshold(
    confidence: ArrayLike, loss: ArrayLike, group: ArrayLike | None = None, *, margin: float, among_kept: bool = False
) -> Search:
    """The lowest threshold at which, with 95% confidence, the mean loss is at most `margin`.

    `loss`, from -1 to 1, is what keeping a decision costs; an escalated one costs nothing. The mean is over all
    decisions, or with `among_kept` over those kept. The decisions of one `group` count as one sample.
    """
    import numpy as np

    if not np.size(confidence):
        return Search(None, None)
    curve = loss_curve(confidence, loss, group, among_kept=among_kept)
    bound = _upper_bound(curve.mean, curve.variance, curve.samples, Z_ONE_SIDED)
    first = _first_tested(curve, margin, among_kept)
    last = first + int(np.argmin(np.append(bound[first:] <= margin, False))) - 1
    if last < first:
        return Search(None, _needed(curve, margin, among_kept))
    lowest = float(curve.confidence[last])
    plain = plainest(float(curve.confidence[last + 1]), lowest) if last + 1 < len(bound) else 0.0
    return Search(Threshold(plain, lowest, int(curve.kept[last]), float(curve.mean[last]), float(bound[last])), None)


def loss_curve(
    confidence: ArrayLike, loss: ArrayLike, group: ArrayLike | None = None, *, among_kept: bool = False
) -> LossCurve:
    """The mean loss at every threshold, with the spread between groups. It takes at least one decision."""
    import numpy as np

    confidence, loss = np.asarray(confidence, float), np.asarray(loss, float)
    group = np.arange(len(loss)) if group is None else np.asarray(group)
    if not (confidence.shape == loss.shape == group.shape and np.isfinite(confidence).all() and (abs(loss) <= 1).all()):
        raise ValueError("Each decision needs a finite confidence, a loss from -1 to 1 and a group.")
    order = np.argsort(-confidence, kind="stable")
    confidence, loss = confidence[order], loss[order]
    _, member, sizes = np.unique(group[order], return_inverse=True, return_counts=True)

    # Running sums over the groups, of loss², of loss·size and of size², as one decision after another is kept.
    kept, lost = np.arange(1, len(loss) + 1), _running_sum_by_group(loss, member, sizes)
    squares = np.cumsum(loss * (2 * lost - loss))
    if among_kept:
        size = _running_sum_by_group(np.ones(len(loss)), member, sizes)
        counted, products, size_squares = kept, np.cumsum(lost + loss * (size - 1)), np.cumsum(2 * size - 1)
    else:
        counted, products = np.full(len(loss), len(loss)), np.cumsum(loss * sizes[member])
        size_squares = np.full(len(loss), float(sizes @ sizes))
    mean = np.cumsum(loss) / counted
    variance = np.maximum((squares - 2 * mean * products) / size_squares + mean**2, 0)

    ends = np.append(confidence[1:] < confidence[:-1], True)  # no threshold parts two decisions of one confidence
    return LossCurve(
        confidence[ends], kept[ends], mean[ends], variance[ends], (counted**2 / size_squares)[ends], len(sizes)
    )


def least_samples(margin: float) -> float:
    """The samples at which the bound meets the margin with no loss at all."""
    return max((Z_ONE_SIDED**2 + 0.5) / max(margin, _TINY) - Z_ONE_SIDED**2, MIN_SAMPLES)


def plainest(low: float, high: float) -> float:
    """A number above `low` and up to `high` with as few digits as can be, since people copy it into their settings."""
    exact = Decimal(repr(high))
    rounded = (float(exact.quantize(Decimal(10) ** -digits, ROUND_FLOOR)) for digits in count())
    return next(value for value in rounded if value > low) if high > _TINY else high


def _running_sum_by_group(values: Array, member: Array, sizes: Array) -> Array:
    import numpy as np

    by_group = np.argsort(member, kind="stable")
    running = np.append(0.0, np.cumsum(values[by_group]))
    found = np.empty(len(values))
    found[by_group] = running[1:] - np.repeat(running[np.cumsum(sizes) - sizes], sizes)
    return found


def _upper_bound(mean: Any, variance: Any, samples: Any, z: float) -> Any:
    """A score bound, like Wilson's, with half a sample added to the loss as a continuity correction.

    The observed variance would give a bound of 0 where no loss was seen. This takes the variance that the losses would
    have if the mean were at the bound, and the difference were made up of whole samples lost.
    """
    import numpy as np

    room = np.maximum(1 - mean - 0.5 / samples, _TINY)
    slope, scale = z * z * (room - variance / room), samples + z * z
    gap = (slope + np.sqrt(slope**2 + 4 * scale * z * z * variance)) / (2 * scale)
    return np.where(samples < MIN_SAMPLES, 1.0, np.minimum(1 - room + gap, 1.0))


def _first_tested(curve: LossCurve, margin: float, among_kept: bool, growth: float = 1.0) -> int:
    """The search skips thresholds that would fail for want of samples alone. This must not depend on the losses."""
    import numpy as np

    faultless = least_samples(margin)
    samples, half_kept = curve.samples * growth, 2 * curve.kept >= curve.kept[-1]
    if among_kept:
        worth_testing = (samples >= _ROOM_FOR_MISTAKES * faultless) | (half_kept & (samples >= faultless))
    else:  # with too few samples only gains can make up the bound, and those take many kept decisions
        worth_testing = half_kept | (samples >= faultless)
    return int(np.argmax(worth_testing)) if worth_testing.any() else len(samples) - 1


def _needed(curve: LossCurve, margin: float, among_kept: bool) -> int | None:
    """A few lucky decisions at the top promise nothing, so this looks at no threshold that keeps under a tenth."""
    decisions = int(curve.kept[-1])
    highest = int((curve.kept < min(max(decisions / 10, MIN_SAMPLES), decisions)).sum())
    for growth in (_GROWTH**step for step in range(1, _GROWTH_STEPS)):
        at = max(_first_tested(curve, margin, among_kept, growth), highest)
        if _upper_bound(curve.mean[at], curve.variance[at], curve.samples[at] * growth, Z_ONE_SIDED) <= margin:
            groups = math.ceil(curve.groups * growth)
            unit: int = 10 ** max(len(str(groups)) - 2, 0)
            return math.ceil(groups / unit) * unit
        if at == highest and curve.mean[at] >= margin:
            break
    return None
