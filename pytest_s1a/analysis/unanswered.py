"""What two rows' figures could have been, had their failed calls been answered.

`lean` says in whose favour: -1 takes the reference at its best and the judged row at its worst, and 1 the reverse.

For a score, an accuracy or a recall, best and worst are the ends of the range, or without one the extremes that were
seen. For costs, steps, time and a scenario's metrics, they are the extremes among both sides' answered episodes. Under
`evaluate`, a total is scaled by the share of cases that were answered. Nothing bounds a figure of the whole row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from pytest_s1a.analysis import statistics, timing
from pytest_s1a.analysis.outcome import Outcome
from pytest_s1a.analysis.pairs import WHOLE_ROW, Paired, is_by_sample, range_of, values
from pytest_s1a.analysis.rows import Row

_SUMS = ("cost", "steps", "calls")  # an episode's value is the sum over its cases


@dataclass(frozen=True)
class Sides:
    """Two rows that name their samples alike."""

    before: Row
    after: Row
    settled: frozenset[str] = frozenset()  # unanswered on both sides, by the same failure, repeated

    def open(self, row: Row) -> frozenset[str]:
        """Its shared samples that could have come out otherwise."""
        return (row.unanswered - self.settled) & self.before.samples.keys()

    def paired(self, metric: str, lean: int = 0, sign: int = 1) -> Paired | None:
        """`sign` is 1 if higher is better, else -1. None if nothing bounds the metric."""
        old, new = dict(values(self.before, metric)), dict(values(self.after, metric))
        old_open, new_open = self._shares(self.before, metric), self._shares(self.after, metric)
        # A failed episode may have no value at all, and leaving it out would hide the other side's.
        old |= {name: new[name] for name in old_open if name in new and name not in old}
        new |= {name: old[name] for name in new_open if name in old and name not in new}
        old = {name: value for name, value in old.items() if name in new}
        new = {name: new[name] for name in old}
        declared = range_of(self.after, metric)
        if lean and old:
            seen = [v for side, gaps in ((old, old_open), (new, new_open)) for k, v in side.items() if k not in gaps]
            seen = seen or [*old.values(), *new.values()]
            low, high = statistics.bounds(seen, declared) or (min(seen), max(seen))
            for side, gaps, up in ((old, old_open, lean * sign < 0), (new, new_open, lean * sign > 0)):
                for name in gaps.keys() & side.keys():
                    if gaps[name] == 1:
                        side[name] = max(side[name], high) if up else min(side[name], low)
                    elif metric in _SUMS:
                        side[name] *= 1 / (1 - gaps[name]) if up else 1 - gaps[name]
                    else:
                        return None
        return Paired(old, new, declared)

    def provider_errors(self, *, replayed: bool) -> int:
        """How many of the reference's episodes may have ended in an error that wasn't its model's.

        A series of cases also makes requests that are no sample, such as those that time it.
        """
        failed = (outcome for outcome in self.before.outcomes if outcome.failed)
        return sum(self._share(one) > 0 or not (one.is_one_sample or replayed) for one in failed)

    def timings(self, lean: int = 0) -> timing.Timings:
        if not lean:
            return timing.timings(self.before, self.after)
        outcomes = (*self.before.outcomes, *self.after.outcomes)
        seen = [s for one in [one for one in outcomes if not one.unanswered] or outcomes for s in timing.rounds(one)]
        ends = min(seen), max(seen)
        return timing.timings(self._retimed(self.before, ends, lean > 0), self._retimed(self.after, ends, lean < 0))

    def _retimed(self, row: Row, ends: statistics.Interval, up: bool) -> Row:
        def retime(outcome: Outcome) -> Outcome:
            rounds = sorted(timing.rounds(outcome), reverse=not up)
            # Only a cassette repeats how long a failure took.
            share = (self if outcome.cassette else replace(self, settled=frozenset()))._share(outcome)
            if not (failed := math.ceil(share * len(rounds))):
                return outcome
            rounds[:failed] = [max(one, ends[1]) if up else min(one, ends[0]) for one in rounds[:failed]]
            if outcome.rounds:
                return replace(outcome, rounds=tuple(rounds))
            return replace(outcome, seconds=rounds[0], waited=min(outcome.waited, rounds[0]))

        return replace(row, outcomes=tuple(map(retime, row.outcomes)))

    def _shares(self, row: Row, metric: str) -> dict[str, float]:
        """For each of the metric's values that a failed call had a part in, how large a part."""
        if is_by_sample(self.before, metric) or is_by_sample(self.after, metric):
            return dict.fromkeys(self.open(row), 1.0)
        shares = {str(outcome.seed): share for outcome in row.outcomes if (share := self._share(outcome))}
        return shares | {WHOLE_ROW: statistics.mean([*shares.values(), 0.0])} if shares else {}  # a part, never all

    def _share(self, outcome: Outcome) -> float:
        failed = {name for name in outcome.unanswered if name in outcome.samples} - self.settled
        return len(failed) / len(outcome.samples) if failed else 0.0
