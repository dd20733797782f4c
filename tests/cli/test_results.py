"""`s1a table` and `s1a compare`, on the results of real runs."""

import csv
import io
import json

import pytest

from pytest_s1a.cli.main import main
from tests.project import PARITY


@pytest.fixture
def s1a(project, capsys):
    project.write("test_parity.py", PARITY)

    def run(*args):
        capsys.readouterr()
        code = main(list(map(str, args)))
        return code, "".join(capsys.readouterr())

    return run


def test_shards_merge_into_the_whole_run(project, s1a):
    whole = project.run("--s1a-episodes=10", "--benchmark-json=whole.json")
    project.run("--s1a-episodes=6", "--s1a-results=shards/a")
    project.run("--s1a-episodes=5", "--s1a-seed=5", "--s1a-results=shards/b")
    merged = json.loads(s1a("table", "shards", "--format=json")[1])["rows"]
    for key in ("model", "episodes", "samples", "score_ci95"):
        assert [row[key] for row in merged] == [row[key] for row in whole.rows]
    assert s1a("compare", "whole.json", "shards/a", "shards/b", "--strict")[0] == 0
    assert s1a("compare", "whole.json", "shards/a")[0] == 1


def test_every_kind_of_result_gives_the_same_table(project, s1a):
    run = project.run("--model=random", "--s1a-episodes=4", "--benchmark-json=saved.json")
    for source in ("results", run.rows[0]["job_dir"], "saved.json", run.json_path):
        (row,) = csv.DictReader(io.StringIO(s1a("table", source, "--format=csv")[1]))
        assert float(row["score"]) == run.rows[0]["score"]
    assert s1a("table", "--format=markdown")[1].splitlines()[2].startswith("| parity | random | 4 | 0 |")
    assert "95% interval" in s1a("table")[1]


def test_compare_gates_without_playing(project, s1a):
    project.run("--model=rule", "--s1a-episodes=4", "--benchmark-json=a.json")
    project.write("test_parity.py", PARITY.replace("rule=Guess.parity", "rule=lambda guess: 'odd'"))
    project.run("--model=rule", "--s1a-episodes=4", "--benchmark-json=b.json")
    code, text = s1a("compare", "a.json", "b.json")
    assert code == 1 and "REGRESSED     parity rule, score:0:" in text and "departs at step 1" in text
    assert s1a("compare", "b.json", "a.json")[0] == 0
    assert s1a("compare", "a.json", "b.json", "--compare-fail=score:25%", "--benchmark-compare-fail=min:5")[0] == 0
    assert "| REGRESSED | parity | rule |" in s1a("compare", "a.json", "b.json", "--format=markdown")[1]
    assert json.loads(s1a("compare", "a.json", "b.json", "--format=json")[1])["ok"] is False


def test_a_skipped_row_fails_compare_from_any_kind_of_result(project, s1a):
    both = ("--model=first,rule", "--s1a-episodes=1")
    project.run(*both, "--benchmark-json=a.json", "--s1a-results=before")
    project.write("test_parity.py", PARITY.replace(", rule=Guess.parity", ""))
    run = project.run(*both, "--benchmark-json=b.json")
    for source in ("results", "b.json", run.json_path):
        code, text = s1a("compare", "a.json", source)
        assert code == 1 and "INVALID       parity rule" in text


def test_compare_does_not_choose_between_two_runs(project, s1a):
    project.run("--model=rule", "--s1a-episodes=1", "--benchmark-json=a.json")
    project.write("test_parity.py", PARITY.replace("Say whether", "Tell whether"))
    project.run("--model=rule", "--s1a-episodes=1")
    code, text = s1a("compare", "a.json", "results")
    assert code == 1 and "they differ in rules" in text


@pytest.mark.parametrize("path", ["nowhere", ".", "test_parity.py"])
def test_a_path_without_results_gets_one_line(s1a, path):
    code, text = s1a("table", path)
    assert code == 1 and text.startswith(f"s1a: {path} ") and text.count("\n") == 1
