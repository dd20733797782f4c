"""A row inside a saved pytest-benchmark run. Such files get committed: they are short, and name no machine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, asdict, fields, replace
from typing import Any

import msgspec

from pytest_s1a.analysis.outcome import Outcome, infer_unanswered
from pytest_s1a.analysis.portable import portable, without_folders
from pytest_s1a.analysis.rows import OneReason, Row, RowBuilder, commonest
from pytest_s1a.core.episode import Amount, Conditions, Count, EpisodeKey, Metrics, RowKey
from pytest_s1a.storage.stored import FORMAT, check_format, naming

KEY = "s1a"  # in a benchmark's extra_info, and at the top of the file
# Scores, steps and seconds are in every entry; anything else only where it differs from its default.
_DEFAULTS = {
    field.name: field.default_factory() if field.default_factory is not MISSING else field.default
    for field in fields(Outcome)
    if field.name not in ("decision_seconds", "labelled", "decisions")
}
_SHARED = ("source", "answered_by", "notes", "chat_calls", "chat_steps", "input_tokens", "output_tokens", "cost_usd")


class _Details(msgspec.Struct):
    conditions: Conditions
    missing: dict[str, str]
    skipped: dict[str, str]
    every_episode: dict[str, Any]
    episodes: list[dict[str, Any]]
    deselected: frozenset[int | str] = frozenset()


class _Saved(msgspec.Struct):
    """What is read back of a row. Its other figures are worked out anew."""

    episodes: Count
    custom_endpoint: bool
    decision_ms_p50: Amount | None
    metrics: Metrics
    s1a: _Details


def extra_info(row: Row, summary: Mapping[str, Any]) -> dict[str, Any]:
    """The row's summary for any reader, and under "s1a" what the gate needs to pair it with a later run."""
    entries = [_entry(outcome) for outcome in row.outcomes]
    shared = {name: entries[0][name] for name in _SHARED if all(entry[name] == entries[0][name] for entry in entries)}
    shared["unanswered"] = ()  # an episode without this key would have them inferred
    defaults: dict[str, Any] = _DEFAULTS | shared | {"expected": {}}
    return {
        **summary,
        "notes": [without_folders(note) for note in summary["notes"]],
        KEY: {
            "format": FORMAT,
            "conditions": asdict(portable(row.conditions)),
            "missing": {key.dump(): without_folders(why) for key, why in row.missing.items()},
            "skipped": {key.dump(): without_folders(why) for key, why in row.skipped.items()},
            **({"deselected": dump_keys(row.deselected)} if row.deselected else {}),
            "every_episode": shared,
            "episodes": [{name: v for name, v in entry.items() if v != defaults[name]} for entry in entries],
        },
    }


def run_info(rows: Sequence[Row]) -> dict[str, Any]:
    """For the top of the file: the rows that were selected and gave no benchmark."""
    entries = [planned_entry(row) for row in rows if not row.played]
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


def planned_entry(row: Row) -> dict[str, Any]:
    """A selected row in brief. One that left no episode is known to later readers by this alone."""
    kind, reasons = ("missing", row.missing) if row.missing else ("skipped", row.skipped)
    why = {kind: commonest(reasons)} if reasons and not row.played else {}
    return {**row.key._asdict(), "planned": row.planned, **why}


def unplayed_row(entry: Mapping[str, Any]) -> Row:
    """The inverse of `planned_entry`."""
    msgspec.convert(entry["planned"], Count)
    if "skipped" in entry:
        return Row(row_key(entry), skipped=OneReason(entry["planned"], str(entry["skipped"])))
    return Row(row_key(entry), missing=OneReason(entry["planned"], str(entry.get("missing", RowBuilder.NOT_REACHED))))


def row_key(entry: Mapping[str, Any]) -> RowKey:
    return RowKey(*(str(entry[name]) for name in RowKey._fields))


def dump_keys(keys: Iterable[EpisodeKey]) -> list[int | str]:
    return [key.dump() for key in sorted(keys)]


def parse_reasons(stored: Mapping[str, str]) -> dict[EpisodeKey, str]:
    return {EpisodeKey.parse(key): why for key, why in stored.items()}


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
        "expected": {sample: [move.expected for move in outcome.moves[sample]] for sample in outcome.accuracy},
    }


def _row(info: Mapping[str, Any], where: str) -> Row:
    check_format(info[KEY]["format"], where)
    saved = msgspec.convert(info, _Saved)
    outcomes = tuple(_outcome(saved.s1a.every_episode | entry) for entry in saved.s1a.episodes)
    # An episode takes one line, so a merge can drop or double one and leave the file valid.
    if len(outcomes) != saved.episodes:
        raise ValueError(f"{info['scenario']} has {len(outcomes)} episodes, not the {saved.episodes} that were saved")
    metrics = {name: value for name, value in saved.metrics.items() if value is not None}
    return Row(
        key=row_key(info),
        outcomes=outcomes,
        conditions=saved.s1a.conditions,
        custom_endpoint=saved.custom_endpoint,
        missing=parse_reasons(saved.s1a.missing),
        skipped=parse_reasons(saved.s1a.skipped),
        deselected=frozenset(map(EpisodeKey.parse, saved.s1a.deselected)),
        saved={"decision_ms_p50": saved.decision_ms_p50, "metrics": metrics},
    )


def _outcome(entry: Mapping[str, Any]) -> Outcome:
    moves = {name: [[*move.split(" ", 1), None][:2] for move in made] for name, made in entry.get("moves", {}).items()}
    for name, labels in entry.get("expected", {}).items():
        moves[name] = [[*move, label] for move, label in zip(moves[name], labels, strict=True)]
    outcome = msgspec.convert({name: entry[name] for name in _DEFAULTS if name in entry} | {"moves": moves}, Outcome)
    return outcome if "unanswered" in entry else replace(outcome, unanswered=infer_unanswered(outcome))
