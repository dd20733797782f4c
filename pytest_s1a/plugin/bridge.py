"""Rows as benchmarks of pytest-benchmark. All use of its private parts is here; tests/plugin/test_bridge.py pins them.

Under xdist it stops measuring but still saves and compares, so rows handed to it on the controller work everywhere.
"""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from pytest_s1a.analysis import timing
from pytest_s1a.analysis.margins import Margin
from pytest_s1a.analysis.portable import portable
from pytest_s1a.analysis.rows import Row, model_name, task_name
from pytest_s1a.core.episode import RowKey
from pytest_s1a.core.files import write_atomically
from pytest_s1a.plugin.baseline import Baseline
from pytest_s1a.report import report
from pytest_s1a.storage import provenance, saved

_PREFIX = "s1a::"
_DEPTH = 6  # down to the list of a row's episodes, which then take one line each
_COMMIT_KEYS = ("id", "time", "author_time", "dirty", "branch")
_ASKS_FOR_ITS_TABLE = ("histogram", "columns", "verbose", "enable", "time_unit")


def time_limits(config: pytest.Config) -> list[Margin]:
    checks = getattr(config.option, "benchmark_compare_fail", None) or ()
    return [Margin(check.field, check.threshold, type(check).__name__.startswith("Percentage")) for check in checks]


def count_as_benchmarks(config: pytest.Config, items: Sequence[pytest.Item]) -> None:
    """For --benchmark-only and --benchmark-skip, which know a benchmark by its fixture alone."""
    only = getattr(config.option, "benchmark_only", False)
    if not only and not getattr(config.option, "benchmark_skip", False):
        return
    for item in (item for item in items if item.get_closest_marker("s1a")):
        if only:
            item.own_markers[:] = [m for m in item.own_markers if "--benchmark-only" not in str(m.kwargs.get("reason"))]
        else:
            item.add_marker(pytest.mark.skip(reason="Skipping benchmark (--benchmark-skip active)."))


class BenchmarkAdapter:
    """A plugin of its own, since its hooks exist only where pytest-benchmark is loaded."""

    def __init__(self, config: pytest.Config, baseline: Baseline) -> None:
        self.problems: list[str] = []
        self._config = config
        self._baseline = baseline
        self._rows: Sequence[Row] = ()

    @property
    def _session(self) -> Any:
        return getattr(self._config, "_benchmarksession", None)

    @property
    def other_benchmarks(self) -> set[str]:
        """The ordinary ones that this run measured."""
        benchmarks = self._session.benchmarks if self._session else ()
        return {bench.fullname for bench in benchmarks if not bench.fullname.startswith(_PREFIX)}

    def add_rows(self, rows: Sequence[Row], parameters: Mapping[RowKey, Mapping[str, str]]) -> None:
        """Before pytest-benchmark finishes."""
        if not (session := self._session):
            return
        self._rows = rows
        grouped = [part.removeprefix("param:") for part in session.group_by.split(",") if part.startswith("param:")]
        for row in (row for row in rows if row.played):
            # pytest-benchmark expects every benchmark to have what it groups by. A setting will do, too.
            settings = portable(row.conditions).settings
            wanted = {name: settings.get(name) for name in grouped}
            session.benchmarks.append(_benchmark(row, {**wanted, **parameters.get(row.key, {})}))
        session.compare_fail = [_OrdinaryCheck(check) for check in session.compare_fail or ()]
        session.save_json = lambda run: self._write(Path(session.json), run, numbered=False)
        if hasattr(session.storage, "path"):
            session.storage.save = lambda run, name: self._write(Path(f"{name}.json"), run, numbered=True)

    def refuse_to_save(self) -> bool:
        """Whether a save had been asked for."""
        session = self._session
        if not session or not (session.save or session.autosave):
            return False
        session.save = session.autosave = None
        return True

    def refuse_to_overwrite(self) -> Path | None:
        """The file of --benchmark-json, if it exists: it may well be a committed baseline."""
        session = self._session
        if not session or not session.json or not (path := Path(session.json)).is_file():
            return None
        session.json = None
        return path

    def take_regressions(self) -> list[str]:
        """After it has finished: the ordinary benchmarks' regressions, which it would raise as an exception."""
        if not (session := self._session):
            return []
        found = [f"{name}: {why}" for name, why in session.performance_regressions]
        session.performance_regressions, session.compare_fail = [], []
        # Its table is twice as wide as a terminal, and ours has the seconds too.
        is_asked = session.group_by != "group" or any(map(self._asked, _ASKS_FOR_ITS_TABLE))
        if not self.other_benchmarks and not is_asked:
            session.groups = None
        return found

    def _asked(self, name: str) -> bool:
        return getattr(self._config.option, f"benchmark_{name}", None) not in (None, False, [], "auto")

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_benchmark_generate_machine_info(self) -> dict[str, Any] | None:
        """Its own takes a second to gather, and holds the host's name."""
        saving_rows = self._rows and not self.other_benchmarks
        loading_rows = not self._session.benchmarks and self._baseline.rows and not self._baseline.others
        return provenance.machine() if saving_rows or loading_rows else None

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_benchmark_compare_machine_info(self, machine_info: Any, compared_benchmark: dict[str, Any]) -> None:
        """Scores hold on any machine, so that warning is left to ordinary benchmarks. The timing gate has its own."""
        ours = [saved.is_ours(entry) for entry in compared_benchmark["benchmarks"]]
        if ours and all(ours):
            compared_benchmark["machine_info"] = machine_info
        elif any(ours):
            compared_benchmark["machine_info"]["node"] = machine_info.get("node")

    @pytest.hookimpl(optionalhook=True)
    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        if not self._rows:
            return
        output_json["machine_info"].pop("node", None)
        commit = output_json["commit_info"]
        output_json["commit_info"] = {name: commit[name] for name in _COMMIT_KEYS if name in commit}
        output_json[saved.KEY] = saved.run_info(self._rows)

    def _write(self, path: Path, run: dict[str, Any], *, numbered: bool) -> None:
        """Its own writing leaves half a file on a full disk, which the next run would take for the baseline."""
        from pytest_benchmark.utils import safe_dumps

        text = report.dumps(json.loads(safe_dumps(run)), _DEPTH) + "\n"
        try:
            if numbered:
                path = self._write_next(path.name, text)
            else:
                write_atomically(path, text, durable=True)
        except OSError as error:
            self.problems.append(f"Can't save the benchmark run {path}: {error.strerror or error}.")
        else:
            self._session.logger.info(f"{'Saved' if numbered else 'Wrote'} benchmark data in: {path}")

    def _write_next(self, name: str, text: str) -> Path:
        """Under the next free number, also when another run saves at the same moment."""
        storage = self._session.storage
        draft: Path = storage.get(f".{secrets.token_hex(6)}.tmp")
        write_atomically(draft, text, durable=True)
        try:
            number = int(storage._next_num)
            while not _claim(draft, path := draft.with_name(f"{number:04}_{name}")):
                number += 1
            return path
        finally:
            draft.unlink(missing_ok=True)


def _claim(draft: Path, path: Path) -> bool:
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError:  # a file system without hard links
        draft.replace(path)
    return True


class _OrdinaryCheck:
    """One check of --benchmark-compare-fail, kept off our rows: our own gate judges those."""

    def __init__(self, check: Any) -> None:
        self._check = check

    def fails(self, current: Any, compared: Any) -> Any:
        return None if current.fullname.startswith(_PREFIX) else self._check.fails(current, compared)


def _benchmark(row: Row, parameters: Mapping[str, Any]) -> Any:
    from pytest_benchmark.stats import Metadata

    task = task_name(row.key)
    identity = SimpleNamespace(
        name=f"{task}[{model_name(row)}]",
        fullname=f"{_PREFIX}{task}[{row.key.model}]",
        group=task,
        param=row.key.model,
        params={**parameters, **row.key._asdict()},
        extra_info=saved.extra_info(row, report.summary_json(row)),
        cprofile_stats=None,
        has_error=False,
    )
    benchmark = Metadata(identity, iterations=1, options={})
    for outcome in row.outcomes:
        for seconds in timing.rounds(outcome):
            benchmark.update(seconds)
    return benchmark
