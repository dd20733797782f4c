"""Files that version 0.1.0 wrote still replay and open.

release/ holds them as its own code wrote them, against loopback servers. `saved.json` and the cassettes are one run.
`failed.json` and the job folders are another, in which two requests were refused. The trials' `result.json`, which
holds a path and is never read back, is left out.
"""

import shutil
from pathlib import Path

import pytest

from pytest_s1a.cli.main import main
from pytest_s1a.storage.load import read_rows

RELEASE = Path(__file__).parent / "release"


def test_its_cassettes_replay_and_pass_a_strict_gate_on_its_baseline(project):
    project.use_benchmarks(cassettes=False)
    shutil.copytree(RELEASE, project.path, dirs_exist_ok=True)
    selection = ("played.py", "benchmarks/ticket_router", "-k", "jev or parity")
    episodes = ["[tool.s1a.scenarios.parity]", "episodes = 2", "[tool.s1a.scenarios.ticket_router]", "episodes = 2"]
    project.write("pyproject.toml", "\n".join(episodes))
    margins = [f"--s1a-compare-fail={metric}:0" for metric in ("score", "accuracy", "steps", "errors", "recall.*")]
    replay = ("--model=jev,llm", "--s1a-http=replay")
    run = project.run(*selection, *replay, "--benchmark-compare=saved.json", "--s1a-strict", *margins)
    assert run.ret == 0, run.text
    assert [(found["same_cassettes"], found["changed"]) for found in run.json["differences"]] == [(True, [])] * 4
    assert "recall.small" in [check["metric"] for check in run.json["gate"]]


@pytest.mark.parametrize("name", ["failed.json", "jobs"])
def test_its_results_open_and_their_failed_calls_are_known(name):
    found = {row.key.scenario: (row.samples, row.unanswered) for row in read_rows([RELEASE / name])}
    assert found == {"parity": ({"0": 0, "1": 0}, {"1"}), "sizes": ({"whale": 0, "ant": 1, "flea": 0}, {"flea"})}


def test_its_job_folders_make_a_report(tmp_path):
    assert main(["report", str(RELEASE / "jobs"), "-o", str(tmp_path / "report.html")]) == 0
    assert "A blue whale" in (tmp_path / "report.html").read_text(encoding="utf-8")
