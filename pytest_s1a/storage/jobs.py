"""Writing a row's job folder as its episodes arrive. Whenever this stops, what is on disk is whole and true."""

from __future__ import annotations

import json
import secrets
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import Episode, RowKey
from pytest_s1a.core.files import make_ignored_folder, write_atomically
from pytest_s1a.core.text import slug
from pytest_s1a.storage import harbor
from pytest_s1a.storage.saved import planned_entry
from pytest_s1a.storage.stored import FORMAT, dumps

MANIFEST = "s1a.json"
EPISODE = "agent/episode.json"
_NAME_PART = 40  # keeps whole paths well under Windows' 260 characters


class Job:
    def __init__(self, results: Path, first: Episode, provenance: Mapping[str, Any], run_id: str = "") -> None:
        parts = [slug(part, _NAME_PART) for part in first.row if part]
        if first.source == "stand-in":
            parts.append("stand-in")
        stamp = datetime.now(UTC).strftime("%Y-%m-%d__%H-%M-%S")
        # The random end keeps two runs of the same second apart.
        self.path = results / "__".join([stamp, *parts, secrets.token_hex(3)])
        self._uri = self.path.absolute().as_uri()
        self._id = str(uuid.uuid4())
        self._started_at = harbor.now()
        self._run_id = run_id or self._id
        self._first = first
        self._provenance = provenance

    def begin(self, plan: Mapping[RowKey, Collection[int]]) -> None:
        """Marks the job unfinished before anything else is written. `plan` is the whole run's."""
        make_ignored_folder(self.path.parent)
        make_ignored_folder(self.path)  # the results folder may be the user's own, and tracked
        key = self._first.row
        seeds = sorted(plan.get(key, ()))
        rows = [{**other._asdict(), "planned": len(planned)} for other, planned in plan.items()]
        self._write_manifest({"finished": False, "seeds": seeds, "run": rows})
        _write(self.path / "config.json", harbor.job_config(self.path.name, self._first))
        _write(self.path / "result.json", harbor.job_result(self._id, self._started_at, self._first, len(seeds), None))

    def add(self, episode: Episode, trial_id: uuid.UUID) -> None:
        """Writing the same trial twice does no harm. Harbor counts it once its result, the last file, is there."""
        name = f"seed-{episode.seed}__{trial_id.hex[:7]}"
        trial = self.path / name
        stored = json.dumps({"format": FORMAT, **episode.to_json()}, default=str)
        write_atomically(trial / EPISODE, stored)
        _write(trial / "agent/trajectory.json", harbor.trajectory(episode, str(trial_id)))
        if episode.log:
            write_atomically(trial / "trial.log", episode.log.encode(errors="replace"))
        config = harbor.trial_config(episode, name, self._id)
        _write(trial / "config.json", config)
        _write(trial / "result.json", harbor.trial_result(episode, config, str(trial_id), f"{self._uri}/{name}"))

    def end(self, row: Row, run: Sequence[Row], summary: Mapping[str, Any]) -> None:
        self._write_manifest(
            {
                "finished": row.finished,
                "summary": summary,
                "seeds": sorted({outcome.seed for outcome in row.outcomes} | {*row.missing, *row.skipped}),
                "skipped": dict(row.skipped),
                "missing": dict(row.missing),
                "deselected": sorted(row.deselected),
                "run": [planned_entry(other) for other in run],
            }
        )
        _write(self.path / "result.json", harbor.job_result(self._id, self._started_at, self._first, 0, row))

    def _write_manifest(self, state: Mapping[str, Any]) -> None:
        manifest = {
            "format": FORMAT,
            **self._first.row._asdict(),
            "run_id": self._run_id,
            "started_at": self._started_at,
            **state,
            "provenance": {**asdict(self._first.conditions), **self._provenance},
        }
        write_atomically(self.path / MANIFEST, dumps(manifest, depth=2) + "\n")


def _write(path: Path, value: Any) -> None:
    # Harbor refuses half of a surrogate pair, even an escaped one.
    write_atomically(path, json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace"))
