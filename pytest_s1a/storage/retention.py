"""Keeping only the latest runs of a results folder. In any doubt, a folder stays."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_s1a.core.errors import DataError
from pytest_s1a.storage.jobs import MANIFEST, is_as_written
from pytest_s1a.storage.load import read_manifest
from pytest_s1a.storage.stored import read_result


class _Found(NamedTuple):
    started_at: str
    path: Path
    ended: bool


@contextlib.contextmanager
def locked(job: Path) -> Iterator[bool]:
    """Yields whether no one else has the job. A run holds its first one until it has written its report too.

    Where folders can't be locked, only the manifest tells that a run is over.
    """
    is_free = True
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            try:
                descriptor = os.open(job, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                is_free = not isinstance(error, BlockingIOError | FileNotFoundError)
        yield is_free


def keep_latest(results: Path, count: int, own_run: str) -> list[str]:
    """Remove the job folders of all runs but this one and the latest `count`. Returns what there is to say."""
    if results.is_symlink():
        return [f"No older run was removed, because {results} is a link. Name its target with --s1a-results."]
    removed, unended, added_to, problem = 0, 0, 0, []
    try:
        runs = _runs(results)
        for run in sorted(runs, key=lambda run: min(runs[run]), reverse=True)[count:]:
            if run == own_run:
                continue
            if not all(job.ended for job in runs[run]):
                unended += 1
            elif not all(is_as_written(job.path) for job in runs[run]):
                added_to += 1
            else:
                removed += _remove_run(sorted(runs[run]))
    except OSError as error:
        problem = [f"Can't remove the older runs in {results}: {error.strerror or error}. Delete them yourself."]
    said = {
        f"Removed {_older(removed)} from {results}, to keep the latest {count:,}.": removed,
        f"Left {_older(unended)} in {results}, still running or killed. Delete a killed one yourself.": unended,
        f"Left {_older(added_to)} in {results}, with files that pytest-s1a didn't write.": added_to,
    }
    return [text for text, number in said.items() if number] + problem


def _older(runs: int) -> str:
    return f"{runs:,} older run{'s' * (runs != 1)}"


def _runs(results: Path) -> dict[str, list[_Found]]:
    """The jobs that we wrote straight into `results`, and that still have the name we gave them."""
    runs = defaultdict(list)
    for job in results.iterdir():
        if any(path.is_symlink() for path in (job, job / MANIFEST, job / "config.json")):
            continue
        with contextlib.suppress(DataError):
            manifest, name = read_manifest(job), read_result(job / "config.json").get("job_name")
            if name == job.name and isinstance(manifest.get("run_id"), str) and "started_at" in manifest:
                runs[manifest["run_id"]].append(_Found(manifest["started_at"], job, "summary" in manifest))
    return runs


def _remove_run(jobs: list[_Found]) -> bool:
    with locked(jobs[0].path) as is_free:
        for job in reversed(jobs) if is_free else ():
            # The trials first: if this is cut short, the job reads as incomplete, and the next run finds it again.
            for trial in job.path.iterdir():
                if trial.is_dir() and not trial.is_symlink():
                    shutil.rmtree(trial)
            shutil.rmtree(job.path)
    return is_free
