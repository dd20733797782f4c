"""Do a model's probabilities mean what they say, and above which one may it be trusted?"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_s1a.analysis.thresholds import find_threshold

BINS = 10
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
    """The lowest top probability above which, with 95% confidence, the wanted share of decisions is right."""
    tops, wrong = [forecast.top for forecast in forecasts], [not forecast.right for forecast in forecasts]
    samples = [forecast.sample for forecast in forecasts]
    found, needed = find_threshold(tops, wrong, samples, margin=1 - wanted, among_kept=True)
    trusted = [forecast for forecast in forecasts if found and forecast.top >= found.confidence]
    correct = sum(forecast.right for forecast in trusted)
    return {
        "wanted": wanted,
        "probability": found and found.confidence,
        "escalate_below": found and found.escalate_below,
        "chosen_on": len(forecasts),
        "reported_on": len(forecasts),
        "trusted": len(trusted),
        "correct": correct,
        "precision": found and correct / len(trusted),
        "precision_bound": found and 1 - found.loss_bound,
        "coverage": found and len(trusted) / len(forecasts),
        "needed": needed,
    }


def _binned(forecasts: Iterable[Forecast]) -> dict[int, list[Forecast]]:
    bins: dict[int, list[Forecast]] = {}
    for forecast in forecasts:
        bins.setdefault(min(int(forecast.top * BINS), BINS - 1), []).append(forecast)
    return bins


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
