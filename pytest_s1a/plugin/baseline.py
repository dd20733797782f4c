"""Finding the saved run that `--benchmark-compare` names, and telling which run may become one.

pytest-benchmark only warns of a missing or damaged file, and then takes an older one or none. A gate must know.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_s1a.analysis.rows import Row, row_name
from pytest_s1a.core.errors import DataError
from pytest_s1a.plugin.storage import NUMBERED, matching, storage_of
from pytest_s1a.report.notes import plural
from pytest_s1a.storage import provenance, saved
from pytest_s1a.storage.stored import read_result

_LISTED = 3
_MOST_UNANSWERED = 0.05  # of a row: a usual margin, which a later gate would have to spend on these samples alone


@dataclass(frozen=True)
class Baseline:
    name: str = ""
    rows: tuple[Row, ...] = ()
    others: frozenset[str] = frozenset()  # the full names of its ordinary benchmarks
    other_machine: bool = False  # it was timed on another system or processor
    problem: str | None = None  # why no gate can rest on it
    breaks_stock: bool = False  # pytest-benchmark would end in a traceback on this argument


def find_baseline(config: pytest.Config) -> Baseline:
    wanted = getattr(config.option, "benchmark_compare", None)
    if not wanted:
        return Baseline(problem="The gate has no baseline. Add --benchmark-compare, or --s1a-against=MODEL.")
    storage = storage_of(config)
    if storage is None:
        return Baseline(problem="The gate reads baselines from files. Leave --benchmark-storage at a folder.")
    try:
        files = matching(storage, wanted)
    except (ValueError, NotImplementedError):
        return Baseline(problem=_not_found(storage.path, wanted), breaks_stock=True)
    if not files:
        return Baseline(problem=_not_found(storage.path, wanted))
    name = shown(files[-1])
    try:
        run = read_result(files[-1])
        rows = tuple(saved.read_rows(run, name))
    except DataError as error:
        return Baseline(problem=str(error))
    others = [entry for entry in run["benchmarks"] if isinstance(entry, dict) and not saved.is_ours(entry)]
    several = f"--benchmark-compare={wanted} matches {len(files)} saved runs, and a gate needs one. Name it, as {name}."
    return Baseline(
        name=name,
        rows=rows,
        others=frozenset(str(entry.get("fullname")) for entry in others),
        other_machine=not provenance.is_this_machine(run.get("machine_info")),
        problem=several if wanted is not True and len(files) > 1 else None,
    )


def unfit_to_save(rows: Sequence[Row], *, interrupted: bool) -> str | None:
    """Why later runs shouldn't be measured by this one."""
    if interrupted or not all(row.finished for row in rows):
        return "it is unfinished"
    for row in rows:
        if row.deselected:
            return f"{row_name(row)} lacks {plural(len(row.deselected), 'deselected episode')}"
        if row.took_no_turn:
            return f"{row_name(row)} took no turn. Leave it out of --model"
        if row.lost_sites:
            return f"{row_name(row)} has a site that the app's calls no longer match. Audit again"
        if row.broken:
            return f"{row_name(row)} had a harness error"
        if len(row.unanswered) > _MOST_UNANSWERED * len(row.samples):
            return f"{row_name(row)} left {len(row.unanswered):,} of {len(row.samples):,} samples unanswered"
    return None


def _not_found(folder: Path, wanted: str | bool) -> str:
    what = f"no run of this platform and Python is saved in {shown(folder)}"
    if wanted is not True:
        what = f"--benchmark-compare={wanted} is no file, and no saved run's name starts with it"
    known = sorted(folder.glob(f"*/{NUMBERED}*.json"), key=lambda file: file.name)[-_LISTED:]
    if known:
        return f"No baseline: {what}. Name one by its path: {', '.join(map(shown, known))}."
    return f"No baseline: {what}. Save one with --benchmark-save=main, or name a file by its path."


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
