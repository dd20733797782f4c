"""Prints the tables of benchmarks that have no episodes.

It stands here because xdist's controller collects nothing, and so never loads a conftest.py from a deeper folder.
"""

from __future__ import annotations

import pytest


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = [*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")]
    tables = [text for report in reports for name, text in getattr(report, "user_properties", ()) if name == "table"]
    if tables:
        terminalreporter.section("context")
        terminalreporter.line("\n\n".join(sorted(tables)))
