"""What `s1a` and `s1a-mcp` learn from the pytest that they start. They load this plugin with `-p`."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
import pytest

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.files import append_line

_WATCH_SECONDS = 0.5


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--events-file", type=Path, help="append what happens to this file, a JSON object a line")
    parser.addoption("--starter-pid", type=int, help="stop when this process has ended")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.events_file and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Events(config), "s1a-events")
        threading.Thread(target=_stop_when_orphaned, args=[config.option.starter_pid], daemon=True).start()


def _stop_when_orphaned(starter_pid: int) -> None:
    """A run whose command was killed mustn't go on paying for calls.

    The parent's id says nothing on Windows: it never changes there, and may be that of a launcher.
    """
    with contextlib.suppress(psutil.NoSuchProcess):
        starter = psutil.Process(starter_pid)
        while starter.is_running() and starter.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    os.kill(os.getpid(), signal.SIGINT)  # on Windows this ends the process at once; the journals keep what was paid for


class _Events:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._done = self._played = 0

    def _tell(self, **event: Any) -> None:
        append_line(self._config.option.events_file, json.dumps(event))

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        def interrupt(*_: object) -> None:
            # Python drops an exception that lands in a finalizer, and no one is there to press Ctrl-C again.
            session.shouldstop = "interrupted"
            raise KeyboardInterrupt

        signal.signal(signal.SIGINT, interrupt)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._tell(problem=f"{report.nodeid} can't be collected: {_gist(report)}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._config.option.collectonly:
            from pytest_s1a.plugin.session import session_of

            try:
                self._tell(scenarios=_scenarios(items), models=session_of(self._config).selection.registry().names)
            except SetupError as problem:
                raise pytest.UsageError(str(problem)) from None
            items.clear()  # so that one scenario's broken data doesn't hide the others

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._tell(total=len(session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._tell(total=len(ids))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        played = "episode" in getattr(report, "s1a", ())
        self._played += played
        if report.failed and not played:
            self._tell(problem=_gist(report))
        if report.when == "teardown":
            self._done += 1
            self._tell(done=self._done, played=self._played)


def _gist(report: pytest.CollectReport | pytest.TestReport) -> str:
    """Our own messages are one line. In a traceback, pytest marks the exception's lines with an E."""
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message).partition("\n")[0]
    lines = report.longreprtext.strip().splitlines() or ["no reason was given"]
    return next((line[1:].strip() for line in reversed(lines) if line.startswith("E ")), lines[0])


def _scenarios(items: Sequence[pytest.Item]) -> list[dict[str, Any]]:
    from pytest_s1a.plugin.selection import entry_of

    found = defaultdict(list)
    for item in items:
        if entry := entry_of(item):
            found[entry.benchmark.scenario.name].append((item.path, entry.benchmark))
    return [
        {
            **_describe(tests[0][1]),
            "tests": list(dict.fromkeys(benchmark.nodeid for _, benchmark in tests)),
            "files": list(dict.fromkeys(str(path) for path, _ in tests)),
        }
        for _, tests in sorted(found.items())
    ]


def _describe(benchmark: Any) -> dict[str, Any]:
    setup = benchmark.setup
    scenario = setup.scenario if setup else benchmark.scenario
    return {
        "name": scenario.name,
        "description": scenario.description,
        "front": next(iter(benchmark.verbs), None),
        "episodes": setup.episodes if setup else None,
        "max_steps": scenario.max_steps,
        "timeout": scenario.timeout,
        "has_rule": scenario.rule is not None,
        "data": setup.data.name if setup and setup.data else None,
        "settings": dict(setup.settings if setup else scenario.settings),
        "problem": str(benchmark.problem) if benchmark.problem else None,
    }
