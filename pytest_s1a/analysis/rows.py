"""A row: one scenario, variant and model, with every figure that tables and files show for it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pytest_s1a.analysis import accuracy, statistics
from pytest_s1a.analysis.outcome import Outcome, RoleUse, StepDigest
from pytest_s1a.core.episode import EDITED_TURNS, SITE_TURNS, Conditions, Episode, EpisodeKey, RowKey, total
from pytest_s1a.core.identity import id_in
from pytest_s1a.core.model_names import BASELINES, CHAT
from pytest_s1a.core.text import printable

_REASON_LENGTH = 500  # with room for a command that is to be copied
PASS_METRICS = {"pass_all": all, "pass_any": any}  # whether a sample's trials reached the top of the score's range


@dataclass(frozen=True)
class Row:
    """A row without outcomes (skipped, or never reached) has no figures: ask `played` first."""

    key: RowKey
    outcomes: tuple[Outcome, ...] = ()
    conditions: Conditions = field(default_factory=Conditions)
    custom_endpoint: bool = False
    missing: Mapping[EpisodeKey, str] = field(default_factory=dict)  # those that were selected and not played, and why
    skipped: Mapping[EpisodeKey, str] = field(default_factory=dict)
    deselected: frozenset[EpisodeKey] = frozenset()  # those that -k, --lf or the like left out
    job_dirs: tuple[str, ...] = ()
    runs: frozenset[str] = frozenset()  # the stored runs that its episodes are from; empty for the present one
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

    @cached_property
    def by_key(self) -> dict[EpisodeKey, Outcome]:
        return {outcome.key: outcome for outcome in self.outcomes}

    @cached_property
    def trial_counts(self) -> Counter[int]:
        """By seed."""
        return Counter(key.seed for key in self.by_key)

    @cached_property
    def trials(self) -> int:
        """The most that a sample has."""
        return max(self.trial_counts.values(), default=0)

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
    def broken(self) -> list[Outcome]:
        """The episodes that ended in an error outside the model, such as the app's or the scorer's."""
        return [outcome for outcome in self.outcomes if outcome.error_kind == "harness"]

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
    def turns_taken(self) -> tuple[int, int]:
        """How many turns the decision model took, and how many the chat model."""
        taken = [outcome.turns_taken for outcome in self.outcomes]
        return sum(decided for decided, _ in taken), sum(passed for _, passed in taken)

    @property
    def kind(self) -> str:
        """That of its model."""
        return str(self.conditions.model.get("kind", self.key.model))

    @property
    def has_decision_model(self) -> bool:
        return self.kind != CHAT

    @property
    def took_no_turn(self) -> bool:
        """Whether the row bears the name of a decision model, and all of its score is the chat model's."""
        decided, passed = self.turns_taken
        return self.never_asked or (self.has_decision_model and passed > 0 and not decided)

    @property
    def lost_sites(self) -> list[str]:
        """The audited sites that got no turn, while the app sent calls that look like an edit of theirs."""
        edited = (name.removeprefix(EDITED_TURNS) for name in self.metrics if name.startswith(EDITED_TURNS))
        return [site for site in edited if not self.metrics.get(SITE_TURNS + site)]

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
    def scores(self) -> dict[str, list[float]]:
        """By sample, one for each trial."""
        return grouped(pair for outcome in self.outcomes for pair in outcome.samples.items())

    def passes(self, metric: str) -> dict[str, float]:
        """One of PASS_METRICS by sample. Empty without trials, or without a top score."""
        if self.trials < 2 or not (ends := self.conditions.score_range):
            return {}
        holds = PASS_METRICS[metric]
        return {name: float(holds(score >= ends[1] for score in scores)) for name, scores in self.scores.items()}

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
    def roles(self) -> dict[str, RoleUse]:
        """As for the row itself, a role's calls are a total, and its dollars a mean per episode."""
        found = {}
        for role in sorted({role for outcome in self.outcomes for role in outcome.roles}):
            uses = [outcome.roles[role] for outcome in self.outcomes if role in outcome.roles]
            dollars = total(use.cost_usd for use in uses)
            found[role] = RoleUse(sum(use.calls for use in uses), dollars and dollars / self.episodes)
        return found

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
        passes = {name: statistics.mean(found.values()) for name in PASS_METRICS if (found := self.passes(name))}
        return {**self._derived_metrics(), **passes, **{name: known.get(name) for name, _ in pairs}}

    def _derived_metrics(self) -> dict[str, float | None]:
        if not self.figures:
            return dict(self.saved.get("metrics", {}))
        derived = {name: self.figures[name] for name in ("accuracy", "constant_baseline")}
        if calibration := self.figures["calibration"]:
            derived |= {name: calibration[name] for name in ("brier", "ece", "ece_noise_floor")}
        return derived


class OneReason(Mapping[EpisodeKey, str]):
    """For a row of which only the number of its unplayed episodes is known. Negative seeds stand in for them."""

    def __init__(self, count: int, reason: str) -> None:
        self._places, self.reason = range(-min(count, 2**31 - 1), 0), reason

    def __getitem__(self, key: EpisodeKey) -> str:
        if key.seed not in self._places:
            raise KeyError(key)
        return self.reason

    def __iter__(self) -> Iterator[EpisodeKey]:
        return map(EpisodeKey, self._places)

    def __len__(self) -> int:
        return len(self._places)


class RowBuilder:
    """Gathers one row as its episodes arrive, in any order."""

    NOT_REACHED = "the run stopped, or its worker crashed"

    def __init__(self, key: RowKey) -> None:
        self.key = key
        self.planned: set[EpisodeKey] = set()
        self.deselected: set[EpisodeKey] = set()
        self.skipped: dict[EpisodeKey, str] = {}
        self.failed: dict[EpisodeKey, str] = {}
        self._outcomes: list[Outcome] = []
        self._conditions = Conditions()
        self._custom_endpoint = False

    def add(self, episode: Episode) -> None:
        self._outcomes.append(Outcome.of(episode))
        self._conditions = episode.conditions
        self._custom_endpoint |= episode.custom_endpoint

    def build(self, job_dir: str | None = None, stopped_by: str | None = None) -> Row:
        not_reached = f"the run stopped: {stopped_by}" if stopped_by else self.NOT_REACHED
        played = {outcome.key for outcome in self._outcomes}
        missing = (self.planned | set(self.failed)) - played - set(self.skipped)
        return Row(
            key=self.key,
            outcomes=tuple(sorted(self._outcomes, key=lambda outcome: outcome.key)),
            conditions=self._conditions,
            custom_endpoint=self._custom_endpoint,
            missing={key: self.failed.get(key, not_reached) for key in sorted(missing)},
            skipped={key: why for key, why in sorted(self.skipped.items()) if key not in played},
            deselected=frozenset(self.deselected - self.planned - played),
            job_dirs=(job_dir,) if job_dir else (),
        )


def rows_of(episodes: Iterable[Episode]) -> list[Row]:
    """The rows of one run's episodes."""
    builders: dict[RowKey, RowBuilder] = {}
    for episode in episodes:
        builders.setdefault(episode.row, RowBuilder(episode.row)).add(episode)
    return [builder.build() for builder in builders.values()]


def shared_episodes(before: Row, after: Row) -> list[tuple[Outcome, Outcome]]:
    """The episodes that both sides played. The rows must name their samples alike, as those of a `Match` do."""
    return [(before.by_key[outcome.key], outcome) for outcome in after.outcomes if outcome.key in before.by_key]


def commonest(reasons: Mapping[EpisodeKey, str]) -> str:
    reason = reasons.reason if isinstance(reasons, OneReason) else Counter(reasons.values()).most_common(1)[0][0]
    return printable(reason.strip().partition("\n")[0], _REASON_LENGTH)


def grouped(pairs: Iterable[tuple[str, float]]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for name, value in pairs:
        found.setdefault(name, []).append(value)
    return found


def means(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    """A name met twice counts once, as its mean."""
    return {name: statistics.mean(values) for name, values in grouped(pairs).items()}


def task_name(key: RowKey) -> str:
    return printable(f"{key.scenario}[{key.variant}]" if key.variant else key.scenario)


def episode_name(row: Row, outcome: Outcome) -> str:
    """Such as "sample refund-late, trial 2", or "seed 3" where the sample has no id."""
    given = id_in(outcome.identities.get(str(outcome.seed), "")) if outcome.is_one_sample else ""
    name = f"sample {printable(given)}" if given else f"seed {outcome.seed}"
    return f"{name}, trial {outcome.trial}" if row.trials > 1 or outcome.trial > 1 else name


def model_name(row: Row) -> str:
    """Never the bare name of a model that didn't answer."""
    return printable(f"{row.key.model} ({row.mark})" if row.mark else row.key.model)


def row_name(row: Row) -> str:
    return f"{task_name(row.key)} {model_name(row)}"
