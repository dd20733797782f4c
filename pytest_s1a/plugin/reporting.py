"""From test reports to the table, the files and the gate. Serial and parallel runs take this one path."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from pytest_s1a.analysis.gate import TIME, Gate, against_baseline, against_model
from pytest_s1a.analysis.margins import parse_margins
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.files import write_atomically
from pytest_s1a.core.model_names import DEFAULT_MODELS
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.models.registry import row_name_of
from pytest_s1a.plugin import junit
from pytest_s1a.plugin.baseline import Baseline, find_baseline, shown
from pytest_s1a.plugin.bridge import Bridge, count_as_benchmarks, time_limits
from pytest_s1a.plugin.options import given_options, run_options
from pytest_s1a.plugin.recorder import RunRecord
from pytest_s1a.report import comparison, layout, report, table
from pytest_s1a.storage import provenance

_NAME = "s1a-reporting"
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
        self._models = tuple(map(row_name_of, options.models or DEFAULT_MODELS))
        self._against = options.against and row_name_of(options.against)
        self._margins = parse_margins(options.compare_fail)
        self._time_limits = time_limits(config)
        self._baseline = find_baseline(config)
        self._check_options()
        self._bridge = Bridge(config, self._baseline)
        config.pluginmanager.register(self._bridge, f"{_NAME}-bridge")
        self._recorder = RunRecord(options.root, options.results, self._models)
        self._rows: list[Row] = []
        self._gate: Gate | None = None
        self._remarks: list[str] = []
        self._problems: list[str] = []  # each fails the run

    def _check_options(self) -> None:
        options, baseline = self._options, self._baseline
        if self._against and self._against not in self._models:
            hint = suggest(self._against, self._models)
            raise pytest.UsageError(f"--s1a-against={printable(self._against)} isn't among --model. {hint}")
        if options.against and self._margins and len(self._models) < 2:
            raise pytest.UsageError(f"--s1a-against={options.against} leaves no model to judge. Add one to --model.")
        if options.strict and not (self._margins or self._time_limits):
            raise pytest.UsageError(
                "--s1a-strict has no gate to act on. Add one, such as --s1a-compare-fail=score:0.05."
            )
        on_baseline = self._margins and not options.against
        if baseline.problem and (on_baseline or (baseline.breaks_stock and given_options(self._config))):
            raise pytest.UsageError(baseline.problem)
        if on_baseline and not any(row.played for row in baseline.rows):
            raise pytest.UsageError(f"{baseline.name} holds no s1a rows. Name another with --benchmark-compare=PATH.")

    @property
    def _refusal(self) -> str | None:
        """Why no episode may run. A timing gate is ours to refuse only once an s1a test turns out to be selected."""
        return self._baseline.problem if self._time_limits else None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._refusal and _has_episodes(items):
            raise pytest.UsageError(self._refusal)
        count_as_benchmarks(self._config, items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_REFUSAL] = bool(self._refusal)
        node.workerinput[_CONTROLLER_COMPARES] = bool(self._baseline.rows or self._margins)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if getattr(node, "workeroutput", {}).get(_REFUSAL):
            raise pytest.UsageError(self._refusal)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (news := getattr(report, "s1a", None)):
            return
        self._recorder.take(news)
        del vars(report)["s1a"]  # pytest keeps every report, and an episode may hold megabytes of pictures
        if self._recorder.disk_error:
            # Further episodes would be paid for and lost.
            plugins = self._config.pluginmanager
            runner: Any = plugins.get_plugin("dsession") or plugins.get_plugin("session")
            runner.shouldstop = runner.shouldstop or "s1a can't write its results"

    # pytest-benchmark saves in the first half of its own wrapper, and JUnit's file is written in a plain hook.
    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_before_benchmark(self, session: pytest.Session) -> Generator[None, None, None]:
        if self._plays(session):
            self._rows = self._recorder.finish(_stopped_by(session))
            self._gate = self._judge()
            if self._rows or self._gate:
                self._bridge.hand_over(self._rows)
                self._guard_baseline(session)
                if getattr(self._config.option, "benchmark_compare", None) and self._baseline.problem:
                    self._remarks.append(self._baseline.problem)
        return (yield)

    @pytest.hookimpl(tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_before_junit(self) -> None:
        if self._rows or self._gate:
            slower = self._bridge.take_back()
            if self._gate:
                self._gate += Gate(problems=tuple(slower))
                junit.publish(self._config, self._gate)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._plays(session):
            return
        self._problems += filter(None, [self._recorder.disk_error, *self._bridge.problems])
        self._write_files(session)
        if self._failed and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @property
    def _failed(self) -> bool:
        return bool(self._problems or (self._gate and self._gate.failures))

    def _plays(self, session: pytest.Session) -> bool:
        refused = session.exitstatus == pytest.ExitCode.USAGE_ERROR and not self._recorder
        return not (self._options.dry_run or self._config.option.collectonly or refused)

    def _judge(self) -> Gate | None:
        options, baseline, rows = self._options, self._baseline, self._rows
        others = self._bridge.other_benchmarks
        limits = self._time_limits if rows or (baseline.rows and not others) else []
        if not (self._margins or limits):
            return None
        gate = Gate(strict=options.strict)
        if self._against:
            gate += against_model(rows, self._against, self._margins)
        if limits or not options.against:
            gate += against_baseline(rows, baseline.rows, [] if options.against else self._margins, limits)
        if others & baseline.others:  # the time limits did compare something, if no row
            gate = replace(gate, problems=tuple(text for text in gate.problems if not text.startswith(TIME)))
        if limits and _other_machine(baseline):
            self._remarks.append(
                "The baseline was timed on another kind of machine, which moves all but replayed waits."
            )
        return gate

    def _guard_baseline(self, session: pytest.Session) -> None:
        """The newest saved run is the next run's baseline."""
        if session.exitstatus == pytest.ExitCode.INTERRUPTED or not all(row.finished for row in self._rows):
            if self._bridge.refuse_to_save():
                self._remarks.append("This run was not saved as a baseline, because it is unfinished.")
            if kept := self._bridge.refuse_to_overwrite():
                self._remarks.append(f"{kept} still holds an earlier run, because this one is unfinished.")
        elif self._gate and self._gate.failures and self._bridge.refuse_to_save():
            self._remarks.append("This run was not saved as a baseline. To accept it, save it without the gate.")

    def _write_files(self, session: pytest.Session) -> None:
        if (page := self._options.html) and (self._rows or self._gate):
            from pytest_s1a.report.html.page import write_report  # it brings matplotlib

            try:
                gate = self._gate.to_json() if self._gate else None
                write_report(page, self._rows, root=self._options.root, gate=gate, against=self._against)
                self._remarks.append(f"Report: {shown(page)}")
            except S1AError as error:
                self._problems.append(str(error))
        if path := self._options.json:
            try:
                write_atomically(path, report.dumps(self._as_json(session), depth=3) + "\n")
            except OSError as error:
                self._problems.append(f"Can't write --s1a-json {path}: {error.strerror or error}.")

    def _as_json(self, session: pytest.Session) -> dict[str, Any]:
        ok = session.exitstatus == pytest.ExitCode.OK and not self._failed
        run = report.run_json(self._rows, ok=ok, against=self._against) | (self._gate or Gate()).to_json()
        run["failures"] += self._problems
        if self._baseline.rows:
            run["differences"] = comparison.differences_json(self._rows, self._baseline.rows)
        return run

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        width = self._config.get_terminal_writer().fullwidth

        def section(title: str, lines: Sequence[str], red: bool = False) -> None:
            if lines:
                terminalreporter.section(title, red=red)
                terminalreporter.write_line("\n".join(lines))

        section("s1a", table.terminal(self._rows, width, self._against, verbose=self._config.get_verbosity() > 0))
        if self._baseline.rows:
            title = f"s1a against {printable(self._baseline.name)}"
            section(title, comparison.differences(self._rows, self._baseline.rows, width))
        if self._gate:
            section("s1a gate", comparison.verdicts(self._gate, width), red=bool(self._gate.failures))
        for text in (*self._remarks, *self._problems):
            terminalreporter.write_line("\n".join(layout.wrap(printable(text), width)), red=text in self._problems)


def _has_episodes(items: Sequence[pytest.Item]) -> bool:
    return any(item.get_closest_marker("s1a") for item in items)


def _stopped_by(session: pytest.Session) -> str | None:
    workers = session.config.pluginmanager.get_plugin("dsession")
    if cause := session.shouldfail or session.shouldstop or getattr(workers, "shouldstop", None):
        return str(cause)
    return "it was interrupted" if session.exitstatus == pytest.ExitCode.INTERRUPTED else None


def _other_machine(baseline: Baseline) -> bool:
    theirs = baseline.machine if isinstance(baseline.machine, dict) else {}
    ours = provenance.machine()
    cpu = theirs.get("cpu")
    brand = cpu.get("brand_raw") if isinstance(cpu, dict) else None
    return (theirs.get("system"), brand) != (ours["system"], ours["cpu"]["brand_raw"])
