"""Two views: scores with their intervals, and score against time and cost."""

from __future__ import annotations

from dataclasses import dataclass

from markupsafe import Markup

from pytest_s1a.analysis.answer import model_speedup
from pytest_s1a.analysis.pairs import Versus, versus
from pytest_s1a.analysis.rows import Row
from pytest_s1a.report import notes
from pytest_s1a.report.answer import times
from pytest_s1a.report.html import charts
from pytest_s1a.report.html.tasks import StyledRow, Task, duration, money


@dataclass(frozen=True)
class ScoreLine:
    styled: StyledRow
    versus: Versus | None
    notes: list[str]
    # Places along the scale, in percent.
    point: float | None
    band: tuple[float, float] | None

    @property
    def lead(self) -> str:
        """Only a difference whose interval leaves out zero is called one."""
        interval = self.versus.score_difference_ci95 if self.versus else None
        return "" if not interval else "better" if interval[0] > 0 else "worse" if interval[1] < 0 else ""

    @property
    def pace(self) -> str:
        return times(
            model_speedup(self.styled.row, self.versus) if self.versus else None, "slower", "as fast", "faster", "×"
        )

    @property
    def price(self) -> str:
        return times(self.versus.cost_ratio if self.versus else None, "cheaper", "the same", "dearer", "×")


@dataclass(frozen=True)
class ScoresView:
    task: Task
    scale: tuple[float, float]
    lines: list[ScoreLine]
    reference: Row | None  # what the differences are against; runs with other settings have one of their own
    remarks: list[str]

    def is_reference(self, row: Row) -> bool:
        return any(line.versus and line.versus.first is row for line in self.lines)


@dataclass(frozen=True)
class CostsView:
    task: Task
    by_time: Markup
    by_cost: Markup | None  # None where no model is known to cost anything
    unpriced: list[StyledRow]


def scores(task: Task, against: str | None) -> ScoresView:
    rows = [styled.row for styled in task.styled_rows]
    low, high = _scale(rows)

    def place(value: float) -> float:
        return round(100 * (value - low) / (high - low), 2)

    lines = [
        ScoreLine(
            styled,
            versus(row, rows, against),
            notes.notes(row),
            None if row.score is None else place(row.score),
            (place(row.score_ci95[0]), place(row.score_ci95[1])) if row.score_ci95 else None,
        )
        for styled, row in zip(task.styled_rows, rows, strict=True)
    ]
    reference = next((line.versus.first for line in lines if line.versus), None)
    remarks = list(dict.fromkeys(reason for row in rows if (reason := notes.no_interval(row))))
    return ScoresView(task, (low, high), lines, reference, remarks)


def costs(task: Task) -> CostsView | None:
    scored = [styled for styled in task.styled_rows if styled.row.score is not None]
    if not scored:
        return None
    timed = [charts.ScorePoint(styled, styled.row.seconds) for styled in scored]
    priced = [charts.ScorePoint(styled, cost) for styled in scored if (cost := styled.row.cost_usd) is not None]
    return CostsView(
        task,
        charts.score_against(timed, "time per episode", duration),
        charts.score_against(priced, "cost per episode", money) if any(point.x for point in priced) else None,
        [styled for styled in scored if styled.row.cost_usd is None],
    )


def _scale(rows: list[Row]) -> tuple[float, float]:
    """The scenario's whole range, or else from zero: a scale cut to the data makes any gap look large."""
    declared = [end for row in rows for end in row.conditions.score_range or (0.0,)]
    values = [*declared, *(value for row in rows for value in row.score_ci95 or (row.score or 0.0,))] or [0.0]
    low, high = min(values), max(values)
    return low, high if high > low else low + 1
