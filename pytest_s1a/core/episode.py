"""An episode and its ledger: the one record that every runner produces and every result is derived from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

Status = Literal["done", "budget", "timeout", "blocked", "error"]
Source = Literal["live", "replay", "mixed", "stand-in", "local"]
Role = Literal["decision", "chat"]


class RowKey(NamedTuple):
    scenario: str
    variant: str
    model: str


@dataclass(frozen=True, slots=True)
class Call:
    """One request to a model, answered or not. None stands for unknown."""

    role: Role
    purpose: str  # "decision" for a turn that chooses; else such as "escalation", "plan", "value", "answer", "guard"
    source: Literal["live", "replay", "local"]
    seconds: float  # the latency; in replay, the recorded one
    waited: float  # how much of the episode's clock it took: with a retry's pause, without time in the background
    answered_by: str | None = None
    input_tokens: int | None = None  # cached ones included
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    error: str | None = None
    cut: Mapping[str, int] = field(default_factory=dict)  # what a local model dropped, such as {"state_tokens": 12}
    step: int = 0  # how many entries the trajectory had when the call began


@dataclass(frozen=True, slots=True)
class Step:
    """What a model saw and what was chosen, with no timing."""

    state: Any
    options: Mapping[str, str | None]
    key: str | None  # None where no valid answer came
    score: float  # after the step
    by: Role = "decision"
    probabilities: Mapping[str, float] | None = None  # the decision model's, raw; kept when it was overruled
    expected: str | None = None
    sample: str | None = None  # the sample that it belongs to, where that is not the seed
    note: str | None = None  # such as "escalated", or what a rail did


@dataclass(frozen=True, slots=True)
class Conditions:
    """What an episode was played under. The episodes of one row share them."""

    settings: Mapping[str, Any] = field(default_factory=dict)  # rules, budgets and every setting, defaults too
    model: Mapping[str, Any] = field(default_factory=dict)  # its kind and settings; revision or weights hash if local
    score_range: tuple[float, float] | None = None
    directions: Mapping[str, str] = field(default_factory=dict)
    data_name: str | None = None
    data_sha256: str | None = None
    data_size: int | None = None  # how many samples the whole of the data gives

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Conditions:
        values = _known(cls, data)
        if values.get("score_range") is not None:
            values["score_range"] = tuple(values["score_range"])
        return cls(**values)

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
    score: float
    samples: Mapping[str, float]
    steps: int
    seconds: float
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    trajectory: tuple[Step, ...] = ()
    calls: tuple[Call, ...] = ()
    error: str | None = None
    error_kind: Literal["model", "harness"] | None = None
    partial: bool = False  # some of its samples were never reached, and score 0
    custom_endpoint: bool = False  # the answers came from another origin than the model's own
    cassette: str | None = None  # a digest of the recording that it replayed or made
    conditions: Conditions = field(default_factory=Conditions)
    started_at: str = ""  # ISO 8601, UTC
    rounds: tuple[float, ...] = ()  # the seconds of each measured call, where those stand for the episode's
    timeline: tuple[Mapping[str, float], ...] = ()  # per step: "at", the clock at its end, and its profile if any
    frames: tuple[str, ...] = ()  # data URLs: the picture before each step, and the last
    notes: tuple[str, ...] = ()  # caveats that belong beside the score
    log: str = ""  # what openJiuwen logged
    # By the names in `samples`: what each sample is wherever it stands in the data. Empty if only its seed says that.
    identities: Mapping[str, str] = field(default_factory=dict)
    unanswered: tuple[str, ...] = ()  # the samples whose score a failed call decided, and no answer of the model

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
        return (
            f"<Episode {self.scenario} {self.model} seed={self.seed} status={self.status} score={self.score:g} "
            f"steps={self.steps}{error}>"
        )

    def to_json(self) -> dict[str, Any]:
        """Only dicts, lists and scalars, so that it can cross between processes."""
        data = _shallow(self)
        data["trajectory"] = [_shallow(step) for step in self.trajectory]
        data["calls"] = [_shallow(call) for call in self.calls]
        data["conditions"] = _shallow(self.conditions)
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Episode:
        """The inverse of `to_json`. Keys that a later release added are passed over."""
        values = _known(cls, data)
        values["trajectory"] = tuple(Step(**_known(Step, step)) for step in data.get("trajectory", ()))
        values["calls"] = tuple(Call(**_known(Call, call)) for call in data.get("calls", ()))
        values["conditions"] = Conditions.from_json(data.get("conditions", {}))
        for name in ("rounds", "timeline", "frames", "notes", "unanswered"):
            values[name] = tuple(data.get(name, ()))
        return cls(**values)


def total(amounts: Iterable[float | None]) -> float | None:
    """A sum that is unknown as soon as one of its parts is."""
    parts = list(amounts)
    known = [part for part in parts if part is not None]
    return math.fsum(known) if len(known) == len(parts) else None


_FIELDS = {kind: tuple(f.name for f in fields(kind)) for kind in (Call, Step, Conditions, Episode)}


def _shallow(record: Call | Step | Conditions | Episode) -> dict[str, Any]:
    values = ((name, getattr(record, name)) for name in _FIELDS[type(record)])
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values}


def _known(kind: Any, data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: data[name] for name in _FIELDS[kind] if name in data}
