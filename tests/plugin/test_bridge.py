"""The table, the files and pytest-benchmark. These also pin the private parts of it that the bridge uses."""

import json
import platform
import subprocess
import sys

import pytest

from pytest_s1a.storage.load import read_manifest
from tests.project import PARITY, PLUGINS

FEW = "--s1a-episodes=3"
ORDINARY = """
import itertools, os, pytest

CLOCK = itertools.count(0, int(os.environ["TICK"]))

def tick():
    return next(CLOCK)

@pytest.mark.benchmark(timer=tick)
def test_ordinary(benchmark):
    benchmark.pedantic(int, rounds=2)
"""


@pytest.fixture
def project(project):
    project.write("test_parity.py", PARITY)
    return project


@pytest.fixture
def ordinary(project, monkeypatch):
    """A benchmark of pytest-benchmark's own, whose rounds take as many seconds as TICK says."""
    monkeypatch.setattr("pytest_benchmark.plugin.get_cpu_info", dict)  # the real one takes a second
    project.write("test_ordinary.py", ORDINARY)
    project.setenv("TICK", "1")


def test_a_run_without_options_ends_in_the_table_and_leaves_a_job_for_each_row(project):
    result = project.pytester.runpytest_inprocess(*PLUGINS, "-k", "seed0")
    result.stdout.fnmatch_lines(["*= s1a =*", "parity *rule *1 *0 *1.000*", "parity *random*", "*under 10 samples*"])
    assert "OPS" not in result.stdout.str()
    assert len(list(project.path.glob("results/*/result.json"))) == 2


def test_the_json_keeps_its_contract_and_the_job_its_provenance(project):
    run = project.run("--model=rule", "--s1a-episodes=10")
    row = run.row("rule")
    assert (run.json["format"], run.json["ok"], run.json["gate"]) == (1, True, [])
    expected = {"scenario": "parity", "variant": "", "answered_by": "rule", "source": "local", "episodes": 10}
    expected |= {"errors": 0, "score": 1.0, "steps": 1.0, "cost_usd": 0.0, "samples": dict.fromkeys("0123456789", 1.0)}
    assert {key: row[key] for key in expected} == expected
    assert row["score_ci95"] == pytest.approx([0.6915, 1.0], abs=1e-4)
    assert row["seconds"] > 0 and row["decision_ms_p50"] >= 0 and isinstance(row["metrics"], dict)
    provenance = read_manifest(project.path / row["job_dir"])["provenance"]
    assert provenance["packages"]["pytest"] == pytest.__version__
    assert provenance["settings"]["max_steps"] == 50 and provenance["platform"]["system"] == platform.system()


def test_the_provenance_has_the_commit_and_results_do_not_make_it_dirty(project):
    def git(*args):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
        return subprocess.check_output(["git", *identity, *args], cwd=project.path, text=True).strip()

    def provenance():
        return read_manifest(project.path / project.run("--model=rule", FEW).rows[0]["job_dir"])["provenance"]["git"]

    project.write(".gitignore", "__pycache__\n")
    project.write("results/notes.txt", "The user's own folder.")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(*command)
    assert provenance() == provenance() == {"commit": git("rev-parse", "HEAD"), "dirty": False}
    project.write("test_parity.py", PARITY + "\n")
    assert provenance()["dirty"]


def test_each_row_is_a_benchmark_with_a_round_for_each_episode(project):
    run = project.run(FEW, "--benchmark-json=out.json", "--benchmark-save=main")
    written = json.loads((project.path / "out.json").read_text())
    assert [bench["name"] for bench in written["benchmarks"]] == ["parity[rule]", "parity[random]"]
    assert written["benchmarks"][0]["stats"]["data"] == [episode.seconds for episode in run.episodes[:3]]
    assert written["benchmarks"][1]["extra_info"]["score"] == run.row("random")["score"]
    assert "parity[rule] (0001_main)" in project.run(FEW, "--benchmark-compare", "--benchmark-columns=mean").text
    assert "parity[rule]" not in run.text + project.run(FEW, "--benchmark-compare").text
    listing = subprocess.check_output(
        [sys.executable, "-m", "pytest_benchmark", "compare"], cwd=project.path, text=True
    )
    assert "parity[random]" in listing


def test_a_saved_run_names_no_machine_and_takes_a_line_an_episode(project, recwarn):
    project.run(FEW, "--benchmark-save=main")
    text = next(project.path.glob(".benchmarks/*/*")).read_text()
    assert f'"{platform.node()}"' not in text and project.path.name not in text
    assert sum(line.lstrip().startswith('{"seed"') for line in text.splitlines()) == 6
    assert "machine_info" not in project.run(FEW, "--benchmark-compare").text
    assert not [warning for warning in recwarn if "machine_info" in str(warning.message)]


def test_without_an_s1a_test_pytest_benchmark_is_left_alone(project, ordinary):
    def stock(*args):
        return project.pytester.runpytest_inprocess(*PLUGINS, "test_ordinary.py", *args)

    assert "= s1a" not in stock("--benchmark-save=main").stdout.str()
    text = next(project.path.glob(".benchmarks/*/*")).read_text()
    assert '\n        "node"' in text and "s1a" not in json.loads(text)
    project.setenv("TICK", "2")
    assert "PerformanceRegression" in stock("--benchmark-compare", "--benchmark-compare-fail=min:5%").stderr.str()
    assert not (project.path / "results").exists()


def test_an_ordinary_benchmark_beside_ours_still_fails_its_gate(project, ordinary):
    gate = ("--model=rule", FEW, "--benchmark-compare", "--benchmark-compare-fail=min:0.5")
    project.run("--model=rule", FEW, "--benchmark-save=main")
    assert project.run(*gate).ret == 0
    project.setenv("TICK", "2")
    run = project.run(*gate)
    assert run.ret == 1 and "test_ordinary" in run.json["failures"][0] and "Traceback" not in run.text


def test_only_and_skip_take_our_tests_for_benchmarks(project):
    project.write("test_plain.py", "def test_plain(): pass")
    assert project.run("--model=rule", FEW, "--benchmark-only").outcomes == {"passed": 3, "skipped": 1}
    assert project.run("--model=rule", FEW, "--benchmark-skip").outcomes == {"passed": 1, "skipped": 3}


def test_the_table_needs_no_pytest_benchmark(project):
    result = project.pytester.runpytest_inprocess("-p", "s1a", "--model=rule", FEW)
    assert result.ret == 0 and "= s1a =" in result.stdout.str()


def test_a_file_that_cannot_be_written_fails_the_run_and_keeps_the_table(project):
    for flag in ("--s1a-json", "--benchmark-json"):
        run = project.run("--model=rule", FEW, f"{flag}=test_parity.py/out.json")
        assert run.ret == 1 and "Can't" in run.text and "95% interval" in run.text


def test_an_episode_that_a_fixture_plays_counts_once(project):
    fixture = "@pytest.fixture\ndef episode(play, slot_model, environment):\n    return play(slot_model, environment)\n"
    test = "@pytest.mark.s1a(PARITY)\ndef test_parity(episode, seed):\n    assert episode.finished\n"
    project.write("test_parity.py", PARITY.partition("@pytest.mark.s1a")[0] + fixture + test)
    run = project.run(FEW, "--model=rule")
    assert (run.ret, run.row("rule")["episodes"], len(run.episodes)) == (0, 3, 3), run.text
