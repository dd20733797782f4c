"""The samples that came out otherwise than in a baseline, and where their episodes first differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Generic, TypeVar

from pytest_s1a.analysis.outcome import Outcome, ReplyDigest, StepDigest
from pytest_s1a.analysis.pairs import Paired
from pytest_s1a.analysis.rows import Row, shared_episodes

T = TypeVar("T", StepDigest, ReplyDigest)


@dataclass(frozen=True)
class Departure(Generic[T]):
    """A step or a turn, counted from 1, at which two episodes differ. A side that had ended has None."""

    number: int
    before: T | None
    after: T | None


@dataclass(frozen=True)
class Change:
    """One sample. The episodes are those of its trial that changed most."""

    sample: str
    before: float
    after: float
    episodes: tuple[Outcome, Outcome] | None
    step: Departure[StepDigest] | None
    # Of an agent: the first turn that differs, and the first whose tool calls do, if that is a later one.
    turns: tuple[Departure[ReplyDigest], ...]


def changes(before: Row, after: Row) -> list[Change]:
    """The shared samples whose score, moves or replies changed, the worst first."""
    score = Paired.of(before, after, "score")
    trials: dict[str, list[tuple[Outcome, Outcome]]] = {}
    for was, now in shared_episodes(before, after):
        for name in was.samples.keys() & now.samples.keys():
            trials.setdefault(name, []).append((was, now))
    found = []
    for name, difference in score.differences.items():
        change = _change(name, score, trials.get(name, ()))
        if difference or change.step or change.turns:
            found.append(change)
    return sorted(found, key=lambda change: (change.after == change.before, change.after - change.before))


def _change(name: str, score: Paired, trials: Sequence[tuple[Outcome, Outcome]]) -> Change:
    sign = 1 if score.differences[name] > 0 else -1
    found = []
    for was, now in trials:
        step = next(_departures(_choices(was, name), _choices(now, name)), None)
        turns = _turns(was.replies, now.replies)
        rank = sign * (now.samples[name] - was.samples[name]), bool(step or turns)
        found.append((rank, (was, now), step, turns))
    _, episodes, step, turns = max(found, key=lambda one: one[0], default=(None, None, None, ()))
    return Change(name, score.before[name], score.after[name], episodes, step, turns)


def _choices(outcome: Outcome, sample: str) -> list[StepDigest]:
    """Its moves without their labels, which are no part of what a model did."""
    return [move._replace(expected=None) for move in outcome.moves.get(sample, ())]


def _turns(before: Sequence[ReplyDigest], after: Sequence[ReplyDigest]) -> tuple[Departure[ReplyDigest], ...]:
    """A new recording words nearly every reply anew, which alone would hide the call that changed."""
    if not (before and after):
        return ()
    every = list(_departures(before, after))
    of_calls = [one for one in every if _calls(one.before) != _calls(one.after)]
    return tuple(dict.fromkeys([*every[:1], *of_calls[:1]]))


def _calls(reply: ReplyDigest | None) -> tuple[str, str] | None:
    return (reply.tools, reply.arguments) if reply and reply.tools else None


def _departures(before: Sequence[T], after: Sequence[T]) -> Iterator[Departure[T]]:
    places = enumerate(zip_longest(before, after), start=1)
    return (Departure(number, old, new) for number, (old, new) in places if old != new)
