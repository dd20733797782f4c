"""An episode and its ledger: the one record that every runner produces and every result is derived from."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

Status = Literal["done", "budget", "timeout", "blocked", "error"]
Source = Literal["live", "replay", "mixed", "stand-in", "local"]
Role = Literal["decision", "chat"]
# The ranges hold wherever a record is read from JSON. They keep out NaN, and whatever would overflow a sum.
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]
Number = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e100)]
Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
Metrics = Mapping[str, Annotated[int, msgspec.Meta(gt=-(2**63), lt=2**63 - 1)] | Number | None]

OPENING = "first "  # starts the digest of what a model was first shown, which is its sample's own
# Each starts the name of a metric, before that of an audited site.
SITE_TURNS = "site_turns."
EDITED_TURNS = "edited_turns."


class RowKey(NamedTuple):
    scenario: str
    variant: str
    model: str


class EpisodeKey(NamedTuple):
    """Which episode of a row. In a file it is the seed, or for a later trial "SEED/TRIAL"."""

    seed: int
    trial: int = 1

    def dump(self) -> int | str:
        return self.seed if self.trial == 1 else f"{self.seed}/{self.trial}"

    @classmethod
    def parse(cls, stored: int | str) -> EpisodeKey:
        return cls(*map(int, str(stored).split("/")))


@dataclass(frozen=True, slots=True)
class Call:
    """One request to a model, answered or not. None stands for unknown."""

    role: Role
    purpose: str  # "decision" for a turn that chooses; else such as "escalation", "plan", "value", "answer", "guard"
    source: Literal["live", "replay", "local"]
    seconds: Amount  # the latency; in replay, the recorded one
    waited: Amount  # how much of the episode's clock it took: with a retry's pause, without time in the background
    answered_by: str | None = None
    input_tokens: Count | None = None  # cached ones included
    cached_tokens: Count | None = None
    output_tokens: Count | None = None
    cost_usd: Amount | None = None
    error: str | None = None
    cut: Mapping[str, Count] = field(default_factory=dict)  # what a local model dropped, such as {"state_tokens": 12}
    step: Count = 0  # the place in the trajectory of the step that it led to


@dataclass(frozen=True, slots=True)
class Step:
    """What a model saw and what was chosen, with no timing."""

    state: Any
    options: Mapping[str, str | None]
    key: str | None  # None where no valid answer came
    score: Number  # after the step
    by: Role = "decision"
    probabilities: Mapping[str, Probability] | None = None  # the decision model's, raw; kept when it was overruled
    expected: str | None = None
    sample: str | None = None  # the sample that it belongs to, where that is not the seed
    note: str | None = None  # such as "escalated", or what a rail did


@dataclass(frozen=True, slots=True)
class StoredToolCall:
    id: str
    name: str
    arguments: Mapping[str, Any] | str  # the text, if it is no JSON object


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """One message of an agent's conversation."""

    turn: Count  # the request, from 1, that first held it, or that it is the reply to
    role: str  # system, user, assistant or tool
    text: str
    tool_calls: tuple[StoredToolCall, ...] = ()
    tool_call_id: str | None = None  # of a tool's result
    by: Role | None = None  # who wrote a reply; None for all that the agent sent
    calls: tuple[Count, ...] = ()  # the places in the episode's `calls` of those that a reply took


@dataclass(frozen=True, slots=True)
class Conditions:
    """What an episode was played under. The episodes of one row share them."""

    settings: Mapping[str, Any] = field(default_factory=dict)  # rules, budgets and every setting, defaults too
    model: Mapping[str, Any] = field(default_factory=dict)  # its kind and settings; revision or weights hash if local
    score_range: tuple[Number, Number] | None = None
    directions: Mapping[str, str] = field(default_factory=dict)
    data_name: str | None = None
    data_sha256: str | None = None
    data_size: Count | None = None  # how many samples the whole of the data gives

    def share(self, setting: str, default: float) -> float:
        """A setting from 0 to 1. Under a runner that lacks it, a scenario may use the name for something else."""
        value = self.settings.get(setting)
        return float(value) if isinstance(value, int | float) and 0 <= value <= 1 else default


@dataclass(frozen=True, slots=True, repr=False)
class Episode:
    scenario: str
    variant: str
    model: str
    answered_by: str
    source: Source
    seed: int
    status: Status
    score: Number
    samples: Mapping[str, Number]
    steps: Count
    seconds: Amount
    metrics: Metrics = field(default_factory=dict)
    trajectory: tuple[Step, ...] = ()
    calls: tuple[Call, ...] = ()
    error: str | None = None
    error_kind: Literal["model", "harness"] | None = None
    partial: bool = False  # some of its samples were never reached, and score 0
    custom_endpoint: bool = False  # the answers came from another origin than the model's own
    cassette: str | None = None  # a digest of the recording that it replayed or made
    conditions: Conditions = field(default_factory=Conditions)
    started_at: str = ""  # ISO 8601, UTC
    rounds: tuple[Amount, ...] = ()  # the seconds of each measured call, where those stand for the episode's
    timeline: tuple[Mapping[str, Number], ...] = ()  # per step: "at", the clock at its end, and its profile if any
    frames: tuple[str, ...] = ()  # data URLs: the picture before each step, and the last
    notes: tuple[str, ...] = ()  # caveats that belong beside the score
    log: str = ""  # what openJiuwen logged
    # By the names in `samples`: what each sample is wherever it stands in the data. Empty if only its seed says that.
    identities: Mapping[str, str] = field(default_factory=dict)
    unanswered: tuple[str, ...] = ()  # the samples whose score a failed call decided, and no answer of the model
    queued: bool = False  # its calls held each other up at a server, so its seconds give no speed-up
    trial: Count = 1
    prompts: tuple[str, ...] = ()  # digests of what a model was first shown, and of each system prompt with its tools
    conversation: tuple[StoredMessage, ...] = ()  # under run_app and run_agent; each message once
    tools: tuple[Mapping[str, Any], ...] = ()  # and each tool and format of answer that the agent offered
    score_texts: Mapping[str, str] = field(default_factory=dict)  # what `score` returned beside its numbers
    role_calls: tuple[Call, ...] = ()  # to the models that aren't under test, each with its role as its purpose

    @property
    def key(self) -> EpisodeKey:
        return EpisodeKey(self.seed, self.trial)

    @property
    def row(self) -> RowKey:
        return RowKey(self.scenario, self.variant, self.model)

    @property
    def finished(self) -> bool:
        return self.status == "done"

    @property
    def cost_usd(self) -> float | None:
        return total(call.cost_usd for call in self.calls)

    @property
    def known_cost_usd(self) -> float:
        return math.fsum(call.cost_usd or 0.0 for call in self.calls)

    def __repr__(self) -> str:
        error = f" error={self.error!r}" if self.error else ""
        trial = f" trial={self.trial}" if self.trial > 1 else ""
        return (
            f"<Episode {self.scenario} {self.model} seed={self.seed}{trial} status={self.status} "
            f"score={self.score:g} steps={self.steps}{error}>"
        )

    def to_json(self) -> dict[str, Any]:
        """Only dicts, lists and scalars, so that it can cross between processes."""
        return {name: _plain(getattr(self, name)) for name in self.__dataclass_fields__}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Episode:
        """The inverse of `to_json`. Keys that a later release added are passed over."""
        return msgspec.convert(data, cls)


_ESCAPE = re.compile(
    r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..))"
)  # a backslash, a surrogate pair, or half of one
_Part = Call | Step | StoredMessage | StoredToolCall | Conditions


def episode_text(episode: Episode) -> str:
    """`to_json` as ASCII text. Neither this nor its inverse holds all the dicts: 85 MB for 30,000 cases."""
    text = json.dumps(episode, default=_fields_or_text, separators=(",", ":"))
    return _ESCAPE.sub(lambda found: "?" if found["half"] else found[0], text)  # no strict reader takes such a half


def episode_from_text(text: str) -> Episode:
    return msgspec.json.decode(text, type=Episode)


def _fields_or_text(value: Any) -> Any:
    if isinstance(value, _Part | Episode):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    return str(value)


def total(amounts: Iterable[float | None]) -> float | None:
    """A sum that is unknown as soon as one of its parts is."""
    parts = list(amounts)
    known = [part for part in parts if part is not None]
    return math.fsum(known) if len(known) == len(parts) else None


def count(amounts: list[int | None]) -> int | None:
    """A sum of tokens, which is unknown if a part is."""
    whole = total(amounts)
    return None if whole is None else int(whole)


def _plain(value: Any) -> Any:
    """Unlike `dataclasses.asdict`, it copies no state."""
    if isinstance(value, _Part):
        return {name: _plain(getattr(value, name)) for name in value.__dataclass_fields__}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
