"""From test reports to the table, the files and the gate. Serial and parallel runs take this one path."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from pytest_s1a.core.errors import S1AError
from pytest_s1a.plugin import junit
from pytest_s1a.plugin.baseline import unfit_to_save
from pytest_s1a.plugin.bridge import BenchmarkAdapter, count_as_benchmarks
from pytest_s1a.plugin.gating import Gating
from pytest_s1a.plugin.hints import hints
from pytest_s1a.plugin.options import run_options
from pytest_s1a.plugin.output import RunOutput
from pytest_s1a.plugin.recorder import RunRecorder
from pytest_s1a.plugin.shared import stopped_by

_NAME = "s1a-reporting"
_OTHER_MACHINE = "The baseline was timed on another kind of machine, which moves all but replayed waits."
# Between the controller and its workers.
_REFUSAL = "s1a_refusal"
_CONTROLLER_COMPARES = "s1a_controller_compares"


def install(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin(_NAME):
        return
    try:
        plugin = Worker(config) if hasattr(config, "workerinput") else Reporting(config)
    except S1AError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(plugin, _NAME)


class Worker:
    """An xdist worker keeps and compares nothing: it may not even share a disk with the controller."""

    def __init__(self, config: Any) -> None:
        self._config = config
        if config.workerinput.get(_CONTROLLER_COMPARES):
            config.option.benchmark_compare = []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._config.workerinput.get(_REFUSAL) and _has_episodes(items):
            self._config.workeroutput[_REFUSAL] = True
            items.clear()
        count_as_benchmarks(self._config, items)


class Reporting:
    """Also installed for a baseline that may be ours; it then does nothing unless an s1a test is selected."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._options = options = run_options(config)
        self._gating = gating = Gating(config, options)
        self._recorder = RunRecorder(options, gating.models)
        config.add_cleanup(self._recorder.close)
        self._benchmarks = BenchmarkAdapter(config, gating.baseline)
        self._output = RunOutput(gating.baseline, gating.against)
        config.pluginmanager.register(self._benchmarks, f"{_NAME}-benchmarks")
        config.pluginmanager.register(self._output, f"{_NAME}-output")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._gating.refusal and _has_episodes(items):
            raise pytest.UsageError(self._gating.refusal)
        count_as_benchmarks(self._config, items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_REFUSAL] = bool(self._gating.refusal)
        node.workerinput[_CONTROLLER_COMPARES] = bool(self._gating.baseline.rows or self._gating.margins)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if getattr(node, "workeroutput", {}).get(_REFUSAL):
            raise pytest.UsageError(self._gating.refusal)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (news := getattr(report, "s1a", None)):
            return
        # pytest-rerunfailures numbers the tries, and marks the one that it is about to repeat.
        self._recorder.take(news, is_retry=bool(getattr(report, "rerun", 0)), retried=str(report.outcome) == "rerun")
        del vars(report)["s1a"]  # pytest keeps every report, and an episode may hold megabytes of pictures
        if self._recorder.disk_error:
            # Further episodes would be paid for and lost.
            plugins = self._config.pluginmanager
            runner: Any = plugins.get_plugin("dsession") or plugins.get_plugin("session")
            runner.shouldstop = runner.shouldstop or "s1a can't write its results"

    # pytest-benchmark saves in the first half of its own wrapper, and JUnit's file is written in a plain hook.
    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_before_benchmark(self, session: pytest.Session) -> Generator[None, None, None]:
        output, baseline = self._output, self._gating.baseline
        if self._plays(session):
            output.rows = self._recorder.finish(stopped_by(session))
            output.gate = self._gating.judge(output.rows, self._benchmarks.other_benchmarks)
        if output.rows or output.gate:
            self._benchmarks.add_rows(output.rows, self._recorder.parameters)
            output.remarks += hints(output.rows, self._recorder.parameters, self._options)
            if output.rows and self._gating.time_limits and baseline.other_machine:
                output.remarks.append(_OTHER_MACHINE)
            unfit = unfit_to_save(output.rows, interrupted=session.exitstatus == pytest.ExitCode.INTERRUPTED)
            if not unfit and getattr(self._config.option, "lf", False):
                unfit = "--lf may have left rows out"
            if (unfit or output.failed) and self._benchmarks.refuse_to_save():
                why = f", because {unfit}." if unfit else ". To accept it, save it without the gate."
                output.remarks.append(f"This run was not saved as a baseline{why}")
            if unfit and (kept := self._benchmarks.refuse_to_overwrite()):
                output.remarks.append(f"{kept} still holds an earlier run. This one was not saved, because {unfit}.")
            if getattr(self._config.option, "benchmark_compare", None) and baseline.problem:
                output.remarks.append(baseline.problem)
        return (yield)

    @pytest.hookimpl(tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_before_junit(self) -> None:
        output = self._output
        slower = self._benchmarks.take_regressions() if output.rows or output.gate else []
        if output.gate:
            output.gate = replace(output.gate, slower=tuple(slower))
            junit.publish(self._config, output.gate)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._plays(session):
            return
        self._output.problems += filter(None, [self._recorder.disk_error, *self._benchmarks.problems])
        self._output.write(self._options, tests_passed=session.exitstatus == pytest.ExitCode.OK)
        if not stopped_by(session):
            self._output.remarks += self._recorder.remove_older_runs()
        if self._output.failed and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _plays(self, session: pytest.Session) -> bool:
        refused = session.exitstatus == pytest.ExitCode.USAGE_ERROR and not self._recorder
        return not (self._options.dry_run or self._config.option.collectonly or refused)


def _has_episodes(items: Sequence[pytest.Item]) -> bool:
    return any(item.get_closest_marker("s1a") for item in items)
