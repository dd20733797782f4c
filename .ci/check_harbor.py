"""Validate job folders with Harbor's own models: python .ci/check_harbor.py RESULTS...

Harbor needs Python 3.12 and brings many packages, so this runs in an environment of its own (`pip install
harbor==0.26.0`) and imports nothing of pytest-s1a.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harbor.models.job.config import JobConfig
from harbor.models.job.result import JobResult
from harbor.models.trajectories import Trajectory
from harbor.models.trial.config import TrialConfig
from harbor.models.trial.result import TrialResult
from harbor.viewer.scanner import JobScanner

TRIAL_FILES = {"config.json": TrialConfig, "result.json": TrialResult, "agent/trajectory.json": Trajectory}


def validate(path: Path, model: Any) -> Any:
    """Most of Harbor's models drop a key that they don't know, which would hide a misspelt one."""
    try:
        text = path.read_text(encoding="utf-8")
        parsed = model.model_validate_json(text)
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")
    if lost := list(dropped(json.loads(text), parsed.model_dump(mode="json"))):
        sys.exit(f"{path}: Harbor doesn't know {', '.join(lost)}")
    return parsed


def dropped(ours: Any, theirs: Any, path: str = "") -> Iterator[str]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key, value in ours.items():
            yield from dropped(value, theirs[key], f"{path}{key}.") if key in theirs else [path + key]
    elif isinstance(ours, list) and isinstance(theirs, list):
        for one, other in zip(ours, theirs, strict=True):
            yield from dropped(one, other, path)


def check_job(job: Path) -> int:
    validate(job / "config.json", JobConfig)
    result = validate(job / "result.json", JobResult)
    trials = sorted(file.parent for file in job.glob("*/result.json"))
    for trial in trials:
        for name, model in TRIAL_FILES.items():
            validate(trial / name, model)
    scanner = JobScanner(job.parent)
    listed = set(scanner.list_trials(job.name))  # with a trial that a kill left without its result
    if scanner.get_job_result(job.name) is None or not listed.issuperset(trial.name for trial in trials):
        sys.exit(f"{job}: Harbor's viewer doesn't find the job with its trials")
    if result.finished_at and not len(trials) == result.n_total_trials == result.stats.n_completed_trials:
        sys.exit(f"{job}: finished with {result.n_total_trials} trials, and {len(trials)} are there")
    return len(trials)


def main(folders: list[str]) -> None:
    jobs = [file.parent for folder in folders for file in sorted(Path(folder).glob("*/s1a.json"))]
    trials = sum(map(check_job, jobs))
    if not trials:
        sys.exit("No job with a trial was found. Name one or more results folders.")
    print(f"Harbor accepts {len(jobs)} jobs with {trials} trials.")


if __name__ == "__main__":
    main(sys.argv[1:])
