"""The views of labelled decisions: reliability diagrams, confusion matrices and the escalation curve."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from markupsafe import Markup

from pytest_s1a.analysis import tradeoff
from pytest_s1a.analysis.accuracy import own_key
from pytest_s1a.analysis.rows import Row
from pytest_s1a.analysis.statistics import MIN_SAMPLES
from pytest_s1a.report import escalation
from pytest_s1a.report.html import charts
from pytest_s1a.report.html.tasks import StyledRow, Task

MAX_LABELS = 10  # the commonest; more can't be read on a phone


class Cell(NamedTuple):
    decisions: int
    share: float  # of its line
    right: bool


@dataclass(frozen=True)
class Matrix:
    columns: list[str]
    lines: dict[str, list[Cell]]
    left_out: int  # rarer labels


@dataclass(frozen=True)
class AccuracyView:
    styled: StyledRow
    figures: Mapping[str, Any]
    matrix: Matrix
    reliability: Markup | None


@dataclass(frozen=True)
class EscalationView:
    task: Task
    styled: StyledRow
    chart: Markup
    chat: StyledRow | None  # None without a chat model in the run, and so is the curve
    curve: Mapping[str, Any] | None
    points: list[Mapping[str, Any]]  # a few, for the table
    conclusion: str


def answers(task: Task) -> list[AccuracyView]:
    return [
        AccuracyView(
            styled,
            figures,
            _matrix(figures),
            charts.reliability(styled, figures["calibration"]["bins"]) if _has_forecasts(styled.row) else None,
        )
        for styled in task.styled_rows
        if (figures := styled.row.figures)
    ]


def escalations(task: Task) -> list[EscalationView]:
    rows = [styled.row for styled in task.styled_rows]
    found = []
    for styled in task.styled_rows:
        if curve := tradeoff.curve(styled.row, rows):
            chat_row = tradeoff.chat_row_of(styled.row, rows)
            found += [_hybrid(task, styled, chat, curve) for chat in task.styled_rows if chat.row is chat_row]
        elif styled.row.figures and _has_forecasts(styled.row):
            found.append(_alone(task, styled))
    return found


def _hybrid(task: Task, styled: StyledRow, chat: StyledRow, curve: Mapping[str, Any]) -> EscalationView:
    points, level = curve["points"], curve["chat"]["accuracy"]
    chart = charts.escalation(
        styled,
        [(point["escalated_share"], point["accuracy"]) for point in points],
        "predicted accuracy",
        level=level,
        chosen=curve["chosen"].get("escalated_share"),
        band=[[level + end for end in point["difference_ci95"]] for point in points if point["difference_ci95"]],
    )
    shown = escalation.at_quarters(points)
    return EscalationView(task, styled, chart, chat, curve, shown, escalation.conclusion(curve, chat.name))


def _alone(task: Task, styled: StyledRow) -> EscalationView:
    """How right the model is on the decisions that it would keep, at each whole percent of its top probability."""
    row = styled.row
    steps = (step for outcome in row.outcomes for _, step in outcome.labelled)
    ranked = sorted(
        (max(step.probabilities.values()), own_key(step, step.probabilities) == step.expected)
        for step in steps
        if step.probabilities
    )
    tops = [top for top, _ in ranked]
    points: dict[int, Mapping[str, Any]] = {}
    for percent in range(101):
        start = bisect_left(tops, percent / 100)
        kept = len(ranked) - start
        # A share of a handful of decisions would draw noise as a trend.
        if start not in points and (kept >= MIN_SAMPLES or not start):
            points[start] = {
                "escalate_below": percent / 100,
                "escalated_share": start / len(ranked),
                "accuracy": sum(right for _, right in ranked[start:]) / kept,
                "kept": kept,
            }
    line = [(point["escalated_share"], point["accuracy"]) for point in points.values()]
    chart = charts.escalation(styled, line, "share right of those kept", level=row.figures["threshold"]["wanted"])
    conclusion = escalation.precision_line(row.figures["threshold"])
    return EscalationView(task, styled, chart, None, None, escalation.at_quarters(points.values()), conclusion)


def _has_forecasts(row: Row) -> bool:
    """A rule is always certain and a random pick never leans, so neither has probabilities worth a diagram."""
    given = (set(step.probabilities.values()) for o in row.outcomes for _, step in o.labelled if step.probabilities)
    return any(len(values) > 1 and values != {0, 1} for values in given)


def _matrix(figures: Mapping[str, Any]) -> Matrix:
    support, confusion = figures["support"], figures["confusion"]
    labels = sorted(sorted(support, key=support.get, reverse=True)[:MAX_LABELS])
    never_right = sorted({key for label in labels for key in confusion[label]} - set(support))
    keys = labels + never_right[: MAX_LABELS - len(labels)]
    extras = {
        "(other)": {label: sum(n for key, n in confusion[label].items() if key not in keys) for label in labels},
        "(no answer)": {label: support[label] - sum(confusion[label].values()) for label in labels},
    }
    extras = {name: counts for name, counts in extras.items() if any(counts.values())}

    def line(label: str) -> list[Cell]:
        counts = [(confusion[label].get(key, 0), key == label) for key in keys]
        counts += [(column[label], False) for column in extras.values()]
        return [Cell(count, count / support[label], right) for count, right in counts]

    return Matrix([*keys, *extras], {label: line(label) for label in labels}, len(support) - len(labels))
