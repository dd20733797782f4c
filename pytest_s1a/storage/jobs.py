"""Writing a row's job folder as its episodes arrive. Whenever this stops, what is on disk is whole and true."""

from __future__ import annotations

import json
import os
import re
import secrets
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import Episode, EpisodeKey, RowKey, episode_text
from pytest_s1a.core.files import make_ignored_folder, write_atomically, write_in_folder
from pytest_s1a.core.text import slug
from pytest_s1a.storage import harbor
from pytest_s1a.storage.saved import dump_keys, planned_entry
from pytest_s1a.storage.stored import FORMAT, dumps

MANIFEST = "s1a.json"
EPISODE = "agent/episode.json"
COMPACT_FORMAT = 2  # each trial is one file, Harbor's result, with the episode inside it
_TRIAL = r"seed--?\d+(-trial\d+)?__[0-9a-f]{7}"
_WRITTEN = re.compile(
    rf"\.gitignore|s1a\.json|({_TRIAL}/)?(config|result)\.json"
    rf"|{_TRIAL}(/trial\.log|/agent(/(episode|trajectory)\.json)?)?"
    r"|(.*/)?(\.[0-9a-f]{12}\.tmp|\.DS_Store)"  # a draft of ours, and what looking at a folder leaves on macOS
)
_NAME_PART = 40  # keeps whole paths well under Windows' 260 characters
_CHARACTERS_A_PIECE, _STEPS_A_PIECE = 2**20, 1000  # whole, the files of 30,000 cases would take 100 MB to write
_for_harbor = json.JSONEncoder(ensure_ascii=False, default=str).encode


class Job:
    def __init__(
        self, results: Path, first: Episode, provenance: Mapping[str, Any], run_id: str = "", *, compact: bool = False
    ) -> None:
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
        self._compact = compact

    def begin(self, plan: Mapping[RowKey, Collection[EpisodeKey]]) -> None:
        """Marks the job unfinished before anything else is written. `plan` is the whole run's."""
        make_ignored_folder(self.path.parent)
        make_ignored_folder(self.path)  # the results folder may be the user's own, and tracked
        key = self._first.row
        seeds = dump_keys(plan.get(key, ()))
        rows = [{**other._asdict(), "planned": len(planned)} for other, planned in plan.items()]
        self._write_manifest({"finished": False, "seeds": seeds, "run": rows})
        _write(self.path, "config.json", harbor.job_config(self.path.name, self._first))
        _write(self.path, "result.json", harbor.job_result(self._id, self._started_at, self._first, len(seeds), None))

    def add(self, episode: Episode, trial_id: uuid.UUID, text: str | None = None) -> None:
        """Writing the same trial twice does no harm. Harbor counts it once its result, the last file, is there.

        `text` is the episode as JSON, if the caller has that already.
        """
        name = f"{trial_name(episode.key)}__{trial_id.hex[:7]}"
        trial = f"{self.path}/{name}"
        config = harbor.trial_config(episode, name, self._id)
        result = harbor.trial_result(episode, config, str(trial_id), f"{self._uri}/{name}")
        _make_folder(trial)
        if self._compact:
            stored = result["agent_result"]["metadata"] = episode.to_json()
            if episode.conditions == self._first.conditions:
                del stored["conditions"]  # the manifest has them
        else:
            text = text or episode_text(episode)
            _make_folder(agent := f"{trial}/agent")
            write_in_folder(agent, "episode.json", _episode_pieces(text))
            write_in_folder(agent, "trajectory.json", _trajectory_pieces(episode, str(trial_id)))
            if episode.log:
                write_in_folder(trial, "trial.log", [episode.log.encode(errors="replace")])
            _write(trial, "config.json", config)
        _write(trial, "result.json", result)

    def end(self, row: Row, run: Sequence[Row], summary: Mapping[str, Any]) -> None:
        self._write_manifest(
            {
                "finished": row.finished,
                "summary": summary,
                "seeds": dump_keys({*row.by_key, *row.missing, *row.skipped}),
                "skipped": {key.dump(): why for key, why in row.skipped.items()},
                "missing": {key.dump(): why for key, why in row.missing.items()},
                "deselected": dump_keys(row.deselected),
                "run": [planned_entry(other) for other in run],
            }
        )
        _write(self.path, "result.json", harbor.job_result(self._id, self._started_at, self._first, 0, row))

    def _write_manifest(self, state: Mapping[str, Any]) -> None:
        manifest = {
            "format": COMPACT_FORMAT if self._compact else FORMAT,
            **self._first.row._asdict(),
            "run_id": self._run_id,
            "started_at": self._started_at,
            **state,
            "provenance": {**asdict(self._first.conditions), **self._provenance},
        }
        write_atomically(self.path / MANIFEST, dumps(manifest, depth=2) + "\n")


def trial_name(key: EpisodeKey) -> str:
    """What the name of an episode's folder starts with."""
    return f"seed-{key.seed}" + (f"-trial{key.trial}" if key.trial > 1 else "")


def is_as_written(job: Path) -> bool:
    """Whether the folder holds nothing that someone else has put there, such as notes or a report."""
    return all(_WRITTEN.fullmatch(path.relative_to(job).as_posix()) for path in job.rglob("*"))


def _episode_pieces(text: str) -> Iterator[bytes]:
    yield f'{{"format": {FORMAT}, {text[1:_CHARACTERS_A_PIECE]}'.encode()
    for start in range(_CHARACTERS_A_PIECE, len(text), _CHARACTERS_A_PIECE):
        yield text[start : start + _CHARACTERS_A_PIECE].encode()


def _trajectory_pieces(episode: Episode, trial_id: str) -> Iterator[bytes]:
    steps = harbor.trajectory_steps(episode)
    text = _for_harbor({**harbor.trajectory(episode, trial_id), "steps": list(islice(steps, _STEPS_A_PIECE))})
    while more := list(islice(steps, _STEPS_A_PIECE)):
        yield text.removesuffix("]}").encode(errors="replace")
        text = f", {_for_harbor(more)[1:]}}}"
    yield text.encode(errors="replace")


def _make_folder(path: str) -> None:
    try:
        os.mkdir(path)  # noqa: PTH102  # a third of the time that pathlib takes
    except (FileExistsError, FileNotFoundError):
        Path(path).mkdir(parents=True, exist_ok=True)


def _write(folder: Path | str, name: str, value: Any) -> None:
    # Harbor refuses half of a surrogate pair, even an escaped one.
    write_in_folder(str(folder), name, [_for_harbor(value).encode(errors="replace")])
