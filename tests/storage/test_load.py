"""Storing results and reading them back: job folders, saved runs, and the pooling of both."""

import json
import uuid
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.analysis.changes import changes
from pytest_s1a.analysis.gate import against_baseline
from pytest_s1a.analysis.margins import parse_margins
from pytest_s1a.analysis.rows import rows_of
from pytest_s1a.core.episode import EpisodeKey, RowKey, Step
from pytest_s1a.core.errors import DataError
from pytest_s1a.report import notes, report, table
from pytest_s1a.storage import load, saved
from pytest_s1a.storage.jobs import Job
from tests.analysis.made import CONDITIONS, call, episode, row, tickets, with_outcome
from tests.project import read_episodes


def store(folder, episodes, *, plan=None, end=True, **options):
    job = Job(folder, episodes[0], {"git": None}, **options)
    plan = plan or {episodes[0].row: [one.seed for one in episodes]}
    job.begin({key: list(map(EpisodeKey, seeds)) for key, seeds in plan.items()})
    for one in episodes:
        job.add(one, uuid.uuid4())
    if end:
        (whole,) = rows_of(episodes)
        job.end(whole, [whole], report.summary_json(whole))
    return job.path


def saved_run(*rows):
    return json.loads(
        json.dumps({"benchmarks": [{"extra_info": saved.extra_info(one, report.summary_json(one))} for one in rows]})
    )


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def test_a_job_holds_each_whole_episode(tmp_path):
    whole = episode(3, frames=("data:image/png;base64,AA==",), log="half a pair \ud83d", notes=("é",), keys=("a", None))
    job = store(tmp_path / "results", [whole])
    assert read_episodes(tmp_path) == read_episodes(job) == [replace(whole, log="half a pair ?")]
    assert read(job / "result.json")["finished_at"]
    assert load.read_manifest(job)["provenance"]["settings"]["rules"] == "Pick one."


def test_harbor_is_told_of_the_stand_in_the_error_and_the_unknown_cost(tmp_path):
    failed = episode(source="stand-in", cost=None, status="error", error="HTTP 500", error_kind="model")
    job = store(tmp_path, [failed])
    trial = read(next(job.glob("*/result.json")))
    assert trial["agent_info"]["model_info"]["name"] == "some-model (stand-in for jev)"
    assert trial["exception_info"]["exception_message"] == "HTTP 500"
    assert trial["agent_result"]["cost_usd"] is read(job / "result.json")["stats"]["cost_usd"] is None
    assert all("stand-in" in file.read_text() for file in job.rglob("*.json") if file.name != "result.json")


def test_names_stay_inside_the_results_folder(tmp_path):
    assert store(tmp_path, [episode(model="../../x", variant="/etc/" + "y" * 300)]).parent == tmp_path


def test_a_job_that_never_ended_is_unfinished_and_knows_the_rows_that_never_began(tmp_path):
    plan = {episode().row: range(5), RowKey("game", "", "rule"): range(5)}
    job = store(tmp_path, [episode(0), episode(1)], plan=plan, end=False)
    assert read(job / "result.json")["finished_at"] is None
    assert [(one.episodes, one.planned, one.finished) for one in load.read_rows([tmp_path])] == [
        (2, 5, False),
        (0, 5, False),
    ]


def test_shards_merge_and_a_repeated_seed_counts_once_from_its_newest_run(tmp_path):
    store(tmp_path / "b", [episode(seed, 0.0) for seed in range(6)])
    store(tmp_path / "a/artifact", [episode(seed, 1.0, source="live") for seed in range(5, 10)])
    (merged,) = load.read_rows([tmp_path / "a", tmp_path / "b"])
    assert (merged.episodes, merged.score, merged.source, merged.finished) == (10, 0.5, "mixed", True)
    assert "1 repeated episode left out" in notes.notes(merged)[0]


def test_a_second_run_completes_an_unfinished_one(tmp_path):
    store(tmp_path, [episode(0)], plan={episode().row: range(3)}, end=False)
    store(tmp_path, [episode(1)])
    assert load.read_rows([tmp_path])[0].missing.keys() == {(2, 1)}
    store(tmp_path, [episode(2)])
    assert load.read_rows([tmp_path])[0].finished


def test_an_older_run_does_not_get_a_newer_one_that_was_cut_short_through_the_gate(tmp_path):
    for model in ("jev", "rule"):
        store(tmp_path, [episode(seed, model=model) for seed in range(3)])
    baseline = load.read_rows([tmp_path])
    store(tmp_path, [episode(0)], plan={one.key: range(3) for one in baseline}, end=False)
    gate = against_baseline(load.read_rows([tmp_path]), baseline, parse_margins(["score:0"]))
    assert [(check.verdict, check.row.stale) for check in gate.checks] == [("invalid", 2), ("invalid", 3)]


def test_a_job_named_twice_is_read_once(tmp_path):
    job = store(tmp_path, [episode()])
    assert load.read_rows([job, tmp_path])[0].repeats == 0


@pytest.mark.parametrize(
    ("what", "change"),
    [
        ("rules", {"conditions": replace(CONDITIONS, settings={**CONDITIONS.settings, "rules": "Other."})}),
        ("input data", {"conditions": replace(CONDITIONS, data_sha256="abc")}),
        ("model's window", {"conditions": replace(CONDITIONS, model={"kind": "jev", "window": 5})}),
        ("answering model", {"answered_by": "another"}),
        ("answering model", {"source": "stand-in"}),
        ("answering model", {"custom_endpoint": True}),
    ],
)
def test_runs_that_differ_are_not_pooled(tmp_path, what, change):
    store(tmp_path, [episode(0)])
    store(tmp_path, [episode(1, **change)])
    rows = load.read_rows([tmp_path])
    assert [one.episodes for one in rows] == [1, 1]
    assert notes.notes(rows[1]) == [f"2 of 2 by age, not pooled: they differ in {what}"]


def test_an_empty_setting_that_an_earlier_run_lacks_keeps_no_runs_apart(tmp_path):
    store(tmp_path, [episode(0)])
    store(tmp_path, [episode(1, conditions=replace(CONDITIONS, settings={**CONDITIONS.settings, "encoding": ""}))])
    assert [one.episodes for one in load.read_rows([tmp_path])] == [2]


def test_a_saved_row_gives_the_same_figures_and_moves():
    steps = (Step(1, {"a b": None}, "a b", 0.0, probabilities={"a b": 1.0}, expected="a b"), Step(2, {}, None, 0.0))
    odd = episode(1, 0.0, trajectory=steps, calls=(call(cost=None, cut={"state": 3}),), status="budget", rounds=(0.5,))
    (original,) = rows_of([episode(0, metrics={"regret": 0.25}, notes=("mind",)), odd])
    (restored,) = saved.read_rows(saved_run(original), "it")
    assert report.summary_json(restored) == report.summary_json(original)
    assert not changes(restored, original)


def test_a_saved_row_keeps_its_identities_labels_and_unanswered_samples():
    (original,) = rows_of(replace(one, unanswered=("1",) * (one.seed == 1)) for one in tickets({"a": "xx", "b": "xy"}))
    original = with_outcome(
        replace(original, deselected=frozenset({EpisodeKey(7), EpisodeKey(7, 2)})),
        0,
        status="error",
        error_kind="model",
    )
    (restored,) = saved.read_rows(saved_run(original), "it")
    for name in ("identities", "recalls", "unanswered", "deselected"):
        assert getattr(restored, name) == getattr(original, name) and getattr(restored, name)


def test_shards_that_were_cut_by_selection_make_a_whole(tmp_path):
    for seed in (0, 1):
        shard = replace(row([1], first_seed=seed), deselected=frozenset(map(EpisodeKey, {0, 1, 2} - {seed})))
        (tmp_path / f"{seed}.json").write_text(json.dumps(saved_run(shard)))
    assert load.read_rows(tmp_path.glob("*.json"))[0].deselected == {(2, 1)}


@pytest.mark.parametrize(("later", "sizes"), [("dcbe", [4]), ("wxyz", [4, 4])])
def test_a_run_on_the_changed_data_takes_the_place_of_the_earlier_one(tmp_path, later, sizes):
    store(tmp_path, tickets(dict.fromkeys("abcd", "xy")))
    store(tmp_path, tickets(dict.fromkeys(later, "xx")))
    rows = load.read_rows([tmp_path])
    assert ([one.episodes for one in rows], rows[-1].score) == (sizes, 1)


def test_a_sample_that_moved_to_another_seed_counts_once(tmp_path):
    store(tmp_path, tickets({"a": "xy", "b": "xy"}, conditions=CONDITIONS))
    store(tmp_path, tickets({"b": "xx"}, conditions=CONDITIONS))
    assert load.read_rows([tmp_path])[0].samples == {"0": 1.0}


def test_a_saved_run_pools_with_its_own_job_folder(tmp_path):
    long_rules = replace(CONDITIONS, settings={"rules": "word " * 100, "chromium": "/home/someone/bin/chromium"})
    episodes = [episode(seed, conditions=long_rules, error="no file /home/someone/x.json") for seed in range(3)]
    (tmp_path / "saved.json").write_text(text := json.dumps(saved_run(*rows_of(episodes))))
    assert "someone" not in text and "word word" not in text
    (merged,) = load.read_rows([store(tmp_path, episodes), tmp_path / "saved.json"])
    assert (merged.episodes, merged.decision_ms_p50) == (3, 100)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_saved_run_that_passed_through_a_windows_shell(tmp_path, encoding):
    (tmp_path / "run.json").write_text(json.dumps(saved_run(row([1])), indent=1), encoding=encoding, newline="\r\n")
    assert load.read_rows([tmp_path / "run.json"])[0].score == 1


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"benchmarks": []}', '{"benchmarks": 1}', "<<<<<<< HEAD", "[" * 10**5]
)
def test_a_file_without_results_is_named(tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(DataError, match=r"run\.json"):
        load.read_rows([tmp_path / "run.json"])


def test_a_damaged_episode_is_named_and_never_left_out(tmp_path):
    file = next(store(tmp_path, [episode(0), episode(1)]).glob("seed-1*/agent/episode.json"))
    file.write_text(file.read_text()[:50])
    with pytest.raises(DataError, match="seed-1"):
        load.read_rows([tmp_path])


def test_a_later_format_asks_for_an_upgrade():
    run = saved_run(row([1]))
    run["benchmarks"][0]["extra_info"]["s1a"]["format"] = 2
    with pytest.raises(DataError, match="Upgrade"):
        saved.read_rows(run, "it")


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@given(st.data(), st.sampled_from([None, "text", [], {}, [[]], float("nan"), -1, {"a": "b"}]))
def test_a_saved_run_with_one_wrong_value_is_refused_or_usable(data, wrong):
    good = row([1, 0], metrics={"recall": 1.0})
    run = saved_run(good)
    found = list(places(run["benchmarks"][0]["extra_info"]["s1a"]))
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = wrong
    try:
        rows = saved.read_rows(run, "base.json")
    except DataError as error:
        assert "base.json" in str(error)
    else:
        assert table.terminal(rows, 80) or not rows[0].played
        assert against_baseline([good], rows, parse_margins(["score:0", "cost:0", "recall:0"])).checks
