"""The hooks of a run that has benchmarks in it, in the process that plays them."""

from __future__ import annotations

from collections.abc import Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from pytest_s1a.core.episode import episode_text
from pytest_s1a.core.errors import NoCassette, NotApplicable, S1AError, SetupError
from pytest_s1a.models.registry import Registry
from pytest_s1a.plugin.async_tests import AsyncTests
from pytest_s1a.plugin.names import SESSION_PLUGIN, STOPPED
from pytest_s1a.plugin.options import run_options
from pytest_s1a.plugin.repeats import cause_of
from pytest_s1a.plugin.selection import Planned, Selection, entry_of, planned
from pytest_s1a.plugin.shared import shared_of

if TYPE_CHECKING:
    from pytest_s1a.core.episode import Episode
    from pytest_s1a.plugin.episode_runner import EpisodeRunner

_runner = pytest.StashKey["EpisodeRunner"]()


def session_of(config: pytest.Config) -> Session:
    session = config.pluginmanager.get_plugin(SESSION_PLUGIN)
    if session is None:
        from pytest_s1a.plugin import isolation, reporting

        config.pluginmanager.register(session := Session(config), SESSION_PLUGIN)
        reporting.install(config)
        isolation.install(config)
        config.pluginmanager.register(session.async_tests, f"{SESSION_PLUGIN}-async")
    return session


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.options = run_options(config)
        self.selection = Selection(config, self.options)
        self.async_tests = AsyncTests()
        self.plan: list[Planned] = []
        self._plan_sent = False

    @cached_property
    def _registry(self) -> Registry:
        registry = self.selection.registry()
        registry.root = self.options.root
        return registry

    def runner(self, item: pytest.Item) -> EpisodeRunner:
        from pytest_s1a.plugin.episode_runner import EpisodeRunner

        if _runner not in item.stash:
            item.stash[_runner] = EpisodeRunner(self._config, self.options, self._registry, item.stash[planned])
        return item.stash[_runner]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if entry := entry_of(item):
            item.add_marker(entry.benchmark.scenario.name)

    def select(self, items: list[pytest.Item]) -> None:
        try:
            self.plan = self.selection.plan(items)
        except SetupError as problem:
            raise pytest.UsageError(str(problem)) from None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if not self.options.dry_run or session.testsfailed:
            return None
        from pytest_s1a.plugin import dry_run

        dry_run.show(session, self.options, self._registry, self.plan)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        data: dict[str, Any] = {}
        if self.plan and not self._plan_sent:
            self._plan_sent = True
            data["plan"] = self.selection.outline(self.plan)
        if planned in item.stash and call.when != "teardown" and (outcome := self._outcome(item, call, report)):
            data |= {"row": list(item.stash[planned].row), "key": item.stash[planned].key.dump(), **outcome}
        if data:
            report.s1a = data  # type: ignore[attr-defined]
        if call.when == "teardown":
            if _runner in item.stash:
                del item.stash[_runner]  # pytest keeps every item to the end
            if self.plan and shared_of(self._config).run.stop_reason():
                item.session.shouldfail = STOPPED
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            vars(report).pop("s1a", None)  # it has been stored or sent, and pytest keeps every report

    def pytest_sessionfinish(self) -> None:
        if self.plan:
            from pytest_s1a.recording import runtime

            runtime.shut_down()

    def _outcome(self, item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> dict[str, Any]:
        """What the controller learns of this phase. Our own errors are reworded, without a traceback."""
        error = call.excinfo.value if call.excinfo else None
        episode = item.stash[_runner].episode if _runner in item.stash else None
        if isinstance(error, NotApplicable):
            report.outcome = "skipped"
            report.longrepr = str(item.path), (item.location[1] or 0) + 1, f"Skipped: {error}"
        elif isinstance(error, NoCassette):
            _fail(report, str(error))
            report.s1a_cause = f"{item.stash[planned].row} lacks a cassette"  # type: ignore[attr-defined]
            return {"failed": str(error).partition(". ")[0]}  # the advice is in the failure, and once is enough
        elif isinstance(error, S1AError):
            _fail(report, str(error))
            if isinstance(error, SetupError):
                shared_of(self._config).run.stop(str(error))
        elif episode is not None and episode.error is not None:
            self._report_error(report, episode)
        elif episode is None and call.when == "call" and report.passed:
            _fail(report, "the test played no episode. Call play, browse, evaluate, run_agent, run_app or audit in it.")

        if episode is not None and (call.when == "call" or not report.passed):  # a fixture may have played it
            item.stash[_runner].episode = None  # the controller makes its own copy, and a large one takes many MB
            # As ASCII text: xdist can't send a subclass of str or float, such as numpy's, nor half of a character.
            return {"episode": episode_text(episode)}
        if report.skipped and isinstance(report.longrepr, tuple):
            return {"skipped": report.longrepr[2].removeprefix("Skipped: ")}
        return {} if report.passed else {"failed": str(error or report.longrepr)}

    def _report_error(self, report: pytest.TestReport, episode: Episode) -> None:
        _fail(report, f"{episode.error_kind} error: {episode.error}")
        report.s1a_cause = cause_of(episode.row, str(episode.error))  # type: ignore[attr-defined]
        gated = any(rule.strip().lower().startswith("errors:") for rule in self.options.compare_fail)
        if episode.error_kind == "model" and gated:
            report.outcome = "skipped"
            report.wasxfail = f"model error, left to the gate: {episode.error}"
        elif "Traceback (most recent call last)" in episode.log and episode.error_kind == "harness":
            last = episode.log[episode.log.rindex("Traceback (most recent") :]
            report.sections.append(("Captured s1a log", last.encode(errors="backslashreplace").decode()))


def _fail(report: pytest.TestReport, message: str) -> None:
    report.outcome, report.longrepr = "failed", message
    vars(report).pop("wasxfail", None)
