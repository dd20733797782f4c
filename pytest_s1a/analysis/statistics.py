"""Intervals that hold for few samples, and the gate's test. docs/statistics.md has their simulations."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from pytest_s1a.core.values import is_number

Interval = tuple[float, float]

ALPHA = 0.05
MIN_SAMPLES = 10  # the least at which the intervals' coverage was simulated
_Z = 1.96
_MOST_REPEATS = 25  # by then the noise is a fifth of its size, and more trials are no advice to give
_FINEST = 1e-9  # of the values' size; below it lies rounding, and no run could be long enough
# Up to so many changed pairs, the sign-flip test gives the largest change this weight. More pairs need less
# resolution and take more work. These numbers have many divisors, which keeps equal sums equal.
_SCALES = ((20, 5040), (200, 840), (5000, 120), (math.inf, 12))


def mean(values: Collection[float]) -> float:
    return math.fsum(values) / len(values)


def percentile(values: Iterable[float], percent: int) -> float | None:
    """By nearest rank, so it is always a value that was measured."""
    ordered = sorted(values)
    return ordered[math.ceil(percent * len(ordered) / 100) - 1] if ordered else None


def latencies(timed: Iterable[tuple[float, bool]]) -> list[float]:
    """Of seconds, each with whether an answer came. A failure shows only that an answer would have taken longer, so
    one that is quicker than the median answer is left out: it would make a model that fails look fast."""
    timed = list(timed)
    usual = percentile((seconds for seconds, answered in timed if answered), 50) or 0.0
    return [seconds for seconds, answered in timed if answered or seconds >= usual]


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole and is_number(part / whole) else None


def bounds(values: Collection[float], declared: Interval | None) -> Interval | None:
    """The lowest and highest possible value, where the scenario says so or the values are all 0 or 1."""
    if declared:
        return min(declared[0], *values), max(declared[1], *values)
    return (0.0, 1.0) if all(value in (0, 1) for value in values) else None


def interval(values: Collection[float], score_range: Interval | None = None) -> Interval | None:
    """The mean's 95% interval. None for too few values, and for equal ones about whose range nothing is known."""
    if len(values) < MIN_SAMPLES:
        return None
    ends = bounds(values, score_range)
    if ends is None:
        return _t_interval(values) if len(set(values)) > 1 else None
    lowest, highest = ends
    if all(value in ends for value in values):
        low, high = _clopper_pearson(sum(value == highest for value in values), len(values))
        return lowest + low * (highest - lowest), lowest + high * (highest - lowest)
    return _padded_interval(values, ends)


def difference_interval(differences: Collection[float], width: float) -> Interval | None:
    """The 95% interval of a mean paired difference, where one pair can differ by `width` either way."""
    if len(differences) < MIN_SAMPLES:
        return None
    return _padded_interval(differences, (-width, width))


def sign_flip_p(gains: Iterable[float]) -> float:
    """The chance of a total as low as this one, if each pair were as likely to have come out the other way round.

    The distribution over all 2^n flips is computed, not sampled. For that the sizes become whole numbers, which
    costs a little power and no validity: flipping signs is exact for any weights that depend on the sizes alone.
    """
    import numpy as np

    changed = [gain for gain in gains if gain]
    if not changed:
        return 1.0
    weights = _whole_numbers([abs(gain) for gain in changed])
    gained = sum(weight for weight, gain in zip(weights, changed, strict=True) if gain > 0)
    total = sum(weights)
    size = 1 << total.bit_length()
    # Each pair adds its weight or nothing, so the sum's spectrum is a product of cosines, centred on half the total.
    half_angles = np.pi * np.arange(size // 2 + 1) / size
    spectrum = np.exp(-1j * half_angles * total)
    for weight, count in Counter(weights).items():
        spectrum *= np.cos(half_angles * weight) ** count
    return float(np.clip(np.fft.irfft(spectrum, size)[: gained + 1].sum(), 0.0, 1.0))


def samples_to_pass(gains: Collection[float], width: float, margin: float) -> int | None:
    """About how many samples like these would put the interval within the margin. None if no number would."""
    room = mean(gains) + margin
    if room <= 0:
        return None
    # The root of n² = n·variance + 2·width², in units of room/z. The second term is the interval's padding.
    unit = max(room, width * _FINEST, max(map(abs, gains)) * _FINEST) / _Z
    variance = _variance([gain / unit for gain in gains])
    needed = (variance + math.sqrt(variance**2 + 8 * (width / unit) ** 2)) / 2
    return max(math.ceil(needed), MIN_SAMPLES)


def samples_to_fail(gains: Collection[float], alpha: float) -> int:
    """About how many samples like these would make their mean loss significant."""
    from scipy.special import ndtri

    unit = max(abs(mean(gains)), max(map(abs, gains)) * _FINEST)
    by_size = float(ndtri(alpha)) ** 2 * mean([(gain / unit) ** 2 for gain in gains])
    # Whatever their sizes, k losses can't be rarer than 2^-k.
    by_count = -math.log2(alpha) * len(gains) / sum(gain < 0 for gain in gains)
    return max(math.ceil(by_size), math.ceil(by_count))


def repeats_to_settle(
    gains: Collection[float], noise: float | None, needs: Callable[[list[float]], int | None]
) -> int | None:
    """About how many times as many trials would bring the samples that a verdict `needs` down to those there are.

    Trials shrink only the part of the gains' variance that is `noise`; if that is unknown, at best all of it.
    """
    centre = mean(gains)
    variance = _variance(gains)
    if not variance:
        return None
    share = 1.0 if noise is None else min(noise / variance, 1.0)
    for repeats in range(2, _MOST_REPEATS + 1):
        scale = math.sqrt(1 - share + share / repeats)
        if (needs([centre + scale * (gain - centre) for gain in gains]) or math.inf) <= len(gains):
            return repeats
    return None


def noise_of_means(groups: Iterable[Collection[float]]) -> float | None:
    """The variance of a group's mean that is due to chance within it, on average. None if no group has two values."""
    found = [_variance(values) / len(values) for values in groups if len(values) > 1]
    return mean(found) if found else None


def _whole_numbers(sizes: Sequence[float]) -> list[int]:
    largest = max(sizes)
    scale = next(scale for most, scale in _SCALES if len(sizes) <= most)
    weights = [max(1, round(size / largest * scale)) for size in sizes]
    divisor = math.gcd(*weights)
    return [weight // divisor for weight in weights]


def _clopper_pearson(hits: int, count: int) -> Interval:
    from scipy.special import betaincinv

    low = float(betaincinv(hits, count - hits + 1, ALPHA / 2)) if hits else 0.0
    high = float(betaincinv(hits + 1, count - hits, 1 - ALPHA / 2)) if hits < count else 1.0
    return low, high


def _padded_interval(values: Collection[float], ends: Interval) -> Interval:
    """The two ends stand in for rare outcomes that a small sample is likely to have missed."""
    low, high = _t_interval([*values, *ends])
    return max(low, ends[0]), min(high, ends[1])


def _t_interval(values: Collection[float]) -> Interval:
    from scipy.special import stdtrit

    centre = mean(values)
    spread = math.hypot(*(value - centre for value in values)) / math.sqrt(len(values) - 1)  # no square underflows
    half = float(stdtrit(len(values) - 1, 1 - ALPHA / 2)) * spread / math.sqrt(len(values))
    return centre - half, centre + half


def _variance(values: Collection[float]) -> float:
    centre = mean(values)
    return math.fsum((value - centre) * (value - centre) for value in values) / max(len(values) - 1, 1)
