"""A row: one scenario, variant and model, with every figure that tables and files show for it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pytest_s1a.analysis import accuracy, statistics
from pytest_s1a.analysis.outcome import Outcome, StepDigest
from pytest_s1a.core.episode import Conditions, Episode, RowKey, total
from pytest_s1a.core.model_names import BASELINES, CHAT
from pytest_s1a.core.text import printable

_REASON_LENGTH = 500  # with room for a command that is to be copied


@dataclass(frozen=True)
class Row:
    """A row without outcomes (skipped, or never reached) has no figures: ask `played` first."""

    key: RowKey
    outcomes: tuple[Outcome, ...] = ()
    conditions: Conditions = field(default_factory=Conditions)
    custom_endpoint: bool = False
    missing: Mapping[int, str] = field(default_factory=dict)  # selected seeds that gave no episode, and why
    skipped: Mapping[int, str] = field(default_factory=dict)
    deselected: frozenset[int] = frozenset()  # seeds of the row that -k, --lf or the like left out
    job_dirs: tuple[str, ...] = ()
    repeats: int = 0  # episodes left out in pooling, because a newer run played the same seed
    stale: int = 0  # episodes from an older run, because a newer one selected them and didn't play them
    apart: tuple[int, int, tuple[str, ...]] | None = None  # which of how many unpooled rows, and what differs
    saved: Mapping[str, Any] = field(default_factory=dict)  # figures that a saved run can't derive again

    @property
    def played(self) -> bool:
        return bool(self.outcomes)

    @property
    def episodes(self) -> int:
        return len(self.outcomes)

    @property
    def planned(self) -> int:
        return self.episodes + len(self.missing) + len(self.skipped)

    @property
    def partial(self) -> bool:
        return any(outcome.partial for outcome in self.outcomes)

    @property
    def finished(self) -> bool:
        return not self.missing and not self.partial

    @property
    def errors(self) -> int:
        return sum(outcome.failed for outcome in self.outcomes)

    @cached_property
    def unanswered(self) -> frozenset[str]:
        """The samples whose score a failed call decided."""
        return frozenset(name for outcome in self.outcomes for name in outcome.unanswered if name in outcome.samples)

    @cached_property
    def without_answer(self) -> frozenset[str]:
        """Also the samples that an error cut short or left unreached, since no answer decided their score either."""
        found = set(self.unanswered)
        for outcome in self.outcomes:
            if outcome.failed and outcome.is_one_sample:
                found |= outcome.samples.keys()
            elif outcome.failed or outcome.partial:
                found |= outcome.samples.keys() - outcome.moves.keys()
        return frozenset(found)

    @property
    def queued(self) -> bool:
        return any(outcome.queued for outcome in self.outcomes)

    @cached_property
    def fell_back(self) -> frozenset[str]:
        """Those of `unanswered` in which the chat model took over from the call that failed."""
        return self.unanswered.intersection(name for outcome in self.outcomes for name in outcome.fell_back)

    @property
    def fallbacks(self) -> dict[str, int]:
        """How many turns fell back, by cause, the commonest first."""
        return dict(sum((Counter(outcome.fallbacks) for outcome in self.outcomes), Counter()).most_common())

    @property
    def never_asked(self) -> bool:
        """Whether the row bears the name of a decision model that got no request."""
        kind = self.conditions.model.get("kind")
        if not self.played or kind in (None, CHAT) or any(one.calls > one.chat_calls for one in self.outcomes):
            return False
        return kind not in BASELINES or any(outcome.calls for outcome in self.outcomes)

    @cached_property
    def identities(self) -> dict[str, str]:
        """By sample. Empty unless every sample has one."""
        found = {name: outcome.identities.get(name, "") for outcome in self.outcomes for name in outcome.samples}
        return found if all(found.values()) else {}

    @cached_property
    def moves(self) -> dict[str, tuple[StepDigest, ...]]:
        """By sample, from the first episode that has it."""
        return {sample: made for outcome in reversed(self.outcomes) for sample, made in outcome.moves.items()}

    @cached_property
    def recalls(self) -> dict[str, dict[str, float]]:
        """By label and sample: the share of the steps that expected this label and got it."""
        hits: dict[str, list[tuple[str, float]]] = {}
        for outcome in self.outcomes:
            for sample, made in outcome.moves.items():
                for move in made:
                    if move.expected is not None:
                        hits.setdefault(move.expected, []).append((sample, move.key == move.expected))
        return {label: means(hits[label]) for label in sorted(hits)}

    @property
    def statuses(self) -> dict[str, int]:
        return dict(Counter(outcome.status for outcome in self.outcomes))

    @cached_property
    def source(self) -> str:
        sources = {outcome.source for outcome in self.outcomes}
        if "stand-in" in sources:
            return "stand-in"
        # An episode that ended before its first request says nothing about where the answers come from.
        sources = {outcome.source for outcome in self.outcomes if outcome.calls} or sources
        sources = sources - {"local"} or {"local"}
        return sources.pop() if len(sources) == 1 else "mixed"

    @property
    def mark(self) -> str:
        """What must stand beside the model's name, if that model didn't answer."""
        return "stand-in" if self.source == "stand-in" else "custom endpoint" if self.custom_endpoint else ""

    @cached_property
    def answerers(self) -> list[str]:
        """Several, if the model changed under the run. An episode that failed may not know who answers."""
        answered = [outcome for outcome in self.outcomes if outcome.calls and not outcome.failed]
        return sorted({outcome.answered_by for outcome in answered or self.outcomes} - {""})

    @property
    def answered_by(self) -> str:
        return ", ".join(self.answerers)

    @cached_property
    def samples(self) -> dict[str, float]:
        return means(pair for outcome in self.outcomes for pair in outcome.samples.items())

    @property
    def score(self) -> float | None:
        return statistics.mean(self.samples.values()) if self.samples else None

    @cached_property
    def score_ci95(self) -> statistics.Interval | None:
        return statistics.interval(self.samples.values(), self.conditions.score_range)

    @property
    def seconds(self) -> float:
        return statistics.mean([outcome.seconds for outcome in self.outcomes])

    @property
    def steps(self) -> float:
        return statistics.mean([outcome.steps for outcome in self.outcomes])

    @cached_property
    def decision_ms_p50(self) -> float | None:
        middle = statistics.percentile((seconds for one in self.outcomes for seconds in one.decision_seconds), 50)
        return self.saved.get("decision_ms_p50") if middle is None else middle * 1000

    @property
    def total_cost_usd(self) -> float | None:
        return total(outcome.cost_usd for outcome in self.outcomes)

    @property
    def known_cost_usd(self) -> float:
        """The whole row's subtotal over the calls whose cost is known."""
        return math.fsum(outcome.known_cost_usd for outcome in self.outcomes)

    @property
    def cost_usd(self) -> float | None:
        whole = self.total_cost_usd
        return None if whole is None else whole / self.episodes

    @property
    def cut(self) -> dict[str, int]:
        dropped: Counter[str] = Counter()
        for outcome in self.outcomes:
            dropped.update(outcome.cut)
        return dict(dropped)

    @cached_property
    def figures(self) -> Mapping[str, Any]:
        """Accuracy, confusion, calibration and threshold; empty where no step says what was expected."""
        labelled = [pair for outcome in self.outcomes for pair in outcome.labelled]
        precision = self.conditions.share("precision", accuracy.DEFAULT_PRECISION)
        return accuracy.step_figures(labelled, precision)

    @cached_property
    def metrics(self) -> dict[str, float | None]:
        """The episodes' own metrics, each a mean over those that have it, and the flat figures of accuracy."""
        pairs = [pair for outcome in self.outcomes for pair in outcome.metrics.items()]
        known = means((name, value) for name, value in pairs if value is not None)
        return {**self._derived_metrics(), **{name: known.get(name) for name, _ in pairs}}

    def _derived_metrics(self) -> dict[str, float | None]:
        if not self.figures:
            return dict(self.saved.get("metrics", {}))
        derived = {name: self.figures[name] for name in ("accuracy", "constant_baseline")}
        if calibration := self.figures["calibration"]:
            derived |= {name: calibration[name] for name in ("brier", "ece", "ece_noise_floor")}
        return derived


class OneReason(Mapping[int, str]):
    """For a row of which only the number of its unplayed seeds is known. Negative places stand in for them."""

    def __init__(self, count: int, reason: str) -> None:
        self._places, self.reason = range(-min(count, 2**31 - 1), 0), reason

    def __getitem__(self, place: int) -> str:
        if place not in self._places:
            raise KeyError(place)
        return self.reason

    def __iter__(self) -> Iterator[int]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class RowBuilder:
    """Gathers one row as its episodes arrive, in any order."""

    NOT_REACHED = "the run stopped, or its worker crashed"

    def __init__(self, key: RowKey) -> None:
        self.key = key
        self.planned: set[int] = set()
        self.deselected: set[int] = set()
        self.skipped: dict[int, str] = {}
        self.failed: dict[int, str] = {}
        self._outcomes: list[Outcome] = []
        self._conditions = Conditions()
        self._custom_endpoint = False

    def add(self, episode: Episode) -> None:
        self._outcomes.append(Outcome.of(episode))
        self._conditions = episode.conditions
        self._custom_endpoint |= episode.custom_endpoint

    def build(self, job_dir: str | None = None, stopped_by: str | None = None) -> Row:
        not_reached = f"the run stopped: {stopped_by}" if stopped_by else self.NOT_REACHED
        played = {outcome.seed for outcome in self._outcomes}
        missing = (self.planned | set(self.failed)) - played - set(self.skipped)
        return Row(
            key=self.key,
            outcomes=tuple(sorted(self._outcomes, key=lambda outcome: outcome.seed)),
            conditions=self._conditions,
            custom_endpoint=self._custom_endpoint,
            missing={seed: self.failed.get(seed, not_reached) for seed in sorted(missing)},
            skipped={seed: why for seed, why in sorted(self.skipped.items()) if seed not in played},
            deselected=frozenset(self.deselected - self.planned - played),
            job_dirs=(job_dir,) if job_dir else (),
        )


def rows_of(episodes: Iterable[Episode]) -> list[Row]:
    """The rows of one run's episodes."""
    builders: dict[RowKey, RowBuilder] = {}
    for episode in episodes:
        builders.setdefault(episode.row, RowBuilder(episode.row)).add(episode)
    return [builder.build() for builder in builders.values()]


def commonest(reasons: Mapping[int, str]) -> str:
    reason = reasons.reason if isinstance(reasons, OneReason) else Counter(reasons.values()).most_common(1)[0][0]
    return printable(reason.strip().partition("\n")[0], _REASON_LENGTH)


def means(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    """A name met twice counts once, as its mean."""
    found: dict[str, list[float]] = {}
    for name, value in pairs:
        found.setdefault(name, []).append(value)
    return {name: statistics.mean(values) for name, values in found.items()}


def task_name(key: RowKey) -> str:
    return printable(f"{key.scenario}[{key.variant}]" if key.variant else key.scenario)


def model_name(row: Row) -> str:
    """Never the bare name of a model that didn't answer."""
    return printable(f"{row.key.model} ({row.mark})" if row.mark else row.key.model)


def row_name(row: Row) -> str:
    return f"{task_name(row.key)} {model_name(row)}"
