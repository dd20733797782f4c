"""Rows as every view names them, grouped by what they played."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_s1a.analysis.rows import Row, task_name
from pytest_s1a.report import layout, notes
from pytest_s1a.report.marks import marked

# No common divisor, so that 28 models differ in one or the other. report.css defines as many of each.
COLORS, SHAPES = 7, 4


@dataclass(frozen=True, eq=False)
class StyledRow:
    row: Row
    place: int  # a model keeps its colour and shape throughout a report

    @property
    def color(self) -> int:
        return self.place % COLORS

    @property
    def shape(self) -> int:
        return self.place % SHAPES

    @property
    def name(self) -> str:
        return marked(self.row)

    @property
    def origin(self) -> str:
        return notes.origin(self.row)


@dataclass(frozen=True, eq=False)
class Task:
    """A scenario's variant on one set of data: what can be compared."""

    name: str
    styled_rows: Sequence[StyledRow]  # those that played
    absent: Sequence[Row]


def tasks_of(rows: Sequence[Row]) -> list[Task]:
    played = [row for row in rows if row.played]
    places = list(dict.fromkeys((row.key.model, row.apart) for row in played))
    tasks = []
    for key in dict.fromkeys(row.key[:2] for row in rows):
        own = [row for row in rows if row.key[:2] == key]
        hashes = list(dict.fromkeys(row.conditions.data_sha256 for row in own if row.played)) or [None]
        for sha256 in hashes:
            styled_rows = [
                StyledRow(row, places.index((row.key.model, row.apart)))
                for row in own
                if row.played and row.conditions.data_sha256 == sha256
            ]
            name = task_name(own[0].key) + (f", data {str(sha256)[:8]}" if hashes[1:] else "")
            tasks.append(Task(name, styled_rows, [row for row in own if not row.played and sha256 == hashes[0]]))
    return tasks


def duration(seconds: float | None, *, sign: bool = False) -> str:
    if seconds is None:
        return layout.ABSENT
    if 0 < abs(seconds) < 0.0001:
        return "<0.1 ms"
    if abs(seconds) < 0.9995:
        return f"{layout.number(round(seconds * 1000, 1), 3 if abs(seconds) >= 0.1 else 2, sign=sign)} ms"
    return f"{layout.number(seconds, 3, sign=sign)} s"


def money(usd: float | None) -> str:
    return layout.UNKNOWN if usd is None else f"${layout.dollars(usd)}"
