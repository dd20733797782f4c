"""A run for machines: what `--s1a-json` and `s1a table --format json` write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_s1a.analysis import tradeoff
from pytest_s1a.analysis.pairs import versus
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import count
from pytest_s1a.report import notes
from pytest_s1a.storage.saved import planned_entry
from pytest_s1a.storage.stored import FORMAT
from pytest_s1a.storage.stored import dumps as dumps


def run_json(rows: Sequence[Row], *, ok: bool, against: str | None = None) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "ok": ok,
        "rows": [row_json(row, rows, against) for row in rows if row.played],
        "not_played": [planned_entry(row) for row in rows if not row.played],
        "gate": [],
    }


def row_json(row: Row, rows: Sequence[Row] = (), against: str | None = None) -> dict[str, Any]:
    return {
        **summary_json(row),
        "samples": row.samples,
        "accuracy": row.figures or None,
        "job_dir": row.job_dirs[-1] if row.job_dirs else None,
        "versus": _versus_json(row, rows, against),
        "tradeoff": tradeoff.curve(row, rows),
    }


def summary_json(row: Row) -> dict[str, Any]:
    """The figures whose size doesn't grow with the row."""
    return {
        **row.key._asdict(),
        "answered_by": row.answered_by,
        "source": row.source,
        "custom_endpoint": row.custom_endpoint,
        "answers": notes.whole_origin(row),
        "episodes": row.episodes,
        "trials": row.trials,
        "planned": row.planned,
        "finished": row.finished,
        "errors": row.errors,
        "unanswered": len(row.unanswered),
        "fallbacks": sum(row.fallbacks.values()),
        "fallback_causes": row.fallbacks,
        "deselected": len(row.deselected),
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
        "roles": {role: use._asdict() for role, use in row.roles.items()},
        "cut": row.cut,
        "metrics": row.metrics,
        "notes": [*notes.notes(row), *filter(None, [notes.no_interval(row)])],
    }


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
