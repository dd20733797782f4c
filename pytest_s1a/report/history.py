"""Each row over many runs, in order of time: for a terminal, as Markdown, as CSV and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pytest_s1a.analysis.conditions import differing
from pytest_s1a.analysis.pooling import Dated
from pytest_s1a.analysis.rows import Row, model_name, row_name, task_name
from pytest_s1a.core.episode import RowKey
from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable
from pytest_s1a.report import layout, notes
from pytest_s1a.storage.stored import FORMAT

HEAD = ("date (UTC)", "commit", "N", "score", "95% interval", "dollars", "seconds", "notes")
_TEXT_COLUMNS = ("date (UTC)", "commit", "scenario", "model", "notes")
_LEGEND = "Dollars and seconds are means per episode. A + marks a commit with uncommitted changes."


class Point(NamedTuple):
    """One row of one run."""

    date: str
    row: Row
    commit: str | None
    changed: list[str]  # the conditions that differ from the row's run before


def points_of(runs: Sequence[Dated]) -> list[Point]:
    found = []
    latest: dict[RowKey, Row] = {}
    for date, row, commit in sorted(runs, key=lambda dated: dated.date):
        if row.played:
            found.append(Point(date, row, commit, _changed(latest[row.key], row) if row.key in latest else []))
            latest[row.key] = row
    if not found:
        raise DataError("These results hold no episode. Name those of a run that played some.")
    return found


def by_row(points: Sequence[Point]) -> dict[str, list[Point]]:
    """By the row's name, so that a stand-in's line never continues the real model's."""
    found: dict[str, list[Point]] = {}
    for point in points:
        found.setdefault(row_name(point.row), []).append(point)
    return found


def terminal(points: Sequence[Point], width: int) -> list[str]:
    """Each row is a heading over its runs. Notes that have no room go under their line."""
    groups = by_row(points)
    table = [cells(point) for group in groups.values() for point in group]
    head, *aligned = layout.columns([HEAD, *table], _left(HEAD))
    is_narrow = not layout.fits(aligned, width)
    if is_narrow:
        head, *aligned = layout.columns([line[:-1] for line in (HEAD, *table)], _left(HEAD))
    body = zip(aligned, table, strict=True)
    lines = [head]
    for name, group in groups.items():
        lines += ["", *layout.wrap(name, width)]
        for _, (line, found) in zip(group, body, strict=False):
            lines += [line, *layout.wrap(found[-1] * is_narrow, width, indent=2)]
    return [*lines, "", *layout.wrap(_LEGEND, width)]


def markdown(points: Sequence[Point]) -> list[str]:
    head = ("scenario", "model", *HEAD)
    ordered = (point for group in by_row(points).values() for point in group)
    table = [[task_name(point.row.key), model_name(point.row), *cells(point)] for point in ordered]
    return [*layout.markdown_table([head, *table], _left(head)), "", _LEGEND]


def as_json(points: Sequence[Point]) -> dict[str, Any]:
    return {"format": FORMAT, "history": [_record(point) for point in points]}


def as_csv(points: Sequence[Point]) -> str:
    records = [_record(point) for point in points]
    for record in records:
        record["score_low"], record["score_high"] = record.pop("score_ci95") or (None, None)
        record["changed"] = "; ".join(record["changed"])
        record["cost_usd"] = layout.UNKNOWN if record["cost_usd"] is None else record["cost_usd"]
    return layout.csv_text(list(records[0]), records)


def cells(point: Point) -> list[str]:
    row = point.row
    remarks = [f"changed: {', '.join(point.changed)}"] if point.changed else []
    remarks += [notes.plural(row.errors, "error")] if row.errors else []
    remarks += ["incomplete"] if not row.finished or row.skipped or row.deselected else []
    remarks += ["took no turn"] if row.took_no_turn else []
    return [
        printable(point.date[:16].replace("T", " ")),
        point.commit or layout.ABSENT,
        str(len(row.samples)),
        layout.score(row.score),
        layout.span(row.score_ci95),
        layout.dollars(row.cost_usd),
        layout.number(row.seconds),
        printable("; ".join(remarks)),
    ]


def _changed(before: Row, row: Row) -> list[str]:
    found = differing(before, row)
    other_samples = set(before.identities.values() or before.samples) != set(row.identities.values() or row.samples)
    return [*found, *["samples"] * other_samples, *["trials"] * (before.trials != row.trials)]


def _left(head: Sequence[str]) -> list[int]:
    return [place for place, name in enumerate(head) if name in _TEXT_COLUMNS]


def _record(point: Point) -> dict[str, Any]:
    row = point.row
    figures = ("source", "answered_by", "finished", "errors", "trials", "score", "score_ci95", "cost_usd", "seconds")
    return {
        "date": point.date,
        "commit": point.commit,
        **row.key._asdict(),
        "n": len(row.samples),
        **{name: getattr(row, name) for name in figures},
        "changed": point.changed,
    }
