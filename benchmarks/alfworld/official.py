"""The official `valid_unseen` games, in the folder that `alfworld-download` fills."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

from benchmarks.alfworld.engine import DATA_VARIABLE
from benchmarks.alfworld.generated import TASK_TYPES
from benchmarks.data import once_per_file
from pytest_s1a import DataError, read_records

SPLIT = "valid_unseen"
GAME_FILE = "game.tw-pddl"


def split_folder(root: Path) -> Path:
    """`root` may be the whole download, its json_2.1.1 folder or a split."""
    return next((folder for folder in (root / "json_2.1.1" / SPLIT, root / SPLIT) if folder.is_dir()), root)


def read_game(path: Path) -> Mapping[str, Any]:
    return read_records(path, required=["pddl_domain", "grammar", "pddl_problem"])[0]


@once_per_file
def list_games(root: Path) -> list[Path]:
    """The solvable games by path, with the task types taking turns, so that the first twelve cover all six."""
    by_type: dict[str, list[Path]] = {task_type: [] for task_type in TASK_TYPES}
    for path in sorted(split_folder(root).glob(f"*/*/{GAME_FILE}"), key=Path.as_posix):
        # Such as pick_and_place_simple-Mug-None-Desk-308/trial_T20190908_125200_737896/game.tw-pddl
        task = path.parent.parent.name
        task_type = task.partition("-")[0]
        if task_type in by_type and "Sliced" not in task and read_game(path).get("solvable") is True:
            by_type[task_type].append(path)
    games = [path for turn in zip_longest(*by_type.values()) for path in turn if path]
    if not games:
        raise DataError(
            f"{root}: no solvable game at json_2.1.1/{SPLIT}/TASK/TRIAL/{GAME_FILE}. Run alfworld-download, "
            f"or play generated games: unset {DATA_VARIABLE} and leave out --s1a-data."
        )
    return games
