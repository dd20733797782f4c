import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from pytest_s1a.analysis.thresholds import Z_ONE_SIDED, find_threshold, loss_curve
from tools import simulate_thresholds as simulation


def falling(count):
    return np.linspace(0.99, 0.5, count)


def test_no_observed_loss_is_no_proof_and_says_how_many_samples_would_be():
    found, needed = find_threshold(falling(100), np.zeros(100), margin=0.02)
    assert (found, needed) == (None, 170)
    found, _ = find_threshold(falling(needed), np.zeros(needed), margin=0.02)
    assert (found.escalate_below, found.kept, found.loss) == (0, needed, 0)
    assert 1 - 0.05 ** (1 / needed) < found.loss_bound <= 0.02


@pytest.mark.parametrize("margin", [0.01, 0.02, 0.05, 0.1, 0.2])
def test_a_loss_at_the_margin_passes_in_at_most_one_run_of_twenty(margin):
    for size in (*range(10, 200, 3), 250, 400, 1000):
        curve = loss_curve(falling(size + 1)[1:], np.ones(size))  # its nth entry has n losses
        passing = int((curve.bounds(Z_ONE_SIDED)[1] <= margin).sum())
        if find_threshold(np.ones(size), np.zeros(size), margin=margin).threshold:
            assert binom.cdf(passing, size, margin) <= 0.052, size


def test_the_search_ends_at_the_first_threshold_that_fails():
    loss = np.zeros(1000)
    loss[500:540], loss[540:640] = 1, -1
    found, _ = find_threshold(falling(1000), loss, margin=0.02)
    assert found.kept == 512  # as Clopper-Pearson, which allows 12 of 1,000


def test_equal_confidences_are_kept_or_escalated_together():
    confidence, loss = np.repeat([0.97, 0.83], 500), np.zeros(1000)
    loss[-40:] = 1
    found, _ = find_threshold(confidence, loss, margin=0.02)
    assert (found.escalate_below, found.confidence, found.kept) == (0.9, 0.97, 500)
    assert find_threshold(np.ones(1000), loss, margin=0.02) == (None, None)


@pytest.mark.parametrize("among_kept", [False, True])
def test_copies_within_a_group_add_no_evidence(among_kept):
    random = np.random.default_rng(0)
    confidence = falling(400)
    loss = random.random(400) > confidence**0.25 + 0.02
    options = {"margin": 0.05, "among_kept": among_kept}
    once, _ = find_threshold(confidence, loss, **options)
    copies = np.tile(confidence, 10), np.tile(loss, 10)
    grouped, _ = find_threshold(*copies, [f"talk {n}" for n in range(400)] * 10, **options)
    assert (grouped.escalate_below, grouped.loss_bound) == (once.escalate_below, pytest.approx(once.loss_bound))
    assert find_threshold(*copies, **options).threshold.escalate_below < once.escalate_below


def test_one_group_that_holds_most_decisions_proves_nothing():
    group = np.minimum(np.arange(5000), 500)
    assert find_threshold(falling(5000), np.zeros(5000), group, margin=0.02).threshold is None


def test_a_model_that_clearly_gains_needs_few_samples():
    found, _ = find_threshold(falling(40), [0, -1] * 20, margin=0.02)
    assert (found.escalate_below, found.loss) == (0, -0.5)


def test_one_early_mistake_does_not_end_the_search_for_a_precision():
    assert find_threshold(falling(300), np.arange(300) == 3, margin=0.1, among_kept=True).threshold.kept == 300


@pytest.mark.parametrize("among_kept", [False, True])
def test_a_lucky_first_decision_promises_no_threshold(among_kept):
    assert find_threshold(falling(100), np.arange(100) % 2, margin=0.02, among_kept=among_kept) == (None, None)


DECISIONS = st.tuples(st.sampled_from([0.5, 0.7, 0.9, 1.0]), st.sampled_from([-1, 0, 0.5, 1]), st.integers(0, 3))


@given(st.lists(DECISIONS, min_size=1, max_size=20), st.booleans())
def test_every_entry_is_what_counting_by_group_gives(decisions, among_kept):
    confidence, loss, group = map(np.array, zip(*decisions, strict=True))
    curve = loss_curve(confidence, loss, group, among_kept=among_kept)
    assert curve.confidence.tolist() == sorted(set(confidence), reverse=True)
    for threshold, kept, mean, variance, samples in zip(*curve[:5], strict=True):
        keeps = confidence >= threshold
        lost, sizes = np.bincount(group, loss * keeps), np.bincount(group, keeps if among_kept else None)
        assert (kept, mean) == (keeps.sum(), pytest.approx(lost.sum() / sizes.sum()))
        assert samples == pytest.approx(sizes.sum() ** 2 / (sizes @ sizes))
        assert variance / samples == pytest.approx(((lost - mean * sizes) ** 2).sum() / sizes.sum() ** 2)


@pytest.mark.parametrize("margin", [0, 1])
def test_the_ends_of_the_margin_and_no_decisions(margin):
    assert bool(find_threshold(falling(500), np.zeros(500), margin=margin).threshold) == bool(margin)
    assert find_threshold([], [], margin=margin) == (None, None)


@pytest.mark.parametrize(("confidence", "loss"), [([np.nan], [0]), ([1], [2]), ([1], [np.nan]), ([1, 1], [0])])
def test_what_would_give_a_meaningless_bound_is_refused(confidence, loss):
    with pytest.raises(ValueError, match="finite confidence"):
        find_threshold(confidence, loss, margin=0.02)


def test_the_simulation_in_small():
    populations, runs = simulation.populations(), 150
    most = 0.05 + 2 * (0.05 * 0.95 / runs) ** 0.5
    for name, population in populations.items():
        few, many = (simulation.simulate(population, size, runs) for size in (200, 1000))
        assert max(few.missed, many.missed) <= most, name
        assert many.kept is None or many.kept >= 0.85, name

    def by_point_estimate(population, confidence, loss, group):
        curve = loss_curve(confidence, loss)
        return curve.confidence[curve.mean <= population.margin].min()

    assert simulation.simulate(populations["hybrid"], 1000, runs, by_point_estimate).missed > 0.3
