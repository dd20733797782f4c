"""--s1a-keep removes older runs of ours, and nothing else."""

import shutil
from pathlib import Path

import pytest

from pytest_s1a.storage import load, retention
from tests.analysis.made import episode
from tests.project import PARITY
from tests.storage.test_load import store

SHORT = ("--model=rule,first", "--s1a-episodes=1")


def runs_in(results):
    return list(dict.fromkeys(load.read_manifest(job)["run_id"] for job in load.find_jobs(results)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_whole_runs_go_when_asked_and_only_then(project):
    project.write("test_parity.py", PARITY)
    results = project.path / "results"
    for _ in range(3):
        project.run(*SHORT)
    before = runs_in(results)
    assert len(before) == 3
    project.configure("[tool.s1a.results]\nkeep = 1")
    assert "Removed 2 older runs" in project.run(*SHORT, "--s1a-keep=2").text
    assert runs_in(results)[:-1] == before[-1:] and len(load.find_jobs(results)) == 4
    last = project.run(*SHORT)
    assert {project.path / row["job_dir"] for row in last.rows} == set(load.find_jobs(results))


def test_a_run_that_stops_or_plays_nothing_removes_nothing(project):
    project.write("test_parity.py", PARITY)
    project.run(*SHORT)
    before = contents(project.path / "results")
    project.run("--s1a-keep=1", "--s1a-dry-run")
    project.run("--s1a-keep=1", "-k", "nothing")
    project.write("test_parity.py", PARITY.replace("assert episode.finished", "assert False"))
    project.run(*SHORT, "--s1a-keep=1", "-x")
    assert before.items() < contents(project.path / "results").items()


def test_a_run_that_is_still_writing_its_report_stays(project):
    project.write("test_parity.py", PARITY)
    other_run = """
from pathlib import Path
from pytest_s1a.storage import retention
from tests.analysis.made import episode
from tests.storage.test_load import store

def pytest_terminal_summary():
    store(Path("results"), [episode()], run_id="other")
    assert retention.keep_latest(Path("results"), 1, "other") == []
"""
    project.write("conftest.py", other_run)
    assert len(project.run(*SHORT).episodes) == 2
    retention.keep_latest(project.path / "results", 1, "other")
    assert runs_in(project.path / "results") == ["other"]


def test_a_run_with_an_unended_job_stays_whole(tmp_path):
    store(tmp_path, [episode()], run_id="running")
    store(tmp_path, [episode(model="llm")], run_id="running", end=False)
    store(tmp_path, [episode()], run_id="own")
    before = contents(tmp_path)
    (said,) = retention.keep_latest(tmp_path, 1, "own")
    assert "still running or killed" in said and contents(tmp_path) == before


def test_a_run_never_removes_itself(tmp_path):
    for name in ("old", "own", "began later"):
        store(tmp_path, [episode()], run_id=name)
    retention.keep_latest(tmp_path, 1, "own")
    assert runs_in(tmp_path) == ["own", "began later"]


def test_what_is_not_ours_or_lies_behind_a_link_stays(tmp_path):
    results, outside = tmp_path / "results", tmp_path / "outside"
    linked = store(outside, [episode()])
    store(results, [episode()]).rename(results / "the-good-run")
    store(results / "shard-1", [episode()])
    (store(results, [episode()]) / "s1a.json").write_text("{")
    (store(results, [episode()]) / "s1a.json").unlink()  # as Harbor's own jobs are
    (results / linked.name).symlink_to(linked)
    (results / "cassettes").mkdir()
    (results / "cassettes/seed-0.json").write_text("{}")
    (results / "s1a.json").write_text('{"rows": []}')
    own = store(results, [episode()], run_id="own")
    before = contents(tmp_path)
    own.rename(tmp_path / own.name)
    old = store(results, [episode()])
    (old / "seed-9__0000000").symlink_to(outside)
    (next(old.glob("seed-0__*")) / "trial.log").symlink_to(outside)
    (tmp_path / own.name).rename(own)
    newest = store(results, [episode()])

    (tmp_path / "link").symlink_to(results)
    assert "is a link" in retention.keep_latest(tmp_path / "link", 1, "own")[0] and old.exists()
    (tmp_path / "link").unlink()
    assert "Removed 1 older run " in retention.keep_latest(results, 1, "own")[0]
    shutil.rmtree(newest)
    assert contents(tmp_path) == before and (results / linked.name).is_symlink() and not old.exists()


@pytest.mark.parametrize("added", ["notes.md", "plots/score.png", "{trial}/analysis.md", "{trial}/agent/notes.md"])
def test_a_run_that_someone_has_added_a_file_to_stays_whole(tmp_path, added):
    store(tmp_path, [episode()], run_id="old")
    job = store(tmp_path, [episode(model="llm")], run_id="old")
    file = job / added.format(trial=next(job.glob("seed-*")).name)
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    store(tmp_path, [episode()], run_id="own")
    before = contents(tmp_path)
    (said,) = retention.keep_latest(tmp_path, 1, "own")
    assert "didn't write" in said and contents(tmp_path) == before


@pytest.mark.parametrize("compact", [False, True])
def test_every_file_of_a_job_is_known_as_ours(tmp_path, compact):
    job = store(tmp_path, [episode(12, log="a warning")], run_id="old", compact=compact)
    (job / ".DS_Store").touch()
    store(tmp_path, [episode()], run_id="own")
    retention.keep_latest(tmp_path, 1, "own")
    assert runs_in(tmp_path) == ["own"]


def test_the_releases_jobs_are_known_as_ours(tmp_path):
    shutil.copytree(Path(__file__).parent / "release/jobs", tmp_path, dirs_exist_ok=True)
    store(tmp_path, [episode()], run_id="own")
    retention.keep_latest(tmp_path, 1, "own")
    assert runs_in(tmp_path) == ["own"]
