"""The decisions benchmark against loopback servers whose result is known beforehand."""

import hashlib
import json
import os
import signal
import threading
from collections import Counter

import numpy as np
import pytest

from benchmarks.decisions import FROZEN, SUITES, unedited
from pytest_s1a import read_cases
from tests.servers import Raw, jev_reply, keys_of, picking

DECISIONS = ("benchmarks/decisions", "--model=jev")
ANSWERS = {json.dumps(case.state): case.expected for case in read_cases(SUITES / "default.json")}


def right(state, question):
    return ANSWERS.get(json.dumps(state)) or keys_of(question)[0]


def wrong(state, question):
    return min(set(keys_of(question)) - {right(state, question)})


@pytest.fixture
def project(project, jev_server):
    project.use_benchmarks(cassettes=False)
    project.use_jev(jev_server)
    return project


@pytest.fixture
def live_and_replayed(project, jev_server):
    """Records a run, and returns its replay once that has given the same result without a call."""

    def run(*args):
        live = project.run(*DECISIONS, *args)
        calls = len(jev_server.requests)
        project.go_offline()
        replayed = project.run(*DECISIONS, *args)
        [first], [second] = live.episodes, replayed.episodes
        assert (first.source, second.source, len(jev_server.requests)) == ("live", "replay", calls)
        assert (first.status, first.partial, first.samples) == (second.status, second.partial, second.samples)
        assert first.trajectory == second.trajectory
        # A cassette rounds each latency to a microsecond.
        rates = [episode.metrics.pop("decisions_per_second") for episode in (first, second)]
        assert rates[0] == pytest.approx(rates[1], rel=0.05)
        assert first.metrics == pytest.approx(second.metrics, abs=0.002)
        return replayed

    return run


@pytest.mark.parametrize("name", FROZEN)
def test_a_suite_is_frozen_and_balanced(name):
    path = SUITES / f"{name}.json"
    cases = read_cases(path)
    assert hashlib.sha256(path.read_bytes()).hexdigest() == FROZEN[name]
    assert Counter(case.question.type for case in cases) == {"choice": 24, "noul": 24, "score": 24}
    assert list(Counter(case.family for case in cases).values()) == [8] * 9
    places = Counter((case.question.type, list(case.question.options).index(case.expected)) for case in cases)
    assert sorted(places.values()) == [6, 6, 6, 6, 8, 8, 8, 12, 12]


def test_the_holdout_shares_no_family_with_the_default():
    default, holdout = ({case.family for case in read_cases(SUITES / f"{name}.json")} for name in FROZEN)
    assert not default & holdout


def test_an_edited_suite_is_refused_before_any_call(project, jev_server):
    suite = project.path / "fixtures/decisions/holdout.json"
    suite.write_bytes(suite.read_bytes().replace(b'"noul": false', b'"noul": true', 1))
    copy = project.write("copy.json", suite.read_text(encoding="utf-8"))
    for args in (["--s1a-set=suite=holdout"], ["--s1a-set=suite=holdout", "--s1a-dry-run"], [f"--s1a-data={copy}"]):
        run = project.run(*DECISIONS, *args)
        assert run.ret != 0
        assert "the frozen suite holdout was edited: its SHA-256 is" in run.text
    assert not jev_server.requests


def test_a_checkout_with_crlf_is_not_an_edit(tmp_path):
    copy = tmp_path / "default.json"
    copy.write_bytes((SUITES / "default.json").read_bytes().replace(b"\n", b"\r\n"))
    assert read_cases(unedited(copy)) == read_cases(SUITES / "default.json")


def test_a_server_that_knows_the_answers(live_and_replayed, jev_server):
    jev_server.respond = picking(right)
    run = live_and_replayed()

    [episode] = run.episodes
    assert (run.ret, episode.score, len(episode.samples), len(jev_server.requests)) == (0, 1, 72, 362)
    known = {"correct": 72, "calls": 362, "invariant": 24, "invariant_correct": 24, "stable": 72, "skipped": 0}
    known |= {"constant_baseline": 27 / 72, "measured_input_tokens": 21_600, "all_input_tokens": 36_200}
    known |= {"ece": 0.1, "brier": 0.01 + (0.01 / 2 + 0.01 + 0.01 / 3) / 3, "score_mae": (0.2 + 0.2 / 3) / 2}
    known |= {"threshold": 0.9, "threshold_precision": 1, "threshold_coverage": 1}
    assert {name: episode.metrics[name] for name in known} == pytest.approx(known)
    measured = [1000 * call.seconds for call in episode.calls[2:218]]
    percentiles = np.percentile(measured, [50, 95], method="inverted_cdf")
    assert [episode.metrics["p50_ms"], episode.metrics["p95_ms"]] == pytest.approx(percentiles)
    assert len(episode.rounds) == 216
    assert "which covers 100% at 100.0% (72/72)" in run.text
    assert "24/24 cases, 24 of them right" in run.text

    assert not any(json.dumps(request["state"]) in ANSWERS for request in jev_server.requests[:2])
    assert len(set(jev_server.bodies[218:])) == 144
    suite = json.loads((SUITES / "default.json").read_bytes())
    sent = b"".join(jev_server.bodies).decode()
    assert not [case for case in suite["cases"] if case["family"] in sent or f'"{case["rationale"]}"' in sent]


def test_a_server_that_takes_the_first_option(live_and_replayed):
    [episode] = live_and_replayed().episodes
    assert (episode.metrics["invariant"], episode.metrics["correct"]) == (0, 8 + 12 + 6)
    assert [episode.metrics[f"accuracy.position.{place}"] for place in (1, 2, 3)] == [1, 0, 0]
    assert Counter(step.note for step in episode.trajectory) == {"changes with the order of the options": 24, None: 48}


def test_ties_are_wrong_and_invariance_stands_beside_correctness(live_and_replayed, jev_server):
    def respond(request):
        [(name, question)] = request["questions"].items()
        if question["type"] == "choice":
            return picking(wrong)(request)
        tied = (right(request["state"], question), wrong(request["state"], question))
        levels = {key: 0.5 * (key in tied) for key in keys_of(question)}
        return jev_reply({name: {"noul": 0.5} if question["type"] == "noul" else {"probabilities": levels}})

    jev_server.respond = respond
    run = live_and_replayed()
    [episode] = run.episodes
    assert (episode.status, episode.score, episode.metrics["failures"]) == ("done", 0, 0)
    assert "24/24 cases, 0 of them right" in run.text


def test_a_server_that_varies_between_passes_keeps_its_variation(live_and_replayed, jev_server):
    def pick(state, question):
        second_pass = 2 + 72 < len(jev_server.requests) <= 2 + 144
        return (wrong if second_pass and question["type"] == "noul" else right)(state, question)

    jev_server.respond = picking(pick)
    [episode] = live_and_replayed().episodes
    assert [episode.metrics[f"correct.pass.{number}"] for number in (1, 2, 3)] == [72, 48, 72]
    assert (episode.score, episode.metrics["stable"]) == (1, 48)


@pytest.mark.parametrize(("answered", "correct"), [(12, 10), (80, 72)])
def test_three_errors_in_a_row_leave_a_partial_result(project, live_and_replayed, jev_server, answered, correct):
    jev_server.respond = lambda request: Raw(500) if jev_server.requests[answered:] else picking(right)(request)
    lenient = ("--model=first", "--s1a-against=first", "--s1a-compare-fail=score:1", "--s1a-compare-fail=errors:9")
    run = live_and_replayed()

    [episode] = run.episodes
    assert (run.ret, episode.status, episode.partial, len(jev_server.requests)) == (1, "error", True, answered + 3)
    assert (episode.score, episode.metrics["accuracy"]) == pytest.approx((correct / 72, correct / 72))
    assert (episode.metrics["observed"], episode.metrics["skipped"]) == (answered + 3, 359 - answered)
    assert episode.metrics["invariant"] == 0
    assert f"PARTIAL: stopped after {answered + 3} requests" in run.text

    gated = project.run(*DECISIONS, *lenient)
    assert gated.ret == 1
    assert {entry["verdict"] for entry in gated.json["gate"] if entry["metric"] == "score"} == {"invalid"}


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_a_killed_recording_does_not_pay_again_for_what_was_answered(project, jev_server):
    reached, killed = threading.Event(), threading.Event()

    def respond(request):
        if len(jev_server.requests) == 101:
            reached.set()
            killed.wait(60)
        return picking(right)(request)

    jev_server.respond = respond
    with project.start(*DECISIONS) as process:
        in_time = reached.wait(120)
        process.send_signal(signal.SIGKILL)
    killed.set()
    assert in_time

    [episode] = project.run(*DECISIONS).episodes
    assert len(jev_server.requests) == 362 + 1  # the call that was under way is the only one made twice
    assert Counter(call.source for call in episode.calls) == {"replay": 100, "live": 262}
    assert (episode.status, episode.score) == ("done", 1)
