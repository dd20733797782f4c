"""The rounds that pytest-benchmark gets, and the same made fit for comparing two runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pytest_s1a.analysis.outcome import Outcome
from pytest_s1a.analysis.rows import Row, shared_episodes


class Timings(NamedTuple):
    before: list[float]
    after: list[float]
    recorded_anew: int  # episodes whose calls were given the baseline's latency


def rounds(outcome: Outcome) -> tuple[float, ...]:
    return outcome.rounds or (outcome.seconds,)


def timings(before: Row, after: Row) -> Timings:
    """The rounds of the episodes that both sides played.

    A new recording has the latency of the day and the network that it was made on, which no change of code caused.
    """
    pairs = shared_episodes(before, after)
    return Timings(
        before=[seconds for was, _ in pairs for seconds in rounds(was)],
        after=[seconds for was, now in pairs for seconds in _comparable(was, now)],
        recorded_anew=sum(_recorded_anew(was, now) for was, now in pairs),
    )


def same_cassettes(before: Row, after: Row) -> bool:
    """Whether `after` only replayed what `before` had, so that no model was asked anything."""
    shared = [(was, now) for was, now in shared_episodes(before, after) if now.calls]
    return bool(shared) and all(
        now.cassette and now.cassette == was.cassette and not now.live_calls for was, now in shared
    )


def statistic(field: str, seconds: Iterable[float]) -> float:
    """As pytest-benchmark's own table has it; Hazen's are the quartiles that it takes."""
    import numpy as np

    values = np.array(list(seconds))
    low, first, median, third, high = np.percentile(values, [0, 25, 50, 75, 100], method="hazen")
    spread = values.std(ddof=1) if len(values) > 1 else 0.0
    figures = {"min": low, "max": high, "mean": values.mean(), "median": median, "stddev": spread, "iqr": third - first}
    return float(figures[field])


def _recorded_anew(was: Outcome, now: Outcome) -> bool:
    return now.cassette is not None and now.cassette != was.cassette


def _comparable(was: Outcome, now: Outcome) -> tuple[float, ...]:
    if not _recorded_anew(was, now):
        return rounds(now)
    # Where each round is one call, nothing but latency is left to compare.
    return rounds(was) if now.rounds else (now.seconds - now.waited + was.waited,)
