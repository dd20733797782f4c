"""Episodes that failed for one cause are shown once, with their count. Each is still a failed test."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pytest

from pytest_s1a.http.failures import kind_of


def cause_of(row: Sequence[str], error: str) -> str:
    """A cassette's name, and the lines of its diff that quote the sample, tell no causes apart."""
    lines = (line for line in error.split("\n") if not line.startswith(("  - ", "  + ")))
    return " ".join([*row, kind_of("\n".join(lines))])


@contextmanager
def shown_once(terminal: pytest.TerminalReporter) -> Iterator[None]:
    failed, groups = terminal.stats["failed"], defaultdict(list)
    for report in failed:
        groups[getattr(report, "s1a_cause", id(report))].append(report)
    terminal.stats["failed"] = [_for_all(*group) for group in groups.values()]
    try:
        yield
    finally:
        terminal.stats["failed"] = failed


def _for_all(first: Any, *others: Any) -> Any:
    if others:
        first = copy.copy(first)
        first.longrepr = f"{1 + len(others):,} episodes failed like this one (-v shows each): {first.longrepr}"
    return first
