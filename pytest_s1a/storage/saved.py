"""A row inside a saved pytest-benchmark run. Such files get committed: they are short, and name no machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, asdict, fields
from typing import Any, TypedDict

from pytest_s1a.analysis.outcome import Outcome, StepDigest
from pytest_s1a.analysis.portable import portable, without_folders
from pytest_s1a.analysis.rows import OneReason, Row, RowBuilder
from pytest_s1a.core.episode import Conditions, RowKey
from pytest_s1a.report.report import planned_json, summary_json
from pytest_s1a.storage.stored import check, check_format, naming

FORMAT = 1
KEY = "s1a"  # in a benchmark's extra_info, and at the top of the file
# Scores, steps and seconds are in every entry; anything else only where it differs from its default.
_DEFAULTS = {
    field.name: field.default_factory() if field.default_factory is not MISSING else field.default
    for field in fields(Outcome)
    if field.name not in ("decision_seconds", "labelled", "trials")
}
_SHARED = ("source", "answered_by", "notes", "input_tokens", "output_tokens", "cost_usd")


class _Summary(TypedDict):
    """What is read back of a row's figures. The others are worked out anew."""

    episodes: int
    custom_endpoint: bool
    decision_ms_p50: float | None
    metrics: Mapping[str, float | None]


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
    with naming(where):
        rows = [_row(benchmark["extra_info"], where) for benchmark in run["benchmarks"] if is_ours(benchmark)]
        return rows + [unplayed_row(entry) for entry in run.get(KEY, {}).get("not_played", ())]


def unplayed_row(entry: Mapping[str, Any]) -> Row:
    """The inverse of `report.planned_json`."""
    check(entry["planned"], int)
    if "skipped" in entry:
        return Row(row_key(entry), skipped=OneReason(entry["planned"], str(entry["skipped"])))
    return Row(row_key(entry), missing=OneReason(entry["planned"], str(entry.get("missing", RowBuilder.NOT_REACHED))))


def row_key(entry: Mapping[str, Any]) -> RowKey:
    return RowKey(*(str(entry[name]) for name in RowKey._fields))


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
    check(info, _Summary)
    conditions = Conditions.from_json(ours["conditions"])
    check(conditions, Conditions)
    outcomes = tuple(_outcome(ours["every_episode"] | entry) for entry in ours["episodes"])
    # An episode takes one line, so a merge can drop or double one and leave the file valid.
    if len(outcomes) != info["episodes"]:
        raise ValueError(f"{info['scenario']} has {len(outcomes)} episodes, not the {info['episodes']} that were saved")
    return Row(
        key=row_key(info),
        outcomes=outcomes,
        conditions=conditions,
        custom_endpoint=info["custom_endpoint"],
        missing={int(seed): str(why) for seed, why in ours["missing"].items()},
        skipped={int(seed): str(why) for seed, why in ours["skipped"].items()},
        saved={
            "decision_ms_p50": info["decision_ms_p50"],
            "metrics": {name: value for name, value in info["metrics"].items() if value is not None},
        },
    )


def _outcome(entry: Mapping[str, Any]) -> Outcome:
    values = {name: value for name, value in entry.items() if name in _DEFAULTS}
    values["moves"] = {sample: tuple(map(_move, made)) for sample, made in entry.get("moves", {}).items()}
    for name in ("notes", "rounds"):
        values[name] = tuple(entry.get(name, ()))
    outcome = Outcome(**values)
    check(outcome, Outcome)
    return outcome


def _move(text: str) -> StepDigest:
    seen, space, key = text.partition(" ")
    return StepDigest(seen, key if space else None)
