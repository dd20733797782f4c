"""A sample's trials are one piece of evidence."""

import re
from dataclasses import replace

import pytest

from pytest_s1a.analysis.changes import changes
from pytest_s1a.analysis.gate import against_baseline, against_model
from pytest_s1a.analysis.margins import parse_margins
from pytest_s1a.analysis.pooling import Dated, pool
from pytest_s1a.report import notes, verdicts
from tests.analysis.made import CONDITIONS, with_outcome, with_trials
from tests.analysis.test_gate import check, timed


def test_a_sample_scores_the_mean_of_its_trials():
    found = with_trials([[1, 1, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0], [1, 0.5, 1, 1]])
    assert (found.samples, found.episodes, found.score_ci95) == ({"0": 1, "1": 0.25, "2": 0, "3": 0.875}, 16, None)
    assert (found.metrics["pass_all"], found.metrics["pass_any"]) == (0.25, 0.75)
    assert "4 trials of each sample; pass_all 0.250; pass_any 0.750" in notes.notes(found)


def test_passing_needs_trials_and_a_top_score():
    assert "pass_all" not in with_trials([[1], [0]]).metrics
    assert "pass_all" not in with_trials([[1, 1]], conditions=replace(CONDITIONS, score_range=None)).metrics


def test_no_number_of_trials_makes_three_samples_significant():
    found = check(with_trials([[1] * 20] * 3), with_trials([[0] * 20] * 3, source="live"))
    assert (found.verdict, found.n, found.needed, found.needed_trials) == ("inconclusive", 3, 5, None)


def test_the_gate_pairs_pass_all_by_sample():
    steady, flaky = with_trials([[1, 1]] * 10 + [[0, 0]] * 10), with_trials([[1, 0]] * 20, source="live")
    assert check(steady, flaky).value == 0.5
    found = check(steady, flaky, "pass_all:0.05")
    assert (found.verdict, found.n, found.baseline, found.value) == ("regressed", 20, 0.5, 0)


def test_a_run_with_fewer_trials_than_its_baseline_is_invalid():
    found = check(with_trials([[1, 0]] * 20), with_trials([[1]] * 20))
    assert found.verdict == "invalid" and "the baseline has 2 of a sample, and this row 1" in verdicts.reason(found)


def test_new_trials_are_new_draws_even_in_a_replay():
    before, after = with_trials([[1]] * 20), with_trials([[1, 1]] * 17 + [[1, 0]] * 3)
    assert (check(before, after).reason, check(after, after).reason) == ("tested", "repeatable")


def test_pass_all_of_two_trials_is_not_set_against_that_of_four():
    rows = [with_trials([[1, 1, 1, 0]] * 20, model="llm"), with_trials([[1, 1]] * 20)]
    assert against_model(rows, "llm", parse_margins(["pass_all:0"])).checks[0].reason == "other trials"


def test_each_trial_is_timed_against_its_own():
    slow_first = with_outcome(with_trials([[1, 1]]), 0, seconds=9.0)
    found = timed(slow_first, with_trials([[1, 1]], seconds=1.0), "max:0")
    assert (found.baseline, found.value) == (9.0, 1.0)


def test_an_answered_trial_does_not_excuse_a_failed_one():
    good = with_trials([[1, 0]] * 10)
    failed = {"samples": {"0": 0.0}, "unanswered": ("0",)}
    before, after = with_outcome(good, 1, **failed), with_outcome(good, 0, **failed)
    gates = [against_baseline([side], [before], parse_margins(["score:0"])) for side in (before, after)]
    assert [gate.checks[0].pair.sides.settled for gate in gates] == [{"0"}, set()]


def test_trials_are_advised_only_for_what_is_noise():
    def advice(before, after):
        return verdicts.reason(check(with_trials(before), with_trials(after, source="live")))

    noisy = advice([[1, 0]] * 40, [[0, 0]] * 14 + [[1, 1]] * 8 + [[1, 0]] * 18)
    assert re.search(r"about \d+ samples on both sides would settle it; so would about 4 trials of each", noisy)
    assert "trials" not in advice([[1, 1]] * 40, [[0, 0]] * 3 + [[1, 1]] * 37)
    assert "at best, so would" in advice([[1], [0]] * 20, [[0], [1]] * 5 + [[0], [0]] * 3 + [[1], [0]] * 12)


def test_a_change_is_shown_in_the_trial_that_fell():
    before = with_trials([[1, 1, 1]])
    (change,) = changes(before, with_outcome(before, 1, samples={"0": 0.0}))
    assert (change.after, change.episodes[1].trial) == (pytest.approx(2 / 3), 2)


def test_runs_pool_trial_by_trial():
    (pooled,) = pool([Dated("1", with_trials([[0, 0, 1]])), Dated("2", with_trials([[1]]))])
    assert ([outcome.score for outcome in pooled.outcomes], pooled.repeats) == ([1, 0, 1], 1)


def test_a_pooled_sample_never_gets_the_trials_of_the_one_that_had_its_seed():
    other = with_trials([[1]], identities={"0": "other#0"})
    (pooled,) = pool([Dated("1", with_trials([[0, 0]])), Dated("2", other)])
    assert pooled.samples == {"0": 1}
