"""The table of rows, for a terminal, as Markdown and as CSV."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_s1a.analysis import tradeoff
from pytest_s1a.analysis.answer import is_baseline, model_speedup
from pytest_s1a.analysis.pairs import Versus, versus
from pytest_s1a.analysis.rows import Row, task_name
from pytest_s1a.core.text import printable
from pytest_s1a.report import accuracy, answer, escalation, layout, notes
from pytest_s1a.report.layout import ABSENT, UNKNOWN, dollars, number, score, span
from pytest_s1a.report.marks import marked
from pytest_s1a.report.report import run_json

_HEAD = ("N", "errors", "score", "95% interval", "seconds", "steps", "decide ms", "dollars")
_SHORT_HEAD = ("N", "err", "score", "95% interval", "sec", "steps", "ms", "dollars")
_VERSUS_HEAD = ("against", "score diff", "95% interval", "speed-up", "cost ratio")
_LEGEND = "N: samples. Seconds, steps, dollars: means per episode."
_LATENCY = _HEAD.index("decide ms")
_MORE = "-v adds each row's metrics."
_IN_ACCURACY_LINES = ("accuracy", "constant_baseline", "brier", "ece", "ece_noise_floor")
_FAULTS = {  # metrics that are news when they aren't 0
    "invalid_keys": "picks of an option that wasn't offered",
    "invalid_calls": "tool calls that couldn't be carried out",
}
_CSV_KEYS = (
    *("scenario", "variant", "model", "answered_by", "source", "answers", "finished", "episodes", "planned"),
    *("n", "data_size", "errors", "score", "score_low", "score_high", "seconds", "steps", "decision_ms_p50"),
    *("cost_usd", "known_cost_usd", "against", "score_difference", "difference_low", "difference_high", "speedup"),
    *("cost_ratio", "notes", "trials"),
)


class _TableRow(NamedTuple):
    task: str
    name: str
    cells: list[str]
    below: str = ""


def terminal(rows: Sequence[Row], width: int, against: str | None = None, *, verbose: bool = False) -> list[str]:
    played = [row for row in rows if row.played]
    lines = [line for text in answer.sentences(rows, against) for line in (*layout.wrap(text, width), "")]
    lines += _main_table(played, width) if played else []
    if compared := [(row, found) for row in played if (found := versus(row, rows, against))]:
        lines += ["", *_versus_table(compared, width)]
    if played:
        more = [_MORE] if not verbose and any(row.metrics for row in played) else []
        lines += ["", *(line for text in _footnotes(played) + more for line in layout.wrap(text, width))]
    details = [line for row in rows for line in _detail_lines(row, rows, width, verbose)]
    return [*lines, "", *details] if lines and details else lines + details


def markdown(rows: Sequence[Row], against: str | None = None, *, verbose: bool = False) -> list[str]:
    played = [row for row in rows if row.played]
    compared = [versus(row, rows, against) for row in played]
    extra = _VERSUS_HEAD if any(compared) else ()
    table = [["scenario", "model", *_shown(_HEAD, played), *extra, "answers"]]
    for row, found in zip(played, compared, strict=True):
        others = _versus_cells(row, found) if found else [""] * len(extra)
        table.append([task_name(row.key), marked(row), *_shown(_cells(row), played), *others, notes.origin(row)])
    lines = [line for text in answer.sentences(rows, against) for line in (layout.markdown_text(text), "")]
    if played:
        lines += layout.markdown_table(table, _text_columns(table[0]))
        lines += ["", " ".join(_footnotes(played)), ""]
    for row in rows:
        if details := [*notes.notes(row), *filter(None, [_metrics(row.metrics) if verbose else _faults(row)])]:
            lines.append(f"- **{layout.markdown_text(_row_name(row))}**: {layout.markdown_text('; '.join(details))}")
    return lines


def as_csv(rows: Sequence[Row], against: str | None = None) -> str:
    """Full precision. An unknown cost is a word, since a spreadsheet would add up an empty cell as 0."""
    report = run_json(rows, ok=True, against=against)
    records = [_flat(row) for row in report["rows"]]
    for row, record in zip((row for row in rows if row.played), records, strict=True):
        record["speedup"] = model_speedup(row, found) if (found := versus(row, rows, against)) else None
    records += [
        {**row.key._asdict(), "episodes": 0, "planned": row.planned, "notes": "; ".join(notes.notes(row))}
        for row in rows
        if not row.played
    ]
    keys = [*_CSV_KEYS, *dict.fromkeys(key for record in records for key in record if key.startswith("metric:"))]
    return layout.csv_text(keys, records)


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    other = row["versus"] or {}
    record = {**other, **row, "against": other.get("model"), "notes": "; ".join(row["notes"])}
    record["score_low"], record["score_high"] = row["score_ci95"] or (None, None)
    record["difference_low"], record["difference_high"] = other.get("score_difference_ci95") or (None, None)
    if row["cost_usd"] is None:
        record |= {"cost_usd": UNKNOWN, "known_cost_usd": row["known_cost_usd"] or None}
    return record | {f"metric:{name}": value for name, value in row["metrics"].items()}


def _cells(row: Row) -> list[str]:
    size = row.conditions.data_size
    count = f"{len(row.samples)}/{size}" if size else str(len(row.samples))
    latency = row.decision_ms_p50
    return [
        count if row.finished and not row.skipped else f"{count}!",
        str(row.errors),
        score(row.score),
        span(row.score_ci95),
        f"{row.seconds:,.{3 if row.seconds < 1 else 2 if row.seconds < 100 else 0}f}",
        f"{row.steps:.1f}",
        ABSENT if latency is None else "<0.1" if latency < 0.1 else f"{latency:,.{1 if latency < 10 else 0}f}",
        dollars(row.cost_usd),
    ]


def _shown(cells: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """Without the time of a decision, where no row has a decision model."""
    decides = any(row.has_decision_model for row in rows)
    return [cell for place, cell in enumerate(cells) if decides or place != _LATENCY]


def _versus_cells(row: Row, found: Versus) -> list[str]:
    priced = row.cost_usd is not None and found.first.cost_usd is not None
    return [
        marked(found.first),
        score(found.score_difference, sign=True),
        span(found.score_difference_ci95, sign=True),
        _times(model_speedup(row, found)),
        _times(found.cost_ratio) if priced else UNKNOWN,
    ]


def _times(ratio: float | None) -> str:
    return ABSENT if ratio is None else f"{number(ratio, 2)}x"


def _main_table(rows: Sequence[Row], width: int) -> list[str]:
    """Return the roomiest layout that fits. Each says where the answers came from."""
    beside = []
    below = []
    for row in rows:
        line = _TableRow(task_name(row.key), marked(row), _shown(_cells(row), rows))
        origin = notes.origin(row)
        beside.append(line._replace(cells=[*line.cells, origin]))
        below.append(line if origin == "local" or row.source == "stand-in" else line._replace(below=origin))
    head = _shown(_HEAD, rows)
    short_head = _shown(_SHORT_HEAD, rows)
    layouts = (
        _wide(beside, (*head, "answers")),
        _grouped(beside, (*head, "answers"), width),
        _grouped(below, head, width),
        _grouped(below, short_head, width),
    )
    fitting = (lines for lines in layouts if layout.fits(lines, width))
    return next(fitting, None) or _grouped(below, short_head, width, squeeze=True)


def _versus_table(compared: Sequence[tuple[Row, Versus]], width: int) -> list[str]:
    body = [_TableRow(task_name(row.key), marked(row), _versus_cells(row, found)) for row, found in compared]
    if layout.fits(lines := _wide(body, _VERSUS_HEAD), width):
        return lines
    body = [_TableRow(f"{line.task}, against {line.cells[0]}", line.name, line.cells[1:]) for line in body]
    return _grouped(body, _VERSUS_HEAD[1:], width, squeeze=True)


def _wide(body: Sequence[_TableRow], head: Sequence[str]) -> list[str]:
    return _columns(["scenario", "model", *head], [[line.task, line.name, *line.cells] for line in body])


def _grouped(body: Sequence[_TableRow], head: Sequence[str], width: int, *, squeeze: bool = False) -> list[str]:
    """The scenario is a heading over its models. With `squeeze`, a name that has no room stands above its figures."""
    room = width - len(_columns(["", *head], [["", *line.cells] for line in body])[0])
    names = [f"  {line.name}" for line in body]
    beside = [name if not squeeze or layout.fits([name], room) else "" for name in names]
    header, *aligned = _columns(["", *head], [[name, *line.cells] for name, line in zip(beside, body, strict=True)])
    lines = [header]
    for index, line in enumerate(body):
        if index == 0 or line.task != body[index - 1].task:
            lines += textwrap.wrap(line.task, width)
        lines += [aligned[index]] if beside[index] else [names[index], aligned[index]]
        lines += layout.wrap(line.below, width, indent=4)
    return lines


def _columns(head: Sequence[str], body: Sequence[Sequence[str]]) -> list[str]:
    return layout.columns([head, *body], _text_columns(head))


def _text_columns(head: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(head) if name in ("", "scenario", "model", "against", "answers")]


def _footnotes(rows: Sequence[Row]) -> list[str]:
    found = [_LEGEND + " ms: the median decision." * any(row.has_decision_model for row in rows)]
    if any(row.conditions.data_size for row in rows):
        found.append("N/M: the data holds M samples.")
    if any(not row.finished or row.skipped for row in rows):
        found.append("! marks a row that is incomplete.")
    reasons = dict.fromkeys(reason for row in rows if (reason := notes.no_interval(row)))
    return found + [f"{reason[0].upper()}{reason[1:]}." for reason in reasons]


def _detail_lines(row: Row, rows: Sequence[Row], width: int, verbose: bool) -> list[str]:
    """What needs action, and the thresholds. `verbose` adds every metric, and the study of the mistakes."""
    details, figures = notes.notes(row), row.figures
    headline, *study = accuracy.lines(figures) or [""]
    curve = tradeoff.curve(row, rows)
    if verbose:
        metrics = _metrics({n: v for n, v in row.metrics.items() if not (figures and n in _IN_ACCURACY_LINES)})
        details += filter(None, ["; ".join(filter(None, [metrics, headline])), *study])
    else:
        details += filter(None, [_faults(row)])
        if figures and not is_baseline(row):
            if figures["unanswered"] or figures["escalated"] or figures["accuracy"] <= figures["constant_baseline"] < 1:
                details.append(headline)
            if not curve and figures["threshold"]:
                details.append(escalation.precision_line(figures["threshold"]))
    if curve and (verbose or not is_baseline(row)) and (chat := tradeoff.chat_row_of(row, rows)):
        details += escalation.lines(curve, marked(chat))
    if len(details) <= 1:
        return [line for text in details for line in layout.wrap(f"{_row_name(row)}: {text}", width)]
    indented = [line for text in details for line in layout.wrap(text, width, indent=2)]
    return [*layout.wrap(f"{_row_name(row)}:", width), *indented]


def _row_name(row: Row) -> str:
    return f"{task_name(row.key)} {marked(row)}"


def _faults(row: Row) -> str:
    found = [f"{number(count)} {words}" for name, words in _FAULTS.items() if (count := row.metrics.get(name))]
    return f"in the average episode: {', '.join(found)}" if found else ""


def _metrics(metrics: Mapping[str, float | None]) -> str:
    return ", ".join(f"{printable(name)}={UNKNOWN if v is None else number(v)}" for name, v in metrics.items())
