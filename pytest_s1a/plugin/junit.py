"""The gate's verdicts as test results: each in the JUnit XML, and one failure in pytest's closing line."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import pytest
from _pytest.junitxml import xml_key

from pytest_s1a.analysis.gate import Gate
from pytest_s1a.analysis.rows import row_name
from pytest_s1a.report import verdicts

_SUITE = "s1a-gate"


def publish(config: pytest.Config, gate: Gate) -> None:
    """Only these two hear of it: to any other plugin, such as `--lf`, these would be tests that don't exist."""
    if xml := config.stash.get(xml_key, None):
        for report in _reports(gate):
            xml.pytest_runtest_logreport(report)
            xml.finalize(report)
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    if terminal and (failures := verdicts.failures(gate)):
        terminal.stats.setdefault("failed", []).append(_report("gate", "failed", _in_brief(failures)))


def _reports(gate: Gate) -> list[pytest.TestReport]:
    reports = []
    for check in gate.checks:
        name = f"{row_name(check.row)} {check.margin}"
        message = f"{name} {check.verdict}: {verdicts.reason(check)}"
        if gate.fails(check):
            reports.append(_report(name, "failed", message))
        elif check.verdict == "pass":
            reports.append(_report(name, "passed", None))
        else:
            reports.append(_report(name, "skipped", (_SUITE, 0, message)))
    if others := verdicts.other_failures(gate):
        reports.append(_report("whole run", "failed", "\n".join(others)))
    return reports


def _in_brief(failures: Sequence[str]) -> str:
    return failures[0] if len(failures) == 1 else f"{failures[0]}\nand {len(failures) - 1} more, under 's1a gate' below"


def _report(name: str, outcome: Literal["passed", "failed", "skipped"], message: Any) -> pytest.TestReport:
    return pytest.TestReport(f"{_SUITE}::{name}", (_SUITE, None, f"s1a {name}"), {}, outcome, message, "call")
