"""A finished run, as files and in the terminal."""

from __future__ import annotations

from dataclasses import dataclass, field

import pytest

from pytest_s1a.analysis.gate import Gate
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.files import write_atomically
from pytest_s1a.core.text import printable
from pytest_s1a.plugin.baseline import Baseline, shown
from pytest_s1a.plugin.options import RunOptions
from pytest_s1a.report import comparison, layout, report, table, verdicts


@dataclass(eq=False)
class RunOutput:
    baseline: Baseline
    against: str | None
    rows: list[Row] = field(default_factory=list)
    gate: Gate | None = None
    remarks: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each fails the run

    @property
    def failed(self) -> bool:
        return bool(self.problems or (self.gate and self.gate.failed))

    def write(self, options: RunOptions, *, tests_passed: bool) -> None:
        gate = verdicts.as_json(self.gate or Gate())
        if options.html and (self.rows or self.gate):
            from pytest_s1a.report.html.page import write_report  # it brings matplotlib

            try:
                write_report(options.html, self.rows, root=options.root, gate=gate, against=self.against)
                self.remarks.append(f"Report: {shown(options.html)}")
            except S1AError as error:
                self.problems.append(str(error))
        if options.json:
            run = report.run_json(self.rows, ok=tests_passed and not self.failed, against=self.against) | gate
            run["failures"] += self.problems
            if self.baseline.rows:
                run["differences"] = comparison.differences_json(self.rows, self.baseline.rows)
            try:
                write_atomically(options.json, report.dumps(run, depth=3) + "\n")
            except OSError as error:
                self.problems.append(f"Can't write --s1a-json {options.json}: {error.strerror or error}.")

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
        width, baseline = config.get_terminal_writer().fullwidth, self.baseline
        changes = comparison.differences(self.rows, baseline.rows, width) if baseline.rows else []
        for title, lines, red in (
            ("s1a", table.terminal(self.rows, width, self.against, verbose=config.get_verbosity() > 0), False),
            (f"s1a against {printable(baseline.name)}", changes, False),
            (
                "s1a gate",
                verdicts.terminal(self.gate, width) if self.gate else [],
                bool(self.gate and self.gate.failed),
            ),
        ):
            if lines:
                terminalreporter.section(title, red=red)
                terminalreporter.write_line("\n".join(lines))
        for text in (*self.remarks, *self.problems):
            terminalreporter.write_line("\n".join(layout.wrap(printable(text), width)), red=text in self.problems)
