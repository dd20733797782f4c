"""Reading results back: job folders, saved pytest-benchmark runs and `--s1a-json` files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from pytest_s1a.analysis.outcome import Outcome, infer_unanswered
from pytest_s1a.analysis.pooling import Dated, pool
from pytest_s1a.analysis.rows import Row, RowBuilder
from pytest_s1a.core.episode import Episode, EpisodeKey
from pytest_s1a.core.errors import DataError
from pytest_s1a.storage import jobs, saved
from pytest_s1a.storage.stored import WHAT_TO_NAME, check_format, naming, read_result

_MAX_DEPTH = 4  # a folder of CI artifacts, each a results folder, with room to spare
_SAVED_RUNS = ("[0-9][0-9][0-9][0-9]_*.json", "*/[0-9][0-9][0-9][0-9]_*.json")  # as in .benchmarks/
_COMMIT_LENGTH = 7


class _Git(TypedDict, total=False):
    commit: str | None
    dirty: bool | None


class _Platform(TypedDict, total=False):
    system: str
    cpu: Mapping[str, Any]


class _Provenance(TypedDict, total=False):
    git: _Git | None
    platform: _Platform | None
    packages: Mapping[str, str]


class _Manifest(TypedDict, total=False):
    """What readers take from it."""

    started_at: str
    seeds: list[int | str]
    deselected: list[int | str]
    skipped: Mapping[str, str]
    missing: Mapping[str, str]
    provenance: _Provenance


def find_jobs(path: Path | str) -> list[Path]:
    """The job folders at or under `path`, oldest first."""
    root = Path(path)
    found = []
    for folder, inner, files in os.walk(root):
        if jobs.MANIFEST in files and _is_job(Path(folder)):
            found.append(Path(folder))
            inner.clear()
        elif len(Path(folder).relative_to(root).parts) >= _MAX_DEPTH:
            inner.clear()
    return sorted(found, key=lambda job: (str(read_manifest(job).get("started_at")), job.name))


def read_manifest(job: Path) -> dict[str, Any]:
    """The row, its plan, whether it finished, and the provenance."""
    manifest = read_result(job / jobs.MANIFEST)
    check_format(manifest.get("format"), job / jobs.MANIFEST, newest=jobs.COMPACT_FORMAT)
    with naming(job / jobs.MANIFEST):
        msgspec.convert(manifest, _Manifest)
    return manifest


def job_episodes(job: Path, key: EpisodeKey | None = None) -> Iterator[Episode]:
    """All of them, or the one with this key. One at a time, in no particular order."""
    trials = "*" if key is None else f"{jobs.trial_name(key)}__*"
    if (job / jobs.MANIFEST).exists() and (manifest := read_manifest(job))["format"] == jobs.COMPACT_FORMAT:
        return (_read_compact(file, manifest) for file in sorted(job.glob(f"{trials}/result.json")))
    return map(read_episode, sorted(job.glob(f"{trials}/{jobs.EPISODE}")))


def _read_compact(file: Path, manifest: Mapping[str, Any]) -> Episode:
    result = read_result(file)
    with naming(file):
        return Episode.from_json({"conditions": manifest["provenance"], **result["agent_result"]["metadata"]})


def read_episode(file: Path) -> Episode:
    data = read_result(file)
    check_format(data.get("format"), file)
    with naming(file):
        episode = Episode.from_json(data)
        if "unanswered" not in data and not episode.finished:
            return replace(episode, unanswered=infer_unanswered(Outcome.of(episode)))
    return episode


def read_job(job: Path) -> Row:
    manifest = read_manifest(job)
    with naming(job):
        builder = RowBuilder(saved.row_key(manifest))
        builder.planned.update(map(EpisodeKey.parse, manifest["seeds"]))
        builder.deselected.update(map(EpisodeKey.parse, manifest.get("deselected", ())))
        builder.skipped.update(saved.parse_reasons(manifest.get("skipped", {})))
        builder.failed.update(saved.parse_reasons(manifest.get("missing", {})))
        for episode in job_episodes(job):
            builder.add(episode)
    return replace(builder.build(str(job)), runs=frozenset([str(manifest.get("run_id", job))]))


def stored_episode(row: Row, key: EpisodeKey, root: Path = Path()) -> Episode | None:
    """None for a row without job folders, such as one from a saved benchmark run."""
    folders = reversed(row.job_dirs)  # in pooled results, the newest run of an episode counts
    return next((episode for folder in folders for episode in job_episodes(root / folder, key)), None)


def read_rows(paths: Iterable[Path | str]) -> list[Row]:
    """The rows of all these results, pooled where they may be."""
    return pool(read_runs(paths))


def read_runs(paths: Iterable[Path | str]) -> list[Dated]:
    """Each run's own rows."""
    found: dict[object, Dated] = {}
    for path in dict.fromkeys(map(Path, paths)):
        for dated in _read(path):
            # A job folder may be named twice, as by its results folder and by a JSON file.
            found.setdefault(Path(dated.row.job_dirs[0]).resolve() if dated.row.job_dirs else len(found), dated)
    return list(found.values())


def _read(path: Path) -> list[Dated]:
    if not path.exists():
        raise DataError(f"{path} doesn't exist. {WHAT_TO_NAME}")
    found = _read_folder(path) if path.is_dir() else _read_file(path)
    if not found:
        raise DataError(f"{path} holds no results of pytest-s1a. {WHAT_TO_NAME}")
    return found


def _read_folder(folder: Path) -> list[Dated]:
    runs: dict[str, dict[Path, dict[str, Any]]] = {}
    for job in find_jobs(folder):
        manifest = read_manifest(job)
        if job == folder:
            return [_dated_job(job, manifest)]
        runs.setdefault(str(manifest.get("run_id")), {})[job] = manifest
    found = [dated for manifests in runs.values() for dated in _read_run(manifests)]
    return found or [
        dated for pattern in _SAVED_RUNS for file in sorted(folder.glob(pattern)) for dated in _read_file(file)
    ]


def _dated_job(job: Path, manifest: Mapping[str, Any]) -> Dated:
    git = manifest.get("provenance", {}).get("git") or {}
    return Dated(str(manifest.get("started_at")), read_job(job), _commit(git.get("commit"), git.get("dirty")))


def _commit(commit: object, is_dirty: object) -> str | None:
    """Its short name, and a + if there were uncommitted changes."""
    is_known = isinstance(commit, str) and re.fullmatch(r"[0-9a-f]+", commit)
    return str(commit)[:_COMMIT_LENGTH] + "+" * bool(is_dirty) if is_known else None


def _read_run(manifests: dict[Path, dict[str, Any]]) -> list[Dated]:
    """The rows of one run in the order of its plan, with those that left no job folder."""
    found = [_dated_job(job, manifest) for job, manifest in manifests.items()]
    job, manifest = next(iter(manifests.items()))
    with naming(job):
        plan = {saved.row_key(entry): entry for entry in manifest["run"]}
        stored = {dated.row.key for dated in found}
        found += [Dated(found[0].date, saved.unplayed_row(entry)) for key, entry in plan.items() if key not in stored]
    places = {key: place for place, key in enumerate(plan)}
    return sorted(found, key=lambda dated: places.get(dated.row.key, len(places)))


def _read_file(file: Path) -> list[Dated]:
    data = read_result(file)
    if "benchmarks" in data:
        with naming(file):
            git = data.get("commit_info") or {}
            commit = _commit(git.get("id"), git.get("dirty"))
        date = str(data.get("datetime"))
        return [
            Dated(date, replace(row, runs=frozenset([f"{file} {date}"])), commit)
            for row in saved.read_rows(data, str(file))
        ]
    if "rows" not in data:
        return []
    check_format(data.get("format"), file)
    with naming(file):
        folders = [_job_folder(file, row["job_dir"]) for row in data["rows"]]
        unplayed = [saved.unplayed_row(entry) for entry in data.get("not_played", ())]
    found = [dated for folder in folders for dated in _read(folder)]
    return found + [Dated(found[0].date if found else "", row) for row in unplayed]


def _job_folder(file: Path, name: str | None) -> Path:
    for base in (*file.absolute().parents, Path()) if name else ():
        if (base / str(name) / jobs.MANIFEST).is_file():
            return base / str(name)
    raise DataError(f"{file} holds figures, and the episodes are in {name}, which isn't here. Name that job folder.")


def _is_job(folder: Path) -> bool:
    """A user may well have called the file of --s1a-json "s1a.json" too."""
    return "rows" not in read_result(folder / jobs.MANIFEST)
