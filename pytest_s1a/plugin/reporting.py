"""From test reports to the table, the files and the gate. Serial and parallel runs take this one path."""

from __future__ import annotations

import pytest

from pytest_s1a.files import write_atomically
from pytest_s1a.plugin.options import run_options
from pytest_s1a.plugin.recorder import Recorder
from pytest_s1a.results import report, table
from pytest_s1a.results.rows import Row

_NAME = "s1a-reporting"


def install(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(_NAME) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Reporting(config), _NAME)


class Reporting:
    def __init__(self, config: pytest.Config) -> None:
        self.options = run_options(config)
        self.recorder = Recorder(self.options.root, self.options.results, self.options.models)
        self.rows: list[Row] = []

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if news := getattr(report, "s1a", None):
            self.recorder.take(news)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.rows = self.recorder.finish()
        if self.options.json:
            run = report.run_json(self.rows, ok=session.exitstatus == 0)
            write_atomically(self.options.json, report.dumps(run, depth=3) + "\n")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.rows:
            terminalreporter.section("s1a")
            for line in table.terminal(self.rows, terminalreporter._tw.fullwidth):
                terminalreporter.write_line(line)
