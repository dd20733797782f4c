"""The two layouts of a job folder hold the same episodes."""

from dataclasses import replace

import pytest

from pytest_s1a.core.episode import EpisodeKey
from pytest_s1a.core.errors import DataError
from pytest_s1a.report.html.replay import playback_of
from pytest_s1a.storage import load
from tests.analysis.made import CONDITIONS, episode
from tests.project import PARITY, read_episodes
from tests.storage.test_load import read, store


def trial_files(job):
    (trial,) = job.glob("seed-0__*")
    return {path.relative_to(trial).as_posix() for path in trial.rglob("*") if path.is_file()}


def test_only_the_flag_or_the_setting_changes_the_released_layout(project):
    project.write("test_parity.py", PARITY)
    runs = [project.run("--model=rule", "--s1a-episodes=2", *flag) for flag in ((), ("--s1a-compact",))]
    project.configure("[tool.s1a.results]\ncompact = true")
    runs.append(project.run("--model=rule", "--s1a-episodes=2"))
    full, *compact = [project.path / run.rows[0]["job_dir"] for run in runs]
    assert trial_files(full) == {"config.json", "result.json", "agent/trajectory.json", "agent/episode.json"}
    assert read(full / "s1a.json")["format"] == read(next(full.glob("*/agent/episode.json")))["format"] == 1
    for job in compact:
        assert trial_files(job) == {"result.json"} and read(job / "s1a.json")["format"] == 2
        assert sum("odd or even" in file.read_text() for file in job.rglob("*.json")) == 1
    (pooled,) = load.read_rows([project.path / "results"])
    assert (pooled.episodes, len(pooled.job_dirs)) == (2, 3)
    assert playback_of(pooled, EpisodeKey(1), project.path).step_count == 1


def test_a_compact_job_holds_each_whole_episode(tmp_path):
    first = episode(3, frames=("data:image/png;base64,AA==",), log="a warning", notes=("é",), keys=("a", None))
    episodes = [first, episode(4), replace(episode(30), conditions=replace(CONDITIONS, data_size=7))]
    job = store(tmp_path, episodes, compact=True, end=False)
    assert read_episodes(job) == episodes
    assert list(load.job_episodes(job, EpisodeKey(3))) == [first]


def test_a_compact_trial_keeps_harbors_keys_and_has_no_half_characters(tmp_path):
    one = episode(log="half a pair \ud83d")
    full, compact = (read(next(store(tmp_path, [one], compact=on).glob("*/result.json"))) for on in (False, True))
    assert full.keys() == compact.keys()
    assert full["agent_result"]["metadata"].items() < compact["agent_result"]["metadata"].items()
    assert compact["agent_result"]["metadata"]["log"] == "half a pair ?"


@pytest.mark.parametrize("text", ["{", "{}", '{"agent_result": {"metadata": {"seed": "x"}}}', '{"agent_result": 1}'])
def test_a_damaged_trial_is_named(tmp_path, text):
    next(store(tmp_path, [episode()], compact=True).glob("*/result.json")).write_text(text)
    with pytest.raises(DataError, match=r"seed-0__\w+.result.json is .*damaged"):
        load.read_rows([tmp_path])
