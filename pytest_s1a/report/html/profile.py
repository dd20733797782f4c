"""Where a browser run's seconds went, and how that differs between runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_s1a.analysis.pairs import Paired
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.text import printable
from pytest_s1a.report.html.tasks import StyledRow, Task
from pytest_s1a.storage import load

PARTS = {
    "model_seconds": "model",
    "page_seconds": "page",
    "action_seconds": "actions",
    "value_wait_seconds": "typed-value wait",
    "other_seconds": "other",
}
_RUNS_OF_A_ROW = 4  # the newest


@dataclass(frozen=True)
class Bar:
    styled: StyledRow
    row: Row  # one run of the pooled row
    label: str  # its settings and its date, where those tell it from the others
    seconds: list[float]  # a mean for each part
    differences: list[float] | None  # from the first bar, on the seeds that both played
    shared: int


@dataclass(frozen=True)
class TimeBreakdown:
    name: str
    bars: list[Bar]

    @property
    def longest(self) -> float:
        return max(sum(bar.seconds) for bar in self.bars) or 1.0


def profiles(tasks: Sequence[Task], root: Path) -> list[TimeBreakdown]:
    """Runs that differ only in their model or their settings, such as batch=off, stand in one profile."""
    groups: dict[str, list[tuple[StyledRow, Row, str]]] = {}
    for styled in (styled for task in tasks for styled in task.styled_rows if _is_profiled(styled.row)):
        key = styled.row.key
        parts = [part for part in key.variant.split(",") if part]
        parameters, settings = [p for p in parts if "=" not in p], [p for p in parts if "=" in p]
        name = printable(f"{key.scenario}[{','.join(parameters)}]" if parameters else key.scenario)
        for row, date in _runs(styled.row, root):
            groups.setdefault(name, []).append((styled, row, ", ".join(filter(None, [*settings, date]))))
    return [TimeBreakdown(name, [_bar(*run, first=runs[0][1]) for run in runs]) for name, runs in groups.items()]


def _is_profiled(row: Row) -> bool:
    return all(row.metrics.get(part) is not None for part in PARTS)


def _runs(row: Row, root: Path) -> list[tuple[Row, str]]:
    """A pooled row keeps only the newest run of a seed, and here the runs before it are the point."""
    if not row.repeats or len(row.job_dirs) < 2:
        return [(row, "")]
    jobs = [root / folder for folder in row.job_dirs[-_RUNS_OF_A_ROW:]]
    runs = [(load.read_job(job), str(load.read_manifest(job).get("started_at"))[:19].replace("T", " ")) for job in jobs]
    return [(run, date) for run, date in runs if _is_profiled(run)]


def _bar(styled: StyledRow, row: Row, label: str, *, first: Row) -> Bar:
    pairs = [Paired.of(first, row, part) for part in PARTS]
    differences = [pair.difference for pair in pairs] if row is not first and all(pairs) else None
    return Bar(styled, row, label, [row.metrics[part] or 0.0 for part in PARTS], differences, len(pairs[0]))
