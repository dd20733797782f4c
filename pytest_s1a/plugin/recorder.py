"""The controller's record of a run: each report goes into its row, and each episode onto the disk, as it arrives."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from pytest_s1a.analysis.rows import Row, RowBuilder
from pytest_s1a.core.episode import Episode, EpisodeKey, RowKey, episode_from_text
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.settings import read_project
from pytest_s1a.plugin.options import RunOptions
from pytest_s1a.report.report import summary_json
from pytest_s1a.storage import retention
from pytest_s1a.storage.jobs import Job
from pytest_s1a.storage.provenance import provenance

_RERUN = "some episodes were rerun: the first try that the model answered counts, and no other"


class RunRecorder:
    def __init__(self, options: RunOptions, models: tuple[str, ...]) -> None:
        self.disk_error: str | None = None
        self.parameters: dict[RowKey, Mapping[str, str]] = {}  # of each row's test
        self._run_id = str(uuid.uuid4())
        self._options, self._root, self._results = options, options.root, options.results
        self._lock = ExitStack()
        self._models = models
        self._rows: dict[RowKey, RowBuilder] = {}
        self._jobs: dict[RowKey, Job] = {}
        self._damaged: set[RowKey] = set()  # their folders lack an episode, so they must stay unfinished
        self._counted: set[tuple[RowKey, EpisodeKey]] = set()

    def __bool__(self) -> bool:
        return bool(self._rows)

    def take(self, news: dict[str, Any], *, is_retry: bool = False, retried: bool = False) -> None:
        """`news` is what a report of an s1a test carries."""
        for entry in news.get("plan", ()):
            builder = self._builder(entry["row"])
            builder.planned.update(map(EpisodeKey.parse, entry["episodes"]))
            builder.deselected.update(map(EpisodeKey.parse, entry["deselected"]))
            self.parameters[builder.key] = entry["parameters"]
        if "key" not in news:
            return
        builder = self._builder(news["row"])
        key = EpisodeKey.parse(news["key"])
        if "episode" in news:
            try:
                episode = episode_from_text(news["episode"])
            except ValueError as error:
                builder.failed[key] = f"its record can't be stored: {error}"
                return
            # A retry may make up for a failure. To let it replace an answer would score the best of several tries.
            if retried and (episode.unanswered or episode.error_kind == "harness"):
                builder.failed[key] = episode.error or ""
            elif not (is_retry or retried):
                self._count(episode, news.pop("episode"))
            elif not (is_retry and (episode.row, key) in self._counted):
                self._count(replace(episode, notes=(*episode.notes, _RERUN)))
        elif "skipped" in news:
            builder.skipped[key] = news["skipped"]
        elif "failed" in news:
            builder.failed[key] = news["failed"]

    def finish(self, stopped_by: str | None = None) -> list[Row]:
        """Closes the job folders. The rows come by scenario as collected, and by model as on the command line."""
        tasks = {task: place for place, task in enumerate(dict.fromkeys(key[:2] for key in self._rows))}
        models = {model: place for place, model in enumerate(self._models)}
        keys = sorted(self._rows, key=lambda key: (tasks[key[:2]], models.get(key.model, len(models))))
        rows = [self._rows[key].build(self._job_dir(key), stopped_by) for key in keys]
        for row in rows:
            if row.played and row.key in self._jobs and row.key not in self._damaged:
                try:
                    self._jobs[row.key].end(row, rows, summary_json(row))
                except OSError as error:
                    self._note(error)
        return rows

    def remove_older_runs(self) -> list[str]:
        """If that was asked for, and this run is there to take their place. Returns what there is to say."""
        if not self._jobs or self.disk_error or not (keep := self._options.keep or self._settings.get("keep")):
            return []
        return retention.keep_latest(self._results, keep, self._run_id)

    def close(self) -> None:
        """From now on, another run may remove this one."""
        self._lock.close()

    def _count(self, episode: Episode, text: str | None = None) -> None:
        self._counted.add((episode.row, episode.key))
        trial_id = uuid.uuid4()
        try:
            self._store(episode, trial_id, text)
        except KeyboardInterrupt:
            self._store(episode, trial_id, text)
            raise
        finally:
            del text  # 23 MB for 30,000 cases, and the row's figures take as much
            self._builder(episode.row).add(episode)

    def _builder(self, row: Any) -> RowBuilder:
        key = RowKey(*row)
        if key not in self._rows:
            self._rows[key] = RowBuilder(key)
        return self._rows[key]

    def _store(self, episode: Episode, trial_id: uuid.UUID, text: str | None) -> None:
        try:
            if episode.row not in self._jobs:
                compact = self._options.compact or self._settings.get("compact", False)
                job = Job(self._results, episode, self._provenance, self._run_id, compact=compact)
                job.begin({key: builder.planned for key, builder in self._rows.items()})
                if not self._jobs:
                    self._lock.enter_context(retention.locked(job.path))
                self._jobs[episode.row] = job
            self._jobs[episode.row].add(episode, trial_id, text)
        except OSError as error:
            self._damaged.add(episode.row)
            self._note(error)

    def _note(self, error: OSError) -> None:
        self.disk_error = self.disk_error or (
            f"Can't write results to {self._results}: {error.strerror or error}. "
            "Make room, or name another folder with --s1a-results, and run again."
        )

    def _job_dir(self, key: RowKey) -> str | None:
        if key not in self._jobs:
            return None
        path = self._jobs[key].path
        return (path.relative_to(self._root) if path.is_relative_to(self._root) else path).as_posix()

    @cached_property
    def _settings(self) -> Mapping[str, Any]:
        with suppress(SetupError):  # it was sound at collection, and a later slip mustn't lose an episode
            return read_project(self._root)["results"]
        return {}

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        return provenance(self._root)
