"""What a row keeps of an episode: its numbers and its moves, without states, pictures or logs."""

from __future__ import annotations

import json
import math
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pytest_s1a.analysis.decisions import TimedDecision, timed_decisions
from pytest_s1a.analysis.statistics import latencies, mean
from pytest_s1a.core.episode import (
    Amount,
    Count,
    Episode,
    EpisodeKey,
    Metrics,
    Number,
    Source,
    Status,
    Step,
    count,
    total,
)
from pytest_s1a.core.fallbacks import FALLBACK, NOT_SENT, cause_of, is_fallback
from pytest_s1a.core.text import printable

_ERROR_LENGTH = 200
_DIGEST_LENGTH = 12  # enough to tell two recordings of one episode apart


class StepDigest(NamedTuple):
    seen: str  # a checksum of the state and the options
    key: str | None
    expected: str | None = None


class ReplyDigest(NamedTuple):
    """One turn of an agent's conversation, as checksums."""

    seen: str  # of what came in since the turn before, without the system prompt
    text: str
    arguments: str
    tools: str  # the names of those that were called


class RoleUse(NamedTuple):
    """What a model that isn't under test did in an episode."""

    calls: Count
    cost_usd: Amount | None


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
    trial: Count = 1
    chat_steps: Count = 0  # those that the chat model chose
    prompts: tuple[str, ...] = ()
    replies: tuple[ReplyDigest, ...] = ()
    roles: Mapping[str, RoleUse] = field(default_factory=dict)
    # A saved run holds the row's figures in place of these three.
    decision_seconds: tuple[float, ...] = ()
    labelled: tuple[Labelled, ...] = ()
    decisions: tuple[TimedDecision, ...] | None = None

    @property
    def key(self) -> EpisodeKey:
        return EpisodeKey(self.seed, self.trial)

    @property
    def score(self) -> float:
        return mean(self.samples.values()) if self.samples else 0.0

    @property
    def is_of_agent(self) -> bool:
        """Whether it was played under run_app or run_agent."""
        return "decided_share" in self.metrics

    @property
    def turns_taken(self) -> tuple[int, int]:
        """How many turns the decision model took, and how many the chat model."""
        if self.is_of_agent:
            turns, decided, passed = (self.metrics.get(name) or 0 for name in ("turns", "decided_share", "chat_share"))
            return round(turns * decided), round(turns * passed)
        answered = sum(move.key is not None for made in self.moves.values() for move in made)
        return answered - self.chat_steps, self.chat_steps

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
        independent = timed_decisions(episode)  # first, so that what follows can use the memory that this frees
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
            trial=episode.trial,
            chat_steps=sum(step.by == "chat" and step.key is not None for step in episode.trajectory),
            prompts=episode.prompts,
            replies=reply_digests(episode),
            roles=_roles(episode),
            decision_seconds=episode.rounds or _decision_seconds(episode),
            labelled=tuple(labelled),
            decisions=independent,
        )


def infer_unanswered(outcome: Outcome) -> tuple[str, ...]:
    """For a stored episode that doesn't list them: a model's error, or a timeout before the first step."""
    stuck = outcome.status == "timeout" and outcome.calls and not outcome.steps
    if outcome.error_kind != "model" and not stuck:
        return ()
    keyless = tuple(name for name, made in outcome.moves.items() if any(move.key is None for move in made))
    return keyless if keyless and not outcome.is_one_sample else tuple(outcome.samples)


def _roles(episode: Episode) -> dict[str, RoleUse]:
    costs: dict[str, list[float | None]] = {}
    for call in episode.role_calls:
        costs.setdefault(call.purpose, []).append(call.cost_usd)
    return {role: RoleUse(len(each), total(each)) for role, each in costs.items()}


def _moves(episode: Episode) -> dict[str, tuple[StepDigest, ...]]:
    moves: dict[str, list[StepDigest]] = {}
    for step in episode.trajectory:
        digest = StepDigest(_checksum([step.state, step.options]), step.key, step.expected)
        moves.setdefault(step.sample or str(episode.seed), []).append(digest)
    return {sample: tuple(made) for sample, made in moves.items()}


def reply_digests(episode: Episode) -> tuple[ReplyDigest, ...]:
    found = []
    news: list[str] = []
    for message in episode.conversation:
        if message.by:
            arguments = json.dumps([call.arguments for call in message.tool_calls], sort_keys=True)
            tools = ", ".join(call.name for call in message.tool_calls)
            found.append(ReplyDigest(_checksum(news), _checksum(message.text), _checksum(arguments), tools))
            news = []
        elif message.role != "system":
            news.append(message.text)
    return tuple(found)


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


def _checksum(value: Any) -> str:
    return f"{zlib.crc32(json.dumps(value, default=str).encode()) & 0xFFFF:04x}"
