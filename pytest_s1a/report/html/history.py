"""The history of saved runs as one page: for each scenario, charts of score, cost and time, and their table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from pytest_s1a import __version__
from pytest_s1a.analysis.rows import model_name, task_name
from pytest_s1a.report import history, layout, marks
from pytest_s1a.report.history import Point
from pytest_s1a.report.html import charts
from pytest_s1a.report.html.page import TEMPLATES, template_environment, write_page
from pytest_s1a.report.html.tasks import StyledRow, duration, money


@dataclass(frozen=True)
class HistoryView:
    name: str
    styled_rows: list[StyledRow]
    charts: list[Markup]
    lines: list[tuple[int, StyledRow, list[str]]]  # the run's number, as the charts have it, and its cells


def write_history(path: Path, points: Sequence[Point]) -> None:
    models = list(dict.fromkeys(model_name(point.row) for point in points))
    tasks: dict[str, list[Point]] = {}
    for point in points:
        tasks.setdefault(task_name(point.row.key), []).append(point)
    page = (
        template_environment()
        .get_template("history.html")
        .render(
            version=__version__,
            style=Markup((TEMPLATES / "report.css").read_text(encoding="utf-8")),
            head=history.HEAD,
            legend=marks.legend(point.row for point in points),
            views=[_view(name, own, models) for name, own in tasks.items()],
        )
    )
    write_page(path, page)


def _view(name: str, points: Sequence[Point], models: list[str]) -> HistoryView:
    runs = list(dict.fromkeys(point.row.runs for point in points))
    placed = [
        charts.RunPoint(
            StyledRow(point.row, models.index(model_name(point.row))),
            runs.index(point.row.runs) + 1,
            bool(point.changed),
        )
        for point in points
    ]
    drawn = [charts.over_runs(placed, "score", lambda row: row.score, layout.number, lambda row: row.score_ci95)]
    if any(point.row.cost_usd for point in points):
        drawn.append(charts.over_runs(placed, "cost per episode", lambda row: row.cost_usd, money))
    drawn.append(charts.over_runs(placed, "time per episode", lambda row: row.seconds, duration))
    lines = [(one.run, one.styled, history.cells(point)) for one, point in zip(placed, points, strict=True)]
    return HistoryView(name, list({one.styled.name: one.styled for one in placed}.values()), drawn, lines)
