"""An episode is written in pieces and read without its dicts, and stays the same."""

import json
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.core.episode import Episode, Step, episode_from_text, episode_text
from pytest_s1a.storage import jobs
from tests.project import PARITY
from tests.runners.test_concurrency import CASES


def test_files_written_in_many_pieces_are_whole(project, monkeypatch):
    monkeypatch.setattr(jobs, "_STEPS_A_PIECE", 5)
    monkeypatch.setattr(jobs, "_CHARACTERS_A_PIECE", 100)
    project.write("test_parity.py", CASES)
    assert len(project.run("--model=first").episodes[0].trajectory) == 48
    (path,) = project.path.rglob("trajectory.json")
    assert [step["step_id"] for step in json.loads(path.read_text())["steps"]] == list(range(1, 98))


@given(st.text(st.sampled_from("a\\ud83\ud83d\ude00😀")))
def test_an_episode_crosses_as_text_and_loses_only_halves_of_characters(text):
    empty = Episode("toy", "", "first", "first", "local", 0, "done", 1, {"0": 1.0}, 1, 0.5)
    episode = replace(empty, trajectory=(Step([text, 2**70, {1}], {"a": None}, "a", 1),))
    whole = json.loads(json.dumps(text)).encode(errors="replace").decode()
    assert episode_from_text(episode_text(episode)).trajectory[0].state == [whole, 2**70, "{1}"]


def test_an_infinite_setting_is_stored(project):
    project.write("test_parity.py", PARITY.replace("episodes=20", "episodes=1, settings={'limit': float('inf')}"))
    assert project.run("--model=first").episodes[0].conditions.settings["limit"] == "Infinity"
