"""Reading results back: job folders, saved pytest-benchmark runs and `--s1a-json` files."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pytest_s1a.episode import Episode, Step
from pytest_s1a.errors import DataError
from pytest_s1a.results import jobs, report, saved
from pytest_s1a.results.pooling import Dated, pool
from pytest_s1a.results.rows import Row, RowBuilder

_MAX_DEPTH = 4  # a folder of CI artifacts, each a results folder, with room to spare
_MAX_BYTES = 1 << 30  # an episode with a picture of each of its steps stays far below
_MAX_PROBABILITY = 1.1  # a model may round its probabilities up
_WHAT_TO_NAME = "Name a results folder, a job folder, a saved benchmark run or a file from --s1a-json."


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
    manifest = read_json(job / jobs.MANIFEST)
    saved.check_format(manifest.get("format"), jobs.FORMAT, str(job / jobs.MANIFEST))
    return manifest


def job_episodes(job: Path) -> Iterator[Episode]:
    """One at a time, in no particular order."""
    for file in sorted(job.glob(f"*/{jobs.EPISODE}")):
        data = read_json(file)
        saved.check_format(data.get("format"), jobs.FORMAT, str(file))
        with _naming(file):
            episode = Episode.from_json(data)
            for step in episode.trajectory:
                _check_step(step)
        yield episode


def read_job(job: Path) -> Row:
    manifest = read_manifest(job)
    with _naming(job):
        builder = RowBuilder(saved.row_key(manifest))
        builder.planned.update(map(int, manifest["seeds"]))
        builder.skipped.update({int(seed): str(why) for seed, why in manifest.get("skipped", {}).items()})
        builder.failed.update({int(seed): str(why) for seed, why in manifest.get("missing", {}).items()})
        for episode in job_episodes(job):
            builder.add(episode)
        row = builder.build(str(job))
        for outcome in row.outcomes:
            saved.check(outcome)
    return row


def read_rows(paths: Iterable[Path | str]) -> list[Row]:
    """The rows of all these results, pooled where they may be."""
    found: dict[object, Dated] = {}
    for path in dict.fromkeys(map(Path, paths)):
        for dated in _read(path):
            # A job folder may be named twice, as by its results folder and by a JSON file.
            found.setdefault(Path(dated.row.job_dirs[0]).resolve() if dated.row.job_dirs else len(found), dated)
    return pool(list(found.values()))


def read_json(file: Path) -> dict[str, Any]:
    try:
        if not file.is_file() or file.stat().st_size > _MAX_BYTES:
            raise DataError(f"{file} is not a plain file of at most 1 GB. {_WHAT_TO_NAME}")
        # From bytes, json finds the encoding itself: a shell on Windows may have saved UTF-16.
        data = json.loads(file.read_bytes())
    except OSError as error:
        raise DataError(f"Can't read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file} is not JSON, or is damaged ({error}). Restore it, or run again.") from None
    if not isinstance(data, dict):
        raise DataError(f"{file} holds no results. {_WHAT_TO_NAME}")
    return data


def _check_step(step: Step) -> None:
    """Accuracy and calibration are worked out only when they are shown, too late to name the file."""
    for text in (step.key, step.expected, step.sample):
        if not isinstance(text, str | None):
            raise ValueError(f"{text!r:.40} is no text")
    for probability in (step.probabilities or {}).values():
        if not abs(probability) <= _MAX_PROBABILITY:
            raise ValueError(f"{probability!r:.40} is no probability")


def _read(path: Path) -> list[Dated]:
    if not path.exists():
        raise DataError(f"{path} doesn't exist. {_WHAT_TO_NAME}")
    found = _read_folder(path) if path.is_dir() else _read_file(path)
    if not found:
        raise DataError(f"{path} holds no results of pytest-s1a. {_WHAT_TO_NAME}")
    return found


def _read_folder(folder: Path) -> list[Dated]:
    runs: dict[str, dict[Path, dict[str, Any]]] = {}
    for job in find_jobs(folder):
        manifest = read_manifest(job)
        if job == folder:
            return [Dated(str(manifest.get("started_at")), read_job(job))]
        runs.setdefault(str(manifest.get("run_id")), {})[job] = manifest
    return [dated for manifests in runs.values() for dated in _read_run(manifests)]


def _read_run(manifests: dict[Path, dict[str, Any]]) -> list[Dated]:
    """The rows of one run in the order of its plan, with those that left no job folder."""
    found = [Dated(str(manifest.get("started_at")), read_job(job)) for job, manifest in manifests.items()]
    job, manifest = next(iter(manifests.items()))
    with _naming(job):
        plan = {saved.row_key(entry): entry for entry in manifest["run"]}
        stored = {dated.row.key for dated in found}
        found += [Dated(found[0].date, saved.unplayed_row(entry)) for key, entry in plan.items() if key not in stored]
    places = {key: place for place, key in enumerate(plan)}
    return sorted(found, key=lambda dated: places.get(dated.row.key, len(places)))


def _read_file(file: Path) -> list[Dated]:
    data = read_json(file)
    if "benchmarks" in data:
        return [Dated(str(data.get("datetime")), row) for row in saved.read_rows(data, str(file))]
    if "rows" not in data:
        return []
    saved.check_format(data.get("format"), report.FORMAT, str(file))
    with _naming(file):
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
    return "rows" not in read_json(folder / jobs.MANIFEST)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DataError(f"{path} is damaged ({type(error).__name__}: {error}). Restore it, or run again.") from None
