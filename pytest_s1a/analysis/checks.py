"""One verdict: one row against its reference, on one margin."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

from pytest_s1a.analysis import statistics, timing
from pytest_s1a.analysis.margins import RECALL, Margin
from pytest_s1a.analysis.matching import Match, match
from pytest_s1a.analysis.outcome import Outcome
from pytest_s1a.analysis.pairs import WHOLE_ROW, Paired, is_by_sample, is_one_figure, values
from pytest_s1a.analysis.rows import PASS_METRICS, Row, shared_episodes
from pytest_s1a.analysis.unanswered import Sides

Verdict = Literal["invalid", "new", "regressed", "pass", "inconclusive"]
Reason = Literal[
    # why nothing was compared
    "flawed", "flawed reference", "other data", "stand-in", "lacks samples", "lacks metric", "no seed in common",
    "other trials", "unknown cost", "unknown direction", "new row", "new metric",
    # how it was compared
    "counted", "repeatable", "timed", "time noise", "one figure", "other cases", "tested",
    # why the comparison doesn't hold
    "covers little", "unanswered", "relabelled",
]  # fmt: skip

TIME = "time:"  # starts the metric of a timing check, as in "time:median"
TIME_NOISE = 0.025  # seconds; a busy CI machine moves an episode's own clock by about this much
_ROUNDING = 1e-9  # a loss of exactly the margin is within it, however the sums were rounded


def is_flawed(row: Row) -> bool:
    """Whether its figures can't be judged, whatever they are compared with."""
    is_unmeasured = row.took_no_turn or row.lost_sites
    return bool(row.broken or row.skipped or row.stale or is_unmeasured or not (row.played and row.finished))


@dataclass(frozen=True, eq=False)
class Pair:
    before: Row | None
    after: Row
    saved: bool  # whether `before` is the same row of a saved run, and not another model or variant

    @cached_property
    def match(self) -> Match:
        return match(self.before or Row(self.after.key), self.after)

    @cached_property
    def sides(self) -> Sides:
        before = self.match.before
        old, new = _failures(before), _failures(self.after)
        settled = frozenset(name for name in old if old[name] == new.get(name))
        return Sides(before, self.after, settled if self.repeatable else frozenset())

    @cached_property
    def repeatable(self) -> bool:
        """Whether no model drew its answers anew, so that there is no noise to test against."""
        shared = shared_episodes(self.match.before, self.after)
        return self.saved and self.has_same_trials and all(self._same_draw(was, now) for was, now in shared)

    @cached_property
    def has_same_trials(self) -> bool:
        old, new = self.match.before.trial_counts, self.after.trial_counts
        return all(old[seed] == new[seed] for seed in old.keys() & new.keys())

    def _same_draw(self, was: Outcome, now: Outcome) -> bool:
        if not now.live_calls and now.source not in ("live", "mixed") and now.cassette in (None, was.cassette):
            return True
        # New cases are asked live and join the episode's cassette, which changes its digest.
        grew = self.match.data_changed and not now.is_one_sample and now.source != "live"
        return grew and all(_keys(was, name) == _keys(now, name) for name in was.moves)

    @cached_property
    def coverage(self) -> tuple[int, int]:
        """How many samples both sides answered, and how many the larger side has with nothing deselected."""
        answered = [row.samples.keys() - row.unanswered for row in (self.match.before, self.after)]
        rows = [row for row in (self.before, self.after) if row and row.played]
        sizes = [len(row.samples) * (row.episodes + len(row.deselected)) // row.episodes for row in rows]
        return len(answered[0] & answered[1]), max(sizes, default=0)

    @cached_property
    def obstacle(self) -> Reason | None:
        """What keeps the two rows from being compared on any metric."""
        before, after = self.before, self.after
        if is_flawed(after):
            return "flawed"
        if before is None:
            return None
        if is_flawed(before):
            return "flawed reference"
        if self.match.data_changed and not self.match.by_identity:
            return "other data"
        same_kind = before.conditions.model.get("kind") == after.conditions.model.get("kind")
        custom = any(row.mark == "custom endpoint" for row in (before, after))
        if (before.source == "stand-in") != (after.source == "stand-in") and (self.saved or (same_kind and not custom)):
            return "stand-in"
        # Only what has left the data counts as removed, and not what this run didn't get to.
        expected = min(after.conditions.data_size or 0, len(before.trial_counts))
        played_less = after.deselected or len(after.trial_counts) < expected
        if self.lacking and (played_less or not self.match.data_changed):
            return "lacks samples"
        unplayed = self.match.before.by_key.keys() - after.by_key.keys()
        if self.saved and any(key.seed in after.trial_counts for key in unplayed):
            return "other trials"
        return None if self.match.before.played else "covers little"

    @property
    def lacking(self) -> list[str]:
        return [*self.match.removed, *(name for name in self.match.before.samples if name not in self.after.samples)]


def _failures(row: Row) -> dict[str, set[object]]:
    """By unanswered sample, what tells one way of failing from another."""
    found: dict[str, set[object]] = {}
    for one in row.outcomes:
        for name in one.samples.keys() & one.unanswered:
            way = (one.steps, one.cost_usd) if one.is_one_sample else None
            found.setdefault(name, set()).add((one.trial, one.samples[name], way))
    return found


def _keys(outcome: Outcome, sample: str) -> list[str]:
    return sorted(move.key or "" for move in outcome.moves.get(sample, ()))


@dataclass(frozen=True)
class Check:
    pair: Pair
    margin: Margin
    verdict: Verdict
    reason: Reason
    baseline: float | None = None
    value: float | None = None
    n: int | None = None
    difference_ci95: statistics.Interval | None = None
    p: float | None = None
    needed: int | None = None  # about how many samples would settle an inconclusive check
    needed_trials: int | None = None  # or how many trials of each of these
    beyond_margin: bool = False  # of an inconclusive check: the fall is larger than the margin

    @property
    def row(self) -> Row:
        return self.pair.after


def precluded(pair: Pair, margin: Margin) -> Check | None:
    """The verdict, if there is nothing to compare."""
    before, after, metric, check = pair.before, pair.after, margin.metric, partial(Check, pair, margin)
    if pair.obstacle:
        return check("invalid", pair.obstacle)
    if metric == "cost" and any(row and row.cost_usd is None for row in (before, after)):
        return check("invalid", "unknown cost")
    if not metric.startswith(TIME) and not margin.better(after):
        return check("invalid", "unknown direction")
    if before is None:
        return check("new", "new row")
    if metric == "errors" or metric.startswith(TIME):
        return None
    if metric in PASS_METRICS and is_by_sample(after, metric) and not pair.has_same_trials:
        return check("invalid", "other trials")
    if not (old := values(pair.match.before, metric)):
        return check("new", "new metric")
    shared = pair.sides.paired(metric)
    # In a game, which labels come up depends on the play.
    if not shared or (old.keys() - shared.before.keys() and not metric.startswith(RECALL)):
        return check("invalid", "lacks metric")
    return None


def method(pair: Pair, metric: str) -> Reason:
    if metric.startswith(TIME):
        return "timed"
    one_figure = is_one_figure(pair.after, metric)
    if metric == "errors" or (one_figure and metric == "failures"):
        return "counted"
    one_figure = one_figure or WHOLE_ROW in values(pair.match.before, metric).keys() - pair.after.samples.keys()
    if one_figure and pair.match.data_changed and (pair.match.added or pair.match.removed or pair.match.relabelled):
        return "other cases"
    return "repeatable" if pair.repeatable else "one figure" if one_figure else "tested"


def compare(pair: Pair, margin: Margin, alpha: float) -> Check:
    """The verdict on the figures as they are, if neither failed calls nor changed labels have made it."""
    sides, how = pair.sides, method(pair, margin.metric)
    decide = partial(_decide, pair, margin, how, alpha)
    check = decide(sides, 0)
    regressed = check.verdict == "regressed"
    covered, whole = pair.coverage
    if 2 * covered <= whole and (pair.match.data_changed or not regressed):
        return Check(pair, margin, "invalid", "covers little")
    has_gaps = how == "counted" or sides.before.unanswered or sides.after.unanswered
    leaning = decide(sides, 1 if regressed else -1) if has_gaps else check
    if leaning.verdict != check.verdict:
        return Check(pair, margin, "invalid", "unanswered")
    if leaning.beyond_margin and not check.beyond_margin:
        check = Check(pair, margin, "inconclusive", "unanswered", beyond_margin=True)
    if pair.match.by_old_labels and not regressed:
        earlier = decide(Sides(*pair.match.by_old_labels, sides.settled), -1)
        if earlier.verdict == "regressed":
            return Check(pair, margin, "invalid", "relabelled")
        is_worse = check.verdict == "pass" or (earlier.beyond_margin and not check.beyond_margin)
        if earlier.verdict == "inconclusive" and is_worse:
            return Check(pair, margin, "inconclusive", "relabelled", beyond_margin=earlier.beyond_margin)
    return check


def _decide(pair: Pair, margin: Margin, how: Reason, alpha: float, sides: Sides, lean: int) -> Check:
    if how == "timed":
        return _timed(pair, margin, sides.timings(lean))
    # The reference's failed calls make no room for the judged row's, which are what is counted.
    spared = sides.provider_errors(replayed=pair.repeatable) if how == "counted" and lean < 0 else 0
    if margin.metric == "errors":
        return _by_size(pair, margin, how, sides.before.errors - spared, pair.after.errors, pair.after.episodes)
    sign = 1 if margin.better(pair.after) == "higher" else -1
    paired = sides.paired(margin.metric, lean if how in ("repeatable", "tested") else 0, sign)
    if not paired:
        return Check(pair, margin, "invalid", "unanswered")
    if how == "tested":
        return _tested(pair, margin, paired, sign, alpha)
    old, new = paired.mean_before, paired.mean_after
    if how in ("one figure", "other cases"):
        beyond = _exceeds(sign * (old - new), margin.allowed(old), old)
        return Check(pair, margin, "inconclusive", how, old, new, 1, beyond_margin=beyond)
    return _by_size(pair, margin, how, 0 if spared else old, new, len(paired))


def _by_size(pair: Pair, margin: Margin, reason: Reason, old: float, new: float, count: int) -> Check:
    worse = _exceeds(old - new if margin.better(pair.after) == "higher" else new - old, margin.allowed(old), old)
    return Check(pair, margin, "regressed" if worse else "pass", reason, old, new, count)


def _timed(pair: Pair, limit: Margin, timings: timing.Timings) -> Check:
    if not timings.after:
        return Check(pair, limit, "invalid", "no seed in common")
    old, new = (timing.statistic(limit.metric.removeprefix(TIME), side) for side in (timings.before, timings.after))
    over = _exceeds(new - old, limit.allowed(old), old)
    if over and new - old < TIME_NOISE:
        return Check(pair, limit, "pass", "time noise", old, new, len(timings.after))
    return Check(pair, limit, "regressed" if over else "pass", "timed", old, new, len(timings.after))


def _tested(pair: Pair, margin: Margin, paired: Paired, sign: int, alpha: float) -> Check:
    gains = [sign * difference for difference in paired.differences.values()]
    allowed, interval = margin.allowed(paired.mean_before), paired.interval
    beyond = _exceeds(-statistics.mean(gains), allowed, paired.mean_before)
    p = statistics.sign_flip_p(gains) if beyond else None
    check = Check(pair, margin, "pass", "tested", paired.mean_before, paired.mean_after, len(paired), interval, p)
    # Too few for any test among many labels, yet noise loses them all less than once in a thousand.
    has_collapsed = beyond and margin.metric.startswith(RECALL) and len(gains) >= 5 and set(gains) == {-1.0}
    if has_collapsed or (p is not None and p <= alpha):
        return replace(check, verdict="regressed")
    if interval and not _exceeds(-min(sign * end for end in interval), allowed, paired.mean_before):
        return check
    needs: Callable[[list[float]], int | None] = partial(statistics.samples_to_pass, width=paired.width, margin=allowed)
    if beyond:
        needs = partial(statistics.samples_to_fail, alpha=alpha)
    needed = needs(gains)
    repeats = statistics.repeats_to_settle(gains, _noise(pair), needs) if margin.metric == "score" else None
    return replace(
        check,
        verdict="inconclusive",
        needed=needed and max(needed, len(gains) + 1),
        needed_trials=repeats and repeats * pair.after.trials,
        beyond_margin=beyond,
    )


def _noise(pair: Pair) -> float | None:
    """The variance of a sample's change in score that its trials show to be chance. None without trials."""
    old, new = (statistics.noise_of_means(row.scores.values()) for row in (pair.match.before, pair.after))
    return None if old is None or new is None else old + new


def _exceeds(loss: float, allowed: float, scale: float) -> bool:
    return loss > allowed and not math.isclose(loss, allowed, rel_tol=_ROUNDING, abs_tol=_ROUNDING * abs(scale))
