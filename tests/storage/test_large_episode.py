"""An episode is written in pieces and read without its dicts, and stays the same."""

import json
import math
from dataclasses import replace

from pytest_s1a.core.episode import Episode, Step, episode_from_text, episode_text
from pytest_s1a.storage import jobs
from tests.runners.test_concurrency import CASES


def test_files_written_in_many_pieces_are_whole(project, monkeypatch):
    monkeypatch.setattr(jobs, "_STEPS_A_PIECE", 5)
    monkeypatch.setattr(jobs, "_CHARACTERS_A_PIECE", 100)
    project.write("test_parity.py", CASES)
    assert len(project.run("--model=first").episodes[0].trajectory) == 48
    (path,) = project.path.rglob("trajectory.json")
    assert [step["step_id"] for step in json.loads(path.read_text())["steps"]] == list(range(1, 98))


def test_the_text_is_that_of_to_json_whatever_a_state_holds():
    empty = Episode("toy", "", "first", "first", "local", 0, "done", 1, {"0": 1.0}, 1, 0.5)
    for state in ("plain", "half \ud83d", {"n": math.inf}, [2**70], {"set": {1}}):
        episode = replace(empty, trajectory=(Step(state, {"a": None}, "a", 1),))
        assert (text := episode_text(episode)) == json.dumps(episode.to_json(), default=str, separators=(",", ":"))
        assert episode_from_text(text) == Episode.from_json(json.loads(text))
