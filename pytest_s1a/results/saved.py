"""A row inside a saved pytest-benchmark run. Such files get committed: they are short, and name no machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, asdict, fields
from typing import Any

from pytest_s1a.episode import Conditions, RowKey
from pytest_s1a.errors import DataError
from pytest_s1a.results.outcome import Move, Outcome
from pytest_s1a.results.portable import portable, without_folders
from pytest_s1a.results.report import planned_json, summary_json
from pytest_s1a.results.rows import Row, RowBuilder
from pytest_s1a.values import is_number

FORMAT = 1
KEY = "s1a"  # in a benchmark's extra_info, and at the top of the file
# Scores, steps and seconds are in every entry; anything else only where it differs from its default.
_DEFAULTS = {
    field.name: field.default_factory() if field.default_factory is not MISSING else field.default
    for field in fields(Outcome)
    if field.name not in ("decision_seconds", "labelled", "trials")
}
_SHARED = ("source", "answered_by", "notes", "input_tokens", "output_tokens", "cost_usd")


def extra_info(row: Row) -> dict[str, Any]:
    """The row's figures for any reader, and under "s1a" what the gate needs to pair it with a later run."""
    entries = [_entry(outcome) for outcome in row.outcomes]
    shared = {name: entries[0][name] for name in _SHARED if all(entry[name] == entries[0][name] for entry in entries)}
    defaults = _DEFAULTS | shared
    summary = summary_json(row)
    return {
        **summary,
        "notes": [without_folders(note) for note in summary["notes"]],
        KEY: {
            "format": FORMAT,
            "conditions": asdict(portable(row.conditions)),
            "missing": {seed: without_folders(why) for seed, why in row.missing.items()},
            "skipped": {seed: without_folders(why) for seed, why in row.skipped.items()},
            "every_episode": shared,
            "episodes": [{name: v for name, v in entry.items() if v != defaults[name]} for entry in entries],
        },
    }


def run_info(rows: Sequence[Row]) -> dict[str, Any]:
    """For the top of the file: the rows that were selected and gave no benchmark."""
    entries = [planned_json(row) for row in rows if not row.played]
    for entry in entries:
        entry |= {name: without_folders(entry[name]) for name in ("skipped", "missing") if name in entry}
    return {"format": FORMAT, "not_played": entries}


def is_ours(benchmark: Any) -> bool:
    return (
        isinstance(benchmark, dict) and isinstance(benchmark.get("extra_info"), dict) and KEY in benchmark["extra_info"]
    )


def read_rows(run: Mapping[str, Any], where: str) -> list[Row]:
    """The rows of a saved run, with those that were selected and left no episode."""
    try:
        rows = [_row(benchmark["extra_info"], where) for benchmark in run["benchmarks"] if is_ours(benchmark)]
        return rows + [unplayed_row(entry) for entry in run.get(KEY, {}).get("not_played", ())]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DataError(f"{where} is damaged ({type(error).__name__}: {error}). Restore it, or save it anew.") from None


def unplayed_row(entry: Mapping[str, Any]) -> Row:
    """The inverse of `report.planned_json`. The seeds aren't kept there, so places stand in for them."""
    places = range(-min(entry["planned"], 1_000_000), 0)
    if "skipped" in entry:
        return Row(row_key(entry), skipped=dict.fromkeys(places, str(entry["skipped"])))
    return Row(row_key(entry), missing=dict.fromkeys(places, str(entry.get("missing", RowBuilder.NOT_REACHED))))


def row_key(entry: Mapping[str, Any]) -> RowKey:
    return RowKey(*(str(entry[name]) for name in RowKey._fields))


def check_format(found: object, known: int, where: str) -> None:
    if found != known:
        raise DataError(f"{where} has format {found!r}, and this pytest-s1a reads format {known}. Upgrade pytest-s1a.")


def check(outcome: Outcome) -> Outcome:
    """What a file held must be numbers before it gets near a verdict."""
    optional = [outcome.cost_usd, outcome.input_tokens, outcome.output_tokens, *outcome.metrics.values()]
    numbers = [outcome.seed, outcome.steps, outcome.seconds, outcome.calls, outcome.live_calls, outcome.waited]
    numbers += [outcome.known_cost_usd, *outcome.rounds, *outcome.decision_seconds, *outcome.cut.values()]
    numbers += [*outcome.samples.values(), *outcome.accuracy.values(), *(n for n in optional if n is not None)]
    for value in numbers:
        if not (is_number(value) or isinstance(value, bool)):
            raise ValueError(f"{value!r:.40} is no number")
    for text in (outcome.source, outcome.answered_by, outcome.status, outcome.error or "", *outcome.notes):
        if not isinstance(text, str):
            raise ValueError(f"{text!r:.40} is no text")
    return outcome


def _entry(outcome: Outcome) -> dict[str, Any]:
    return {name: getattr(outcome, name) for name in _DEFAULTS} | {
        "seconds": round(outcome.seconds, 6),
        "waited": round(outcome.waited, 6),
        "rounds": tuple(round(seconds, 6) for seconds in outcome.rounds),
        "error": outcome.error and without_folders(outcome.error),
        "notes": tuple(map(without_folders, outcome.notes)),
        "moves": {
            sample: [move.seen if move.key is None else f"{move.seen} {move.key}" for move in made]
            for sample, made in outcome.moves.items()
        },
    }


def _row(info: Mapping[str, Any], where: str) -> Row:
    ours = info[KEY]
    check_format(ours["format"], FORMAT, where)
    conditions = {field.name: ours["conditions"][field.name] for field in fields(Conditions)}
    if conditions["score_range"] is not None:
        low, high = conditions["score_range"]
        conditions["score_range"] = (float(low), float(high))
    for name in ("settings", "model", "directions"):
        conditions[name] = dict(conditions[name])
    latency = info["decision_ms_p50"]
    return Row(
        key=row_key(info),
        outcomes=tuple(_outcome(ours["every_episode"] | entry) for entry in ours["episodes"]),
        conditions=Conditions(**conditions),
        custom_endpoint=bool(info["custom_endpoint"]),
        missing={int(seed): str(why) for seed, why in ours["missing"].items()},
        skipped={int(seed): str(why) for seed, why in ours["skipped"].items()},
        saved={
            "decision_ms_p50": None if latency is None else float(latency),
            "metrics": {name: float(value) for name, value in info["metrics"].items() if value is not None},
        },
    )


def _outcome(entry: Mapping[str, Any]) -> Outcome:
    values = {name: value for name, value in entry.items() if name in _DEFAULTS}
    values["moves"] = {sample: tuple(map(_move, made)) for sample, made in entry.get("moves", {}).items()}
    for name in ("notes", "rounds"):
        values[name] = tuple(entry.get(name, ()))
    return check(Outcome(**values))


def _move(text: str) -> Move:
    seen, space, key = text.partition(" ")
    return Move(seen, key if space else None)
