"""Stored results with one value damaged give a message that names the file, and odd but sound ones give figures."""

import json
from dataclasses import replace

import pytest

from pytest_s1a.analysis.gate import against_baseline
from pytest_s1a.analysis.margins import parse_margins
from pytest_s1a.cli.main import main
from pytest_s1a.core.errors import DataError
from pytest_s1a.report import notes, report, verdicts
from pytest_s1a.storage import jobs, load, saved
from tests.analysis.made import CONDITIONS, episode, row
from tests.storage.test_load import saved_run, store


def damage(file, way, value):
    """`way` leads to the value, as in "calls.0.seconds"."""
    data = owner = json.loads(file.read_text())
    *steps, last = (int(step) if step.isdigit() else step for step in way.split("."))
    for step in steps:
        owner = owner[step]
    owner[last] = value
    file.write_text(json.dumps(data))


@pytest.mark.parametrize(
    ("way", "value"),
    [
        *(("trajectory.0.key", value) for value in ([1], -1)),
        ("trajectory.0.expected", []),
        ("trajectory.0.sample", 7),
        *(("trajectory.0.probabilities", {"a": value}) for value in (-0.5, 1.5, float("inf"), float("nan"), "x")),
        *(("seconds", value) for value in (1e155, -1, True)),
        ("samples", {"0": 1e308}),
        ("calls.0.input_tokens", 10**400),
        ("calls.0.cost_usd", -0.5),
        ("source", "\x1b[2J"),
        ("conditions.data_sha256", [1]),
        ("conditions.score_range", [0]),
        ("format", None),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_damaged_episode(tmp_path, way, value):
    job = store(tmp_path, [episode()])
    damage(next(job.glob(f"*/{jobs.EPISODE}")), way, value)
    with pytest.raises(DataError, match=f"{jobs.EPISODE} is damaged"):
        load.read_rows([job])


@pytest.mark.parametrize(("way", "value"), [("seeds", [float("inf")]), ("provenance.git", "main"), ("skipped", [])])
def test_a_damaged_manifest(tmp_path, way, value):
    damage(store(tmp_path, [episode()]) / jobs.MANIFEST, way, value)
    with pytest.raises(DataError, match=f"{jobs.MANIFEST} is damaged .{way.partition('.')[0]}"):
        load.read_rows([tmp_path])


@pytest.mark.parametrize(
    ("way", "value"),
    [
        *(("decision_ms_p50", value) for value in (10**400, float("inf"))),
        ("metrics", {"a": float("nan")}),
        ("s1a.conditions.data_size", [1]),
        ("s1a.conditions.data_sha256", 1),
        ("s1a.conditions.score_range", [-1e308, 1e308]),
        ("s1a.episodes.0.seconds", True),
        ("s1a.every_episode.input_tokens", 1e308),
        ("s1a.every_episode.source", "\ud800"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_damaged_saved_run(tmp_path, way, value):
    (file := tmp_path / "main.json").write_text(json.dumps(saved_run(row([1, 0]))))
    damage(file, f"benchmarks.0.extra_info.{way}", value)
    with pytest.raises(DataError, match=r"main\.json is damaged"):
        load.read_rows([file])


def test_a_baseline_that_lost_a_line_in_a_merge():
    run = saved_run(row([1, 0, 1]))
    del run["benchmarks"][0]["extra_info"]["s1a"]["episodes"][1]
    with pytest.raises(DataError, match="game has 2 episodes, not the 3 that were saved"):
        saved.read_rows(run, "main")


def test_damaged_verdicts(tmp_path, capsys):
    run = {"format": 1, "rows": [{"job_dir": str(store(tmp_path, [episode()]))}], "gate": 0.5}
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert main(["report", str(tmp_path / "run.json"), "-o", str(tmp_path / "report.html")]) == 1
    assert "run.json is damaged" in capsys.readouterr().err


def test_a_file_that_exhausts_the_memory(tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    job = store(tmp_path, [episode()])
    monkeypatch.setattr("pytest_s1a.storage.stored.json.loads", exhausted)
    with pytest.raises(DataError, match="isn't enough memory to read"):
        load.read_rows([job])


def test_a_row_that_was_never_played_takes_no_room_for_its_seeds():
    unplayed = saved.unplayed_row(
        {"scenario": "game", "variant": "", "model": "jev", "planned": 10**9, "missing": "off"}
    )
    assert notes.notes(unplayed) == ["unfinished, 1000000000 of 1000000000 episodes missing: off"]


@pytest.mark.parametrize("size", [1e-300, 1, 1e50])
@pytest.mark.parametrize("worse", [0.9, 1.1])
def test_the_size_of_the_scores_changes_no_verdict(size, worse):
    def check(size):
        free = {"source": "live", "conditions": replace(CONDITIONS, score_range=None)}
        old = row([size * (n % 5 + 1) / 10 for n in range(12)], **free)
        new = row([size * worse * (n % 4 + 1.5) / 10 for n in range(12)], **free)
        gate = against_baseline([new], [old], parse_margins(["score:1%"]))
        [found] = gate.checks
        json.dumps([verdicts.as_json(gate), report.run_json([old, new], ok=True)], allow_nan=False)
        return found.verdict, found.needed

    assert check(size) == check(2) and check(2)[0] == "inconclusive"


def test_a_scenarios_own_setting_may_share_a_name_with_the_analysis():
    labelled = replace(episode().trajectory[0], expected="a", probabilities={"a": 0.9, "b": 0.1})
    made = row([1], trajectory=(labelled,), conditions=replace(CONDITIONS, settings={"precision": "float16"}))
    assert made.figures["threshold"]["wanted"] == 0.9
