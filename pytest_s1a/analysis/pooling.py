"""Merging the rows of several runs, such as the shards of a CI job."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pytest_s1a.analysis.outcome import Outcome
from pytest_s1a.analysis.portable import portable
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import RowKey


class Dated(NamedTuple):
    date: str  # ISO 8601, UTC
    row: Row


def pool(found: Sequence[Dated]) -> list[Row]:
    """Rows merge only if settings, data and answering model agree. A seed counts once, from its newest run.

    A row that a run selected and never played shows only if no other run has episodes of it.
    """
    groups: dict[RowKey, dict[str, list[Row]]] = {dated.row.key: {} for dated in found}
    unplayed: dict[RowKey, Row] = {}
    for _, row in sorted(found, key=lambda dated: dated.date):
        if row.played:
            kind = json.dumps(_conditions(row), sort_keys=True, default=str)
            groups[row.key][kind] = [*groups[row.key].pop(kind, ()), row]  # the newest kind comes last
            unplayed.pop(row.key, None)
        else:
            unplayed[row.key] = row
    rows = []
    for key, kinds in groups.items():
        merged = _without_outdated([_merge(runs) for runs in kinds.values()])
        if key in unplayed:
            merged = [replace(row, stale=row.episodes) for row in merged]
        for place, row in enumerate(merged, start=1):
            names = tuple(dict.fromkeys(name for other in merged for name in differing(row, other)))
            rows.append(replace(row, apart=(place, len(merged), names) if names else None))
        rows += [] if merged else [unplayed[key]]
    tasks = list(dict.fromkeys(key[:2] for key in groups))
    return sorted(rows, key=lambda row: tasks.index(row.key[:2]))


def differing(one: Row, other: Row) -> list[str]:
    """The names of what two rows were not played under alike."""
    ours, theirs = _conditions(one), _conditions(other)
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]


def _conditions(row: Row) -> dict[str, Any]:
    conditions = portable(row.conditions)
    found = {
        **conditions.settings,
        **{f"model's {name}": value for name, value in conditions.model.items()},
        "input data": conditions.data_sha256,
        "answering model": (row.answered_by, row.source == "stand-in", row.custom_endpoint),
    }
    # A setting that is left empty is the same as one that an earlier version didn't have.
    return {name: value for name, value in found.items() if value not in (None, "", [], {})}


def _without_outdated(rows: Sequence[Row]) -> list[Row]:
    """A run on an earlier state of the same data gives way to the later one, which has most of its samples."""
    kept: list[Row] = []
    for row in rows:
        samples = set(row.identities.values())
        for older in [older for older in kept if differing(older, row) == ["input data"]]:
            if 2 * sum(identity in samples for identity in older.identities.values()) > len(older.samples):
                kept = [other for other in kept if other is not older]
                row = replace(row, repeats=row.repeats + older.repeats + older.episodes)
        kept.append(row)
    return kept


def _merge(runs: Sequence[Row]) -> Row:
    """The runs come oldest first."""
    if len(runs) == 1:
        return runs[0]
    newest: dict[int, list[Outcome]] = {}
    dropped: set[int] = set()  # selected by the newest run that has them, and not played by it
    for run in runs:
        by_seed: dict[int, list[Outcome]] = {}
        for outcome in run.outcomes:
            by_seed.setdefault(outcome.seed, []).append(outcome)
        if run.identities and not run.conditions.data_sha256:  # then nothing says that a seed is the same sample
            again = set(run.identities.values())
            moved = [s for s, (one, *_) in newest.items() if one.is_one_sample and again & {*one.identities.values()}]
            for seed in moved:
                del newest[seed]
        newest |= by_seed
        dropped = (dropped - set(by_seed)) | {*run.missing, *run.skipped}
    outcomes = tuple(outcome for seed in sorted(newest) for outcome in newest[seed])
    skipped = {seed: why for run in runs for seed, why in run.skipped.items() if seed not in newest}
    accounted = {*newest, *skipped}
    missing = {seed: why for run in runs for seed, why in run.missing.items() if seed not in accounted}
    whole = len(outcomes) == runs[-1].episodes
    if not whole and any(run.saved for run in runs):
        # A saved run keeps no single latencies or probabilities, and the other runs' alone would mislead.
        outcomes = tuple(replace(outcome, decision_seconds=(), labelled=(), trials=None) for outcome in outcomes)
    return replace(
        runs[-1],
        outcomes=outcomes,
        missing=missing,
        skipped=skipped,
        deselected=frozenset(seed for run in runs for seed in run.deselected) - accounted - missing.keys(),
        job_dirs=tuple(dict.fromkeys(folder for run in runs for folder in run.job_dirs)),
        repeats=sum(run.episodes for run in runs) - len(outcomes),
        stale=len(dropped & set(newest)),
        saved=runs[-1].saved if whole else {},
    )
