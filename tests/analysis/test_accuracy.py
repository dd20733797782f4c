import itertools
import json
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from pytest_s1a.analysis.accuracy import constant_correct, step_figures
from pytest_s1a.analysis.calibration import Forecast, calibration, threshold
from pytest_s1a.core.episode import Step
from pytest_s1a.report.accuracy import lines


def step(key, expected, options="ab", **more):
    return Step(None, dict.fromkeys(options), key, 0.0, expected=expected, **more)


def figures(steps, precision=0.9):
    """Of one episode a step."""
    return step_figures(((one.sample or str(seed), one) for seed, one in enumerate(steps)), precision)


def forecast(top, right, sample=""):
    return Forecast({"a": top, "b": 1 - top}, "a" if right else "b", right, str(sample))


def test_no_expected_key_gives_no_figures():
    assert figures([]) == figures([step("a", None)]) == {}
    assert lines({}) == []


def test_figures_agree_with_scikit_learn_and_numpy():
    generator, labels = np.random.default_rng(7), list("abcd")
    table = generator.dirichlet([0.5] * 4, 500)
    truth = np.array([generator.choice(labels, p=(row + 0.1) / 1.4) for row in table])
    picks, tops = np.array(labels)[table.argmax(1)], table.max(1)
    steps = [
        step(str(pick), str(label), labels, probabilities=dict(zip(labels, row.tolist(), strict=True)))
        for pick, label, row in zip(picks, truth, table, strict=True)
    ]

    found = json.loads(json.dumps(figures(steps)))

    assert found["accuracy"] == pytest.approx(sklearn.accuracy_score(truth, picks))
    assert found["constant_baseline"] == max((truth == label).mean() for label in labels)
    assert list(found["recall"].values()) == pytest.approx(sklearn.recall_score(truth, picks, average=None))
    matrix = [[found["confusion"][row].get(column, 0) for column in labels] for row in labels]
    assert matrix == sklearn.confusion_matrix(truth, picks).tolist()
    brier = sum(sklearn.brier_score_loss(truth == label, table[:, column]) for column, label in enumerate(labels))
    assert found["calibration"]["brier"] == pytest.approx(brier)
    gaps, _ = np.histogram(tops, bins=10, range=(0, 1), weights=(picks == truth) - tops)
    assert found["calibration"]["ece"] == pytest.approx(np.abs(gaps).sum() / 500)
    counts, _ = np.histogram(tops, bins=10, range=(0, 1))
    assert [one["decisions"] for one in found["calibration"]["bins"]] == counts[counts > 0].tolist()


def test_a_probability_on_an_edge_opens_its_bin_and_one_closes_the_last():
    bins = calibration([forecast(top, True) for top in (0.5, 0.6, 0.7, 0.8, 0.9, 1.0)])["bins"]
    assert [(one["low"], one["decisions"]) for one in bins] == [(0.5, 1), (0.6, 1), (0.7, 1), (0.8, 1), (0.9, 2)]


@given(st.lists(st.floats(0.5, 1), min_size=1, max_size=5))
def test_noise_floor_is_the_mean_ece_of_a_calibrated_model(tops):
    mean = 0.0
    for rights in itertools.product([True, False], repeat=len(tops)):
        chance = math.prod(top if right else 1 - top for top, right in zip(tops, rights, strict=True))
        mean += chance * calibration(list(map(forecast, tops, rights)))["ece"]
    assert calibration([forecast(top, True) for top in tops])["ece_noise_floor"] == pytest.approx(mean, abs=1e-9)


def test_noise_floor_of_a_large_bin_matches_a_simulation():
    simulated = np.abs(np.random.default_rng(1).binomial(2000, 0.75, 100_000) / 2000 - 0.75).mean()
    assert calibration([forecast(0.75, True)] * 2000)["ece_noise_floor"] == pytest.approx(simulated, rel=0.01)


def test_a_step_without_a_key_is_wrong_and_the_chat_arm_has_no_calibration():
    found = figures([step("a", "a", by="chat"), step(None, "a", by="chat")])
    assert (found["accuracy"], found["unanswered"], found["recall"]) == (0.5, 1, {"a": 0.5})
    assert found["calibration"] is found["threshold"] is found["escalated"] is None
    assert lines(found)[0] == "accuracy 50.0% (1/2), against 100.0% for a constant answer; 1 without an answer"


def test_calibration_gives_no_credit_for_the_chat_models_answer():
    found = figures([step("a", "a", by="chat", probabilities={"a": 0.4, "b": 0.6})])
    assert found["escalated"] == {"decisions": 1, "correct": 1, "accuracy": 1.0}
    assert found["calibration"]["bins"][0]["accuracy"] == 0


def test_calibration_gives_no_credit_for_a_rail_that_passed_an_uncertain_text():
    found = figures([step("false", "false", probabilities={"true": 0.6, "false": 0.4})])
    assert (found["accuracy"], found["calibration"]["bins"][0]["accuracy"]) == (1, 0)


def test_the_constant_is_per_menu_but_a_menu_met_once_is_not_always_right():
    assert constant_correct([step(None, key) for key in "aaab"] + [step(None, key, "xy") for key in "xyyy"]) == 6
    quiz = [step(None, f"{n}-{n % 4}", [f"{n}-{place}" for place in range(4)]) for n in range(40)]
    assert constant_correct(quiz) == 10


def test_asking_the_same_cases_again_adds_no_evidence():
    quiz = [
        step(
            f"a{n}",
            f"a{n}",
            [f"a{n}", f"b{n}"][:: (-1) ** n],
            probabilities={f"a{n}": 0.8, f"b{n}": 0.2},
            sample=f"c{n}",
        )
        for n in range(8)
    ]
    once, ten_times = figures(quiz), figures(quiz * 10)
    assert ten_times["constant_baseline"] == once["constant_baseline"] == 0.5
    assert ten_times["calibration"]["ece_noise_floor"] == once["calibration"]["ece_noise_floor"]
    assert lines(ten_times)[-1] == "threshold for 90% precision: none holds, which would take about 30 samples"


def test_threshold_is_the_lowest_that_reaches_the_precision():
    kinds = [(0.95, True), (0.8, True), (0.6, False)]
    found = threshold([forecast(top, right, n) for n in range(40) for top, right in kinds], 0.9)
    assert (found["probability"], found["precision"], found["coverage"]) == (0.8, 1, pytest.approx(2 / 3))
    assert (found["chosen_on"], found["reported_on"]) == (120, 120)


def test_threshold_does_not_part_equal_probabilities():
    assert threshold([forecast(0.9, n % 2 == 0, n // 2) for n in range(200)], 0.9)["probability"] is None


def test_threshold_takes_the_wanted_precision_and_ignores_the_order_of_play():
    draw = random.Random(3)
    tops = [round(draw.uniform(0.5, 1), 2) for _ in range(300)]
    steps = [
        step("a", "a" if draw.random() < top else "b", probabilities={"a": top, "b": 1 - top}, sample=f"c{number}")
        for number, top in enumerate(tops)
    ]
    loose, strict = (figures(steps, precision=wanted)["threshold"] for wanted in (0.8, 0.9))
    assert loose["probability"] < strict["probability"]
    assert figures(steps[::-1])["threshold"] == strict


def test_lines_stay_few_short_and_harmless_with_many_labels():
    labels = [f"\x1b[31m{number} {'long ' * 50}" for number in range(200)]
    sure = dict.fromkeys(labels, 0.0)
    steps = [step(labels[n - 1], labels[n], labels, probabilities={**sure, labels[n - 1]: 1.0}) for n in range(200)]
    printed = lines(figures(steps))
    assert len(printed) == 5
    assert all(line.isprintable() and len(line) < 250 for line in printed)
    assert printed[-1] == "threshold for 90% precision: none holds: even its surest decisions fall short"
