"""A failed call is no answer of the model, and buys no pass for either side."""

import random
from dataclasses import replace

import pytest

from pytest_s1a.analysis.gate import against_baseline, against_model
from pytest_s1a.analysis.margins import parse_margins, parse_time_limits
from pytest_s1a.analysis.rows import rows_of
from pytest_s1a.plugin.baseline import unfit_to_save
from pytest_s1a.report import notes, verdicts
from tests.analysis.made import CONDITIONS, call, cases, episode

FAILED = {"status": "error", "error_kind": "model", "error": "HTTP 429"}


def played(scores, failed=(), when_failed=None, **more):
    def one(seed, score):
        if seed not in failed:
            return episode(seed, float(score), **{"source": "live"} | more)
        return episode(
            seed, **{"source": "live", "score": 0.0, **more, **FAILED, **(when_failed or {})}, unanswered=(str(seed),)
        )

    return rows_of(one(seed, score) for seed, score in enumerate(scores))[0]


def check(before, after, margin="score:0.05"):
    timed = margin.startswith("mean")
    margins = ([], parse_time_limits([margin])) if timed else (parse_margins([margin]), [])
    return against_baseline([after], [before], *margins).checks[0]


def test_a_reference_that_was_refused_half_the_time_is_no_measure():
    rows = [played([1] * 200, range(110, 200), model="big"), played([1] * 140 + [0] * 60)]
    gate = against_model(rows, "big", parse_margins(["score:0.05"]))
    assert "invalid: big left 90 samples unanswered, and the verdict depends on them" in verdicts.failures(gate)[0]


@pytest.mark.parametrize(("scores", "verdict"), [([1] * 300, "pass"), ([1] * 200 + [0] * 100, "regressed")])
def test_a_few_unanswered_samples_spoil_no_long_run(scores, verdict):
    found = check(played([1] * 300, {0, 1}), played(scores, {2}))
    assert found.verdict == verdict and "which changes no verdict" in verdicts.reason(found)


def test_failed_calls_are_no_regression_of_the_model_either():
    assert check(played([1] * 100), played([1] * 100, range(30))).verdict == "invalid"


def test_a_failure_that_scores_above_a_loss_buys_no_pass():
    hands = {"conditions": replace(CONDITIONS, score_range=(-1, 1))}
    before = played([-1] * 80 + [0] * 120, **hands)
    assert check(before, played([-1] * 80 + [0] * 120, range(40), **hands), "score:0.1").verdict == "pass"
    assert check(before, played([-1] * 160 + [0] * 40, range(80, 160), **hands), "score:0.1").verdict == "invalid"


def test_the_references_errors_make_no_room_for_errors():
    before = played([1] * 100, range(10))
    assert [check(before, played([1] * 100, failed), "errors:0").verdict for failed in ((), (50,))] == [
        "pass",
        "invalid",
    ]


def test_one_recorded_failure_replayed_on_both_sides_is_no_change():
    replayed = played([1] * 30, {3}, source="replay")
    assert {check(replayed, replayed, f"{m}:0").verdict for m in ("score", "cost", "errors", "mean")} == {"pass"}
    mostly = played([1] * 30, range(20), source="replay")
    assert check(mostly, mostly).verdict == "invalid"


def test_cases_that_failed_make_a_series_no_cheaper_and_no_better_calibrated():
    data, failed = {str(n): ("a", "a") for n in range(100)}, tuple(map(str, range(20)))
    (before,) = rows_of(cases(data, metrics={"brier": 0.1}))
    (after,) = rows_of(cases(data, metrics={"brier": 0.1}, unanswered=failed, **FAILED))
    assert [check(before, after, m).verdict for m in ("cost:10%", "cost:30%", "brier:0")] == [
        "invalid",
        "pass",
        "invalid",
    ]


def test_many_unanswered_samples_are_told_and_not_saved():
    few, many = played([1] * 100, range(5)), played([1] * 100, range(6))
    assert [unfit_to_save([one], interrupted=False) for one in (few, many)] == [
        None,
        "game jev left 6 of 100 samples unanswered",
    ]
    assert notes.notes(few)[1].startswith("5 of 100 samples unanswered")


def faulty(rng, metric, worse, source):
    """200 episodes, 20% worse in `metric` if so asked, of which a provider ruins some, anywhere or the first."""
    size = 1.2 if worse else 1
    scores = [not (worse and metric == "score" and seed < 40) and seed < 180 for seed in range(200)]
    rate, among = rng.choice([0, 0.01, 0.05, 0.2, 0.45, 0.9]), rng.choice([200, 40])
    failed = {seed for seed in range(among) if rng.random() < rate}
    # A fault may end an episode at once, or only after many paid retries.
    extent = rng.choice([0, 8])
    ruin = {"seconds": extent, "steps": 10 * extent, "calls": (call(cost=extent),), "score": float(rng.random() < 0.2)}
    sound = {"seconds": size, "steps": int(10 * size), "calls": (call(cost=size),), "source": source}
    return played(scores, failed, ruin, **sound)


@pytest.mark.parametrize("margin", ["score:0.1", "cost:10%", "steps:10%", "mean:10%"])
def test_no_model_that_is_worse_by_twice_the_margin_passes_under_faults(margin):
    rng, metric = random.Random(margin), margin.partition(":")[0]
    found = {True: set(), False: set()}
    for worse in [True] * 60 + [False] * 20:
        source = rng.choice(["live", "local"])
        found[worse].add(check(faulty(rng, metric, False, source), faulty(rng, metric, worse, source), margin).verdict)
    assert "pass" not in found[True] and {"regressed", "invalid"} <= found[True]
    assert "regressed" not in found[False] and "pass" in found[False]
