"""Merging the rows of several runs, such as the shards of a CI job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_s1a.analysis.conditions import DATA, PROMPTS, differing
from pytest_s1a.analysis.outcome import Outcome
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import EpisodeKey, RowKey


class Dated(NamedTuple):
    date: str  # ISO 8601, UTC
    row: Row
    commit: str | None = None


def pool(found: Sequence[Dated]) -> list[Row]:
    """Rows merge only if settings, data, prompts and answering model agree. An episode counts from its newest run.

    A row that a run selected and never played shows only if no other run has episodes of it.
    """
    groups: dict[RowKey, list[list[Row]]] = {dated.row.key: [] for dated in found}
    unplayed: dict[RowKey, Row] = {}
    for _, row, _ in sorted(found, key=lambda dated: dated.date):
        if row.played:
            kinds = groups[row.key]
            alike = next((runs for runs in kinds[::-1] if _belongs(row, runs)), [])
            groups[row.key] = [*(runs for runs in kinds if runs is not alike), [*alike, row]]  # the newest comes last
            unplayed.pop(row.key, None)
        else:
            unplayed[row.key] = row
    rows = []
    for key, kinds in groups.items():
        merged = _without_outdated([_merge(runs) for runs in kinds])
        if key in unplayed:
            merged = [replace(row, stale=row.episodes) for row in merged]
        for place, row in enumerate(merged, start=1):
            names = tuple(dict.fromkeys(name for other in merged for name in differing(row, other)))
            rows.append(replace(row, apart=(place, len(merged), names) if names else None))
        rows += [] if merged else [unplayed[key]]
    tasks = list(dict.fromkeys(key[:2] for key in groups))
    return sorted(rows, key=lambda row: tasks.index(row.key[:2]))


def _belongs(row: Row, runs: Sequence[Row]) -> bool:
    """Whether it was played as these runs were. Those before one that has all its episodes have nothing to add."""
    for run in reversed(runs):
        if differing(run, row):
            return False
        if row.by_key.keys() <= run.by_key.keys():
            break
    return True


def _without_outdated(rows: Sequence[Row]) -> list[Row]:
    """A run on an earlier state of the same data gives way to the later one, which has most of its samples."""
    kept: list[Row] = []
    for row in rows:
        samples = set(row.identities.values())
        for older in [older for older in kept if differing(older, row) in ([DATA], [DATA, PROMPTS])]:
            if 2 * sum(identity in samples for identity in older.identities.values()) > len(older.samples):
                kept = [other for other in kept if other is not older]
                row = replace(row, repeats=row.repeats + older.repeats + older.episodes)
        kept.append(row)
    return kept


def _merge(runs: Sequence[Row]) -> Row:
    """The runs come oldest first."""
    if len(runs) == 1:
        return runs[0]
    newest: dict[EpisodeKey, Outcome] = {}
    dropped: set[EpisodeKey] = set()  # selected by the newest run that has them, and not played by it
    for run in runs:
        if run.identities and not run.conditions.data_sha256:  # then nothing says that a seed is the same sample
            again = set(run.identities.values())
            newest = {key: outcome for key, outcome in newest.items() if not _has_moved(outcome, run, again)}
        newest |= run.by_key
        dropped = (dropped - run.by_key.keys()) | {*run.missing, *run.skipped}
    outcomes = tuple(newest[key] for key in sorted(newest))
    skipped = {key: why for run in runs for key, why in run.skipped.items() if key not in newest}
    accounted = {*newest, *skipped}
    missing = {key: why for run in runs for key, why in run.missing.items() if key not in accounted}
    whole = len(outcomes) == runs[-1].episodes
    if not whole and any(run.saved for run in runs):
        # A saved run keeps no single latencies or probabilities, and the other runs' alone would mislead.
        outcomes = tuple(replace(outcome, decision_seconds=(), labelled=(), decisions=None) for outcome in outcomes)
    return replace(
        runs[-1],
        outcomes=outcomes,
        missing=missing,
        skipped=skipped,
        deselected=frozenset(key for run in runs for key in run.deselected) - accounted - missing.keys(),
        job_dirs=tuple(dict.fromkeys(folder for run in runs for folder in run.job_dirs)),
        runs=frozenset().union(*(run.runs for run in runs if any(newest.get(k) is o for k, o in run.by_key.items()))),
        repeats=sum(run.episodes for run in runs) - len(outcomes),
        stale=len(dropped & set(newest)),
        saved=runs[-1].saved if whole else {},
    )


def _has_moved(outcome: Outcome, run: Row, again: set[str]) -> bool:
    """Whether the later run has this episode's sample at another seed, or another sample at its seed."""
    name = str(outcome.seed)
    identity = outcome.identities.get(name)
    if not outcome.is_one_sample or run.identities.get(name) == identity:
        return False
    return name in run.identities or identity in again
