"""Household tasks in the ALFWorld text engine."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.alfworld.engine import DATA_VARIABLE, Engine
from benchmarks.alfworld.official import split_folder
from pytest_s1a import DataError, Scenario, View

RULES = (
    "Carry out the household task, one command at a time. Find an object by going to places and opening those that "
    "are closed. You can hold one object. While holding it, clean it at a sinkbasin, heat it at a microwave or cool "
    "it at a fridge; then move it to where the task wants it. To look at an object under a lamp, hold it and use the "
    "lamp."
)
GENERATED_NOTE = "These games are generated, so their scores can't be compared with published ALFWorld scores."
OFFICIAL_NOTE = (
    "These scores can't be compared with published ALFWorld scores: the task types take turns, whatever their share "
    "of the official games, and the state adds a memory of what is held and searched."
)
RECENT_STEPS = 3
SAME = "same"  # the setting `memory`, for which the state holds every step and a chat model gets no transcript

# The state holds only what the engine has told the player, so it is read from the engine's own sentences.
_ARRIVED = re.compile(r"^go to (.+)")
_LOOKED_INTO = re.compile(r"On the ([^.,]+), you see|The ([^.,]+) is open\. In it")
_PICKED_UP = re.compile(r"^You pick up the (.+?) from")
_PUT_DOWN = re.compile(r"^You (move|put) the")
_TREATED = re.compile(r"^You (clean|heat|cool) the")


def official_games(settings: Mapping[str, Any]) -> Path | None:
    folder = os.environ.get(DATA_VARIABLE)
    return split_folder(Path(folder).expanduser()) if folder else None


def _data(settings: Mapping[str, Any]) -> Path | None:
    # Checked here, since this runs before any episode. A misspelt value would play the unequal game under a new name.
    if settings["memory"] not in ("", SAME):
        raise DataError(f"alfworld: there is no memory={settings['memory']}. Set memory={SAME}, or leave it out.")
    return official_games(settings)


class Household:
    def __init__(self, game: Mapping[str, Any], note: str | None = None, *, every_step: bool = False) -> None:
        self.note = note
        self._every_step = every_step
        self._engine = Engine(game)
        self._task = self._engine.feedback.rpartition("Your task is to:")[2].strip()
        self._place = "the middle of the room"
        self._held: str | None = None
        self._treatments: dict[str | None, str] = {}
        self._searched: dict[str, None] = {}  # a set that keeps its order
        self._steps: deque[str] = deque(maxlen=None if every_step else RECENT_STEPS)
        self._plan: list[str] = []

    def observe(self) -> View:
        progress = {
            "at": self._place,
            "holding": (self._held or "nothing") + self._treatments.get(self._held, ""),
            "searched": list(self._searched),
        }
        if self._every_step:  # what only grows comes first, so that a provider's prompt cache can keep it
            state = {"task": self._task, "steps": list(self._steps), **progress}
        else:
            state = {"task": self._task, **progress, "last_steps": list(self._steps)}
        return View(state, dict.fromkeys(self._commands()), float(self._engine.won), progress=progress)

    def act(self, key: str) -> None:
        if key not in self._commands():
            raise ValueError(f"{key!r} is not an admissible command.")
        self._engine.step(key)
        self._plan = self._plan[1:] if self._plan[:1] == [key] else []
        feedback = self._engine.feedback
        self._steps.append(f"{key}: {feedback}")
        if arrived := _ARRIVED.search(key):
            self._place = arrived[1]
        if looked := _LOOKED_INTO.search(feedback):
            self._searched[looked[1] or looked[2]] = None
        if picked := _PICKED_UP.search(feedback):
            self._held = picked[1]
        elif _PUT_DOWN.search(feedback):
            self._held = None
        elif treated := _TREATED.search(feedback):
            self._treatments[self._held] = f" ({treated[1]}ed)"

    def planned_command(self) -> str:
        """The planner sees through closed doors, so it is a ceiling and no fair rival."""
        self._plan = self._plan or self._engine.plan()
        if not self._plan:
            raise RuntimeError(f"The planner found no way to finish the task: {self._task}")
        return self._plan[0]

    def close(self) -> None:
        self._engine.close()

    def _commands(self) -> list[str]:
        # `help` prints a page about the commands that are listed here anyway.
        return [] if self._engine.won else [command for command in self._engine.commands if command != "help"]


SCENARIO = Scenario(
    "alfworld",
    description="household tasks in the ALFWorld text engine",
    rules=RULES,
    data=_data,
    episodes=12,
    max_steps=50,
    timeout=300,
    stall_after=8,
    score_range=(0, 1),
    rule=Household.planned_command,
    settings={"memory": ""},
)
