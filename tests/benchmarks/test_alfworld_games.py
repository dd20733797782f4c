import json
import os
import sys
from contextlib import closing

import pytest

from benchmarks.alfworld import engine
from benchmarks.alfworld.environment import Household, official_games
from benchmarks.alfworld.generated import TASK_TYPES, generate_game
from benchmarks.alfworld.official import list_games
from pytest_s1a import DataError

needs_engine = pytest.mark.skipif(not engine.is_installed(), reason=engine.INSTALL)
UNPLAYED_GAME = {"pddl_domain": "d", "grammar": "g", "pddl_problem": "p"}


def add_official_game(root, task, game=UNPLAYED_GAME, *, split="valid_unseen", solvable=True):
    folder = root / "json_2.1.1" / split / task / "trial_T20190908_125200_737896"
    folder.mkdir(parents=True)
    (folder / "traj_data.json").write_text(json.dumps({"task_type": task.partition("-")[0]}))
    (folder / "game.tw-pddl").write_text(json.dumps({**game, "solvable": solvable, "walkthrough": ["look"]}))
    return folder / "game.tw-pddl"


def test_official_games_are_filtered_sorted_and_spread_over_the_task_types(tmp_path):
    root = tmp_path / "movable Sliced disk"
    second = [add_official_game(root, f"{kind}-Mug-None-Desk-308") for kind in TASK_TYPES[:2]]
    first = [add_official_game(root, f"{kind}-Egg-None-Desk-308") for kind in TASK_TYPES]
    add_official_game(root, "pick_and_place_simple-AppleSliced-None-Desk-1")
    add_official_game(root, "pick_and_place_with_movable_recep-Apple-Bowl-Desk-1")
    add_official_game(root, "pick_and_place_simple-Apple-None-Desk-1", solvable=False)
    add_official_game(root, "pick_and_place_simple-Apple-None-Desk-2").unlink()
    add_official_game(root, "pick_and_place_simple-Apple-None-Desk-3", split="valid_seen")
    for folder in (root, root / "json_2.1.1", root / "json_2.1.1" / "valid_unseen"):
        assert list_games(folder) == first + second


def test_a_folder_without_games_says_how_to_get_them(tmp_path):
    with pytest.raises(DataError, match="Run alfworld-download"):
        list_games(tmp_path)


def test_the_variable_selects_the_official_games(tmp_path, monkeypatch):
    monkeypatch.delenv("ALFWORLD_DATA", raising=False)
    assert official_games({}) is None
    game = add_official_game(tmp_path, "pick_and_place_simple-Mug-None-Desk-308")
    monkeypatch.setenv("ALFWORLD_DATA", str(tmp_path))
    assert official_games({}) == game.parents[2]


@needs_engine
def test_the_state_follows_the_game_and_the_planner_recovers_from_a_detour(monkeypatch):
    monkeypatch.delenv("ALFWORLD_DATA", raising=False)
    arguments = list(sys.argv)
    with closing(Household(generate_game(3))) as household:
        assert (sys.argv, os.environ.get("ALFWORLD_DATA")) == (arguments, None)
        assert household.observe().state == {
            "task": "put a hot plate in cabinet.",
            "at": "the middle of the room",
            "holding": "nothing",
            "searched": [],
            "last_steps": [],
        }
        with pytest.raises(ValueError, match="not an admissible command"):
            household.act("open drawer 1")
        household.act(household.planned_command())
        household.act("go to drawer 1")
        assert "drawer 1" not in household.observe().state["searched"]
        household.act("open drawer 1")
        assert household.observe().state["searched"][-1] == "drawer 1"
        held = []
        while (view := household.observe()).options:
            assert view.score == 0
            held.append(view.state["holding"].replace("2", "1"))
            household.act(household.planned_command())
    assert list(dict.fromkeys(held)) == ["nothing", "plate 1", "plate 1 (heated)"]
    assert (view.score, view.state["holding"], len(view.state["last_steps"])) == (1, "nothing", 3)
