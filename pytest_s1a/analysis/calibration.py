"""Do a model's probabilities mean what they say, and above which one may it be trusted?"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_s1a.core.text import digest

BINS = 10
MIN_TRUSTED = 10  # fewer decisions above a threshold can't tell 90% from 100%
_EXACT_UP_TO = 50  # expected count in a bin; beyond it the normal curve is within half a percent


class Forecast(NamedTuple):
    """One decision of the decision model, whether or not it was overruled afterwards."""

    probabilities: Mapping[str, float]
    expected: str
    right: bool
    sample: str

    @property
    def top(self) -> float:
        return max(self.probabilities.values())


def calibration(forecasts: Sequence[Forecast], independent: Sequence[Forecast] = ()) -> dict[str, Any]:
    """Brier score, expected calibration error and the bins that aren't empty, for at least one forecast.

    Where some forecasts repeat others, the noise floor is that of the `independent` ones.
    """
    bins, independent = _binned(forecasts), independent or forecasts
    gaps = (abs(math.fsum(forecast.right - forecast.top for forecast in members)) for members in bins.values())
    chance_gaps = (_chance_gap([forecast.top for forecast in members]) for members in _binned(independent).values())
    return {
        "decisions": len(forecasts),
        "brier": math.fsum(map(_squared_error, forecasts)) / len(forecasts),
        "ece": math.fsum(gaps) / len(forecasts),
        "ece_noise_floor": math.fsum(chance_gaps) / len(independent),
        "bins": [
            {
                "low": index / BINS,
                "high": (index + 1) / BINS,
                "decisions": len(members),
                "confidence": math.fsum(forecast.top for forecast in members) / len(members),
                "accuracy": sum(forecast.right for forecast in members) / len(members),
            }
            for index, members in sorted(bins.items())
        ],
    }


def threshold(forecasts: Sequence[Forecast], wanted: float) -> dict[str, Any]:
    """The lowest top probability that gives the wanted precision on half of the samples, and how the rest does."""
    choosing = choosing_half(forecast.sample for forecast in forecasts)
    first = [forecast for forecast in forecasts if forecast.sample in choosing]
    second = [forecast for forecast in forecasts if forecast.sample not in choosing]
    lowest = _lowest_top(first, wanted) if second else None
    trusted = [] if lowest is None else [forecast for forecast in second if forecast.top >= lowest]
    correct = sum(forecast.right for forecast in trusted)
    return {
        "wanted": wanted,
        "probability": lowest,
        "chosen_on": len(first),
        "reported_on": len(second),
        "trusted": len(trusted),
        "correct": correct,
        "precision": correct / len(trusted) if trusted else None,
        "coverage": None if lowest is None else len(trusted) / len(second),
    }


def choosing_half(samples: Iterable[str]) -> set[str]:
    """It goes by a digest of each sample's name, so it is the same for every model and every order of play."""
    return set(sorted(set(samples), key=digest)[::2])


def _binned(forecasts: Iterable[Forecast]) -> dict[int, list[Forecast]]:
    bins: dict[int, list[Forecast]] = {}
    for forecast in forecasts:
        bins.setdefault(min(int(forecast.top * BINS), BINS - 1), []).append(forecast)
    return bins


def _lowest_top(forecasts: Sequence[Forecast], wanted: float) -> float | None:
    ranked = sorted(((forecast.top, forecast.right) for forecast in forecasts), reverse=True)
    lowest, correct = None, 0
    for count, (top, right) in enumerate(ranked, 1):
        correct += right
        # A threshold can't part two decisions of one probability.
        last_of_its_kind = count == len(ranked) or ranked[count][0] < top
        if last_of_its_kind and count >= MIN_TRUSTED and correct / count >= wanted:
            lowest = top
    return lowest


def _squared_error(forecast: Forecast) -> float:
    probabilities = {forecast.expected: 0.0, **forecast.probabilities}
    return math.fsum((p - (key == forecast.expected)) ** 2 for key, p in probabilities.items())


def _chance_gap(tops: Sequence[float]) -> float:
    """By how many decisions a perfectly calibrated model would miss its expected count in this bin, on average."""
    # Hits and misses stray from their expectation by the same amount, so count whichever are rarer.
    chances = tops if math.fsum(tops) <= len(tops) / 2 else [1 - top for top in tops]
    mean = math.fsum(chances)
    if mean > _EXACT_UP_TO:
        return math.sqrt(2 / math.pi * math.fsum(chance * (1 - chance) for chance in chances))
    # Shortfalls and excesses balance, so the counts up to the mean are enough.
    counts = [1.0] + [0.0] * int(mean)
    for chance in chances:
        counts = [same * (1 - chance) + fewer * chance for same, fewer in zip(counts, [0.0, *counts], strict=False)]
    return 2 * math.fsum((mean - count) * probability for count, probability in enumerate(counts))
