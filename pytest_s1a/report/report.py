"""A run for machines: what `--s1a-json` and `s1a table --format json` write."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from pytest_s1a.analysis import tradeoff
from pytest_s1a.analysis.outcome import count
from pytest_s1a.analysis.pairs import versus
from pytest_s1a.analysis.rows import Row
from pytest_s1a.report import notes

FORMAT = 1


def run_json(rows: Sequence[Row], *, ok: bool, against: str | None = None) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "ok": ok,
        "rows": [
            {**row_json(row), "versus": _versus_json(row, rows, against), "tradeoff": tradeoff.curve(row, rows)}
            for row in rows
            if row.played
        ],
        "not_played": [planned_json(row) for row in rows if not row.played],
        "gate": [],
    }


def row_json(row: Row) -> dict[str, Any]:
    return {
        **summary_json(row),
        "samples": row.samples,
        "accuracy": row.figures or None,
        "job_dir": row.job_dirs[-1] if row.job_dirs else None,
    }


def summary_json(row: Row) -> dict[str, Any]:
    """The figures whose size doesn't grow with the row."""
    return {
        **row.key._asdict(),
        "answered_by": row.answered_by,
        "source": row.source,
        "custom_endpoint": row.custom_endpoint,
        "answers": notes.origin(row),
        "episodes": row.episodes,
        "planned": row.planned,
        "finished": row.finished,
        "errors": row.errors,
        "statuses": row.statuses,
        "n": len(row.samples),
        "data_size": row.conditions.data_size,
        "score": row.score,
        "score_ci95": list(row.score_ci95) if row.score_ci95 else None,
        "seconds": row.seconds,
        "steps": row.steps,
        "decision_ms_p50": row.decision_ms_p50,
        "cost_usd": row.cost_usd,
        "total_cost_usd": row.total_cost_usd,
        "known_cost_usd": row.known_cost_usd,
        "calls": sum(outcome.calls for outcome in row.outcomes),
        "live_calls": sum(outcome.live_calls for outcome in row.outcomes),
        "input_tokens": count([outcome.input_tokens for outcome in row.outcomes]),
        "output_tokens": count([outcome.output_tokens for outcome in row.outcomes]),
        "cut": row.cut,
        "metrics": row.metrics,
        "notes": [*notes.notes(row), *filter(None, [notes.no_interval(row)])],
    }


def planned_json(row: Row) -> dict[str, Any]:
    """A selected row in brief. One that left no episode is known to later readers by this alone."""
    entry: dict[str, Any] = {**row.key._asdict(), "planned": row.planned}
    if not row.played and row.missing:
        entry["missing"] = notes.commonest(row.missing)
    elif not row.played and row.skipped:
        entry["skipped"] = notes.commonest(row.skipped)
    return entry


def _versus_json(row: Row, rows: Sequence[Row], against: str | None) -> dict[str, Any] | None:
    found = versus(row, rows, against)
    if found is None:
        return None
    return {
        "model": found.first.key.model,
        "n": found.samples,
        "score_difference": found.score_difference,
        "score_difference_ci95": list(found.score_difference_ci95) if found.score_difference_ci95 else None,
        "speedup": found.speedup,
        "cost_ratio": found.cost_ratio,
    }


def dumps(value: Any, depth: int, _indent: str = "") -> str:
    """JSON that is indented down to `depth`, and on one line below it: short to store, and easy to diff."""
    nested = isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value)
    if depth <= 0 or not (nested or (value and isinstance(value, dict))):
        return json.dumps(value, default=str)
    inner = _indent + " "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(str(key))}: {dumps(item, depth - 1, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{_indent}}}"
    return "[\n" + ",\n".join(inner + dumps(item, depth - 1, inner) for item in value) + f"\n{_indent}]"
