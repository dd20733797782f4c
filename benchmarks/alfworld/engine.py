"""The only code that touches the ALFWorld engine, and undoes what it does to the process."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

INSTALL = 'pip install "pytest-s1a[alfworld]"'
DATA_VARIABLE = "ALFWORLD_DATA"

# Each engine maps its own 30 MB copy of the planner and never lets go of it, so finished engines are used again.
_idle: list[Any] = []


def is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("alfworld", "textworld", "fast_downward"))


@contextlib.contextmanager
def _contained() -> Iterator[None]:
    """Importing alfworld sets its variable and creates that folder; loading a game overwrites `sys.argv`."""
    arguments, folder = sys.argv, os.environ.get(DATA_VARIABLE)
    os.environ[DATA_VARIABLE] = tempfile.gettempdir()
    try:
        yield
    finally:
        sys.argv = arguments
        if folder is None:
            del os.environ[DATA_VARIABLE]
        else:
            os.environ[DATA_VARIABLE] = folder


def domain_and_grammar() -> tuple[str, str]:
    with _contained():
        import alfworld

    return Path(alfworld.ALFRED_PDDL_PATH).read_text("utf-8"), Path(alfworld.ALFRED_TWL2_PATH).read_text("utf-8")


def goal_templates(task_type: str) -> tuple[str, str]:
    """The goal in PDDL and as a sentence."""
    with _contained():
        from alfworld.gen.goal_library import gdict

    return gdict[task_type]["pddl"].replace("#", "-"), gdict[task_type]["templates"][0]


class Engine:
    """One running game. `game` is the content of a `game.tw-pddl` file."""

    def __init__(self, game: Mapping[str, Any]) -> None:
        with _contained():
            from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
            from textworld import EnvInfos
            from textworld.envs.pddl import PddlEnv

            self._world = _idle.pop() if _idle else PddlEnv(EnvInfos(won=True, admissible_commands=True))
            AlfredDemangler(self._world).load(dict(game))
            self._state = self._world.reset()

    @property
    def feedback(self) -> str:
        return str(self._state.feedback).strip()

    @property
    def commands(self) -> list[str]:
        return list(self._state["admissible_commands"])

    @property
    def won(self) -> bool:
        return bool(self._state["won"])

    def step(self, command: str) -> None:
        self._state, _, _ = self._world.step(command)

    def plan(self) -> list[str]:
        """The planner's way to win from here. It runs only on request, so that no model's seconds include it."""
        self._world.request_infos.policy_commands = True
        try:
            state, _, _ = self._world.step("")  # an empty command changes nothing
        finally:
            self._world.request_infos.policy_commands = False
        return list(state["policy_commands"])

    def close(self) -> None:
        if self._world is not None:
            _idle.append(self._world)
            self._world = None
