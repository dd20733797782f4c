"""What a row keeps of an episode: its numbers and its moves, without states, pictures or logs."""

from __future__ import annotations

import json
import math
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pytest_s1a.analysis.statistics import latencies
from pytest_s1a.analysis.trials import Trial, trials
from pytest_s1a.core.episode import Amount, Count, Episode, Metrics, Number, Source, Status, Step, count
from pytest_s1a.core.fallbacks import FALLBACK, NOT_SENT, cause_of, is_fallback
from pytest_s1a.core.text import printable

_ERROR_LENGTH = 200
_DIGEST_LENGTH = 12  # enough to tell two recordings of one episode apart


class StepDigest(NamedTuple):
    seen: str  # a checksum of the state and the options
    key: str | None
    expected: str | None = None


class Labelled(NamedTuple):
    sample: str
    step: Step


@dataclass(frozen=True, slots=True)
class Outcome:
    seed: int
    samples: Mapping[str, Number]
    steps: Count
    seconds: Amount
    source: Source = "local"
    answered_by: str = ""
    status: Status = "done"
    error: str | None = None
    error_kind: str | None = None
    partial: bool = False
    cassette: str | None = None
    calls: Count = 0
    live_calls: Count = 0
    chat_calls: Count = 0
    waited: Amount = 0.0  # the part of `seconds` spent on calls over HTTP
    cost_usd: Amount | None = 0.0
    known_cost_usd: Amount = 0.0
    input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    cut: Mapping[str, Count] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    metrics: Metrics = field(default_factory=dict)
    rounds: tuple[Amount, ...] = ()
    moves: Mapping[str, tuple[StepDigest, ...]] = field(default_factory=dict)  # by sample
    accuracy: Mapping[str, Number] = field(default_factory=dict)  # by sample: the share of its keys that were expected
    identities: Mapping[str, str] = field(default_factory=dict)  # by sample
    unanswered: tuple[str, ...] = ()
    fallbacks: Mapping[str, Count] = field(default_factory=dict)  # turns, by cause
    fell_back: tuple[str, ...] = ()  # those of `unanswered` that have a score all the same: the chat model's
    queued: bool = False
    # A saved run holds the row's figures in place of these three.
    decision_seconds: tuple[float, ...] = ()
    labelled: tuple[Labelled, ...] = ()
    trials: tuple[Trial, ...] | None = None

    @property
    def failed(self) -> bool:
        return self.status == "error" or self.error_kind is not None

    @property
    def is_one_sample(self) -> bool:
        """Whether the episode is its own sample, and not a series of cases."""
        return len(self.samples) == 1 and str(self.seed) in self.samples

    @classmethod
    def of(cls, episode: Episode) -> Outcome:
        calls, fell_back = [call for call in episode.calls if call.error != NOT_SENT], _fell_back(episode)
        independent = trials(episode)  # first, so that what follows can use the memory that this frees
        moves = _moves(episode)
        labelled = []
        menus: dict[tuple[str, ...], dict[str, None]] = {}  # most steps share theirs
        for step in episode.trajectory:
            if step.expected is not None:
                menu = menus.setdefault(tuple(step.options), dict.fromkeys(step.options))
                bare = replace(step, state=None, options=menu, note=None)
                labelled.append(Labelled(step.sample or str(episode.seed), bare))
        cut: Counter[str] = Counter()
        for call in calls:
            cut.update(call.cut)
        return cls(
            seed=episode.seed,
            samples=episode.samples,
            steps=episode.steps,
            seconds=episode.seconds,
            source=episode.source,
            answered_by=episode.answered_by,
            status=episode.status,
            error=printable(episode.error.strip().partition("\n")[0], _ERROR_LENGTH) if episode.error else None,
            error_kind=episode.error_kind,
            partial=episode.partial,
            cassette=episode.cassette and episode.cassette[-_DIGEST_LENGTH:],
            calls=len(calls),
            live_calls=sum(call.source == "live" for call in calls),
            chat_calls=sum(call.role == "chat" for call in calls),
            waited=math.fsum(call.waited for call in calls if call.source != "local"),
            cost_usd=episode.cost_usd,
            known_cost_usd=episode.known_cost_usd,
            input_tokens=count([call.input_tokens for call in calls]),
            output_tokens=count([call.output_tokens for call in calls]),
            cut=dict(+cut),
            notes=episode.notes,
            metrics=episode.metrics,
            rounds=episode.rounds,
            moves=moves,
            accuracy=_accuracy(moves),
            identities=episode.identities,
            unanswered=episode.unanswered + fell_back,
            fallbacks=dict(Counter(cause_of(call) for call in episode.calls if is_fallback(call))),
            fell_back=fell_back,
            queued=episode.queued,
            decision_seconds=episode.rounds or _decision_seconds(episode),
            labelled=tuple(labelled),
            trials=independent,
        )


def infer_unanswered(outcome: Outcome) -> tuple[str, ...]:
    """For a stored episode that doesn't list them: a model's error, or a timeout before the first step."""
    stuck = outcome.status == "timeout" and outcome.calls and not outcome.steps
    if outcome.error_kind != "model" and not stuck:
        return ()
    keyless = tuple(name for name, made in outcome.moves.items() if any(move.key is None for move in made))
    return keyless if keyless and not outcome.is_one_sample else tuple(outcome.samples)


def _moves(episode: Episode) -> dict[str, tuple[StepDigest, ...]]:
    moves: dict[str, list[StepDigest]] = {}
    for step in episode.trajectory:
        digest = StepDigest(_checksum(step), step.key, step.expected)
        moves.setdefault(step.sample or str(episode.seed), []).append(digest)
    return {sample: tuple(made) for sample, made in moves.items()}


def _accuracy(moves: Mapping[str, tuple[StepDigest, ...]]) -> dict[str, float]:
    found = {}
    for sample, made in moves.items():
        if hits := [move.key == move.expected for move in made if move.expected is not None]:
            found[sample] = sum(hits) / len(hits)
    return found


def _fell_back(episode: Episode) -> tuple[str, ...]:
    """The samples with a fallback in them. Their scores are no evidence for the model, since an outage gives any
    hybrid its chat model's score, so the gate has to hold without them as it does without unanswered ones."""
    steps, found = episode.trajectory, set[str | None]()
    of_cases = any(step.sample for step in steps)
    for call in filter(is_fallback, episode.calls):
        # A later pass over the cases has no step, and no part in the score.
        found |= {step.sample for step in steps[call.step : call.step + 1]} if of_cases else set(episode.samples)
    return tuple(name for name in episode.samples if name in found and name not in episode.unanswered)


def _decision_seconds(episode: Episode) -> tuple[float, ...]:
    """A decision took all of the decision model's requests for its step, and the chat call that took over from them."""
    decisions: list[tuple[float, bool]] = []
    places: dict[int, int] = {}  # in `decisions`, by step
    for call in episode.calls:
        chooses = call.purpose == "decision" or is_fallback(call)
        if chooses and (call.role == "chat" or call.step not in places):
            places[call.step] = len(decisions)
            decisions.append((call.seconds, call.error is None))
        elif (chooses or call.purpose in ("escalation", FALLBACK)) and decisions:
            place = places.get(call.step, -1)
            decisions[place] = decisions[place][0] + call.seconds, call.error is None
    return tuple(latencies(decisions))


def _checksum(step: Step) -> str:
    seen = json.dumps([step.state, step.options], default=str)
    return f"{zlib.crc32(seen.encode()) & 0xFFFF:04x}"
