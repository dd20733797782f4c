"""Windows that were captured from real applications, and the tasks on each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.data import content_hash, once_per_file
from pytest_s1a import Control, DataError, Observation, read_records

WINDOWS_FILE = "windows.jsonl"  # beside the tasks


@dataclass(frozen=True)
class Task:
    question: str
    controls: tuple[str, ...]  # the ids of those that are right


@dataclass(frozen=True)
class Sample:
    """One window with all its tasks. They tend to fail together, so they are one piece of evidence."""

    id: str
    window: Observation
    tasks: tuple[Task, ...]

    @property
    def identity(self) -> dict[str, Any]:
        return {"id": self.id, "window": asdict(self.window), "tasks": [task.question for task in self.tasks]}


def drawn(name: str, window: Observation) -> list[Control]:
    """The controls in an order that nobody chose. Tasks are for the first ones, whatever a report keeps of them."""
    return sorted(window.controls, key=lambda control: content_hash(name, control.id))


@once_per_file
def read_samples(path: Path) -> list[Sample]:
    captures = read_records(path.with_name(WINDOWS_FILE), required=["id", "window"])
    windows = {capture["id"]: _observation(capture["window"]) for capture in captures}
    tasks: dict[str, list[Task]] = {}
    for row in read_records(path, required=["window", "task", "controls"]):
        name, task = row["window"], Task(row["task"], tuple(row["controls"]))
        present = {control.id for control in windows[name].controls} if name in windows else set()
        # Both forms would fail such a task, which would hide a difference between them.
        if not task.controls or not present.issuperset(task.controls):
            raise DataError(
                f"{path}: {WINDOWS_FILE} has no window {name!r} with the controls of {task.question!r}. "
                "Give a window's id, and a list of its controls' ids."
            )
        tasks.setdefault(name, []).append(task)
    return [Sample(name, windows[name], tuple(some)) for name, some in tasks.items()]


def _observation(fields: Mapping[str, Any]) -> Observation:
    return Observation(**{**fields, "controls": [Control(**control) for control in fields["controls"]]})
