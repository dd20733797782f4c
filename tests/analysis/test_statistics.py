import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.analysis import statistics


def by_enumeration(gains):
    sums = [sum(map(math.prod, zip(signs, gains))) for signs in itertools.product((1, -1), repeat=len(gains))]  # noqa: B905
    return sum(total <= sum(gains) for total in sums) / len(sums)


def test_twenty_of_twenty_is_not_certain():
    assert statistics.interval([1.0] * 20) == pytest.approx((0.025 ** (1 / 20), 1.0))


def test_scores_of_0_and_1_get_the_published_clopper_pearson_interval():
    assert statistics.interval([1.0] * 5 + [0.0] * 5) == pytest.approx((0.187086, 0.812914), abs=1e-6)


def test_without_a_range_it_is_the_t_interval():
    half = 2.262157 * math.sqrt(55 / 6 / 10)
    assert statistics.interval(range(1, 11)) == pytest.approx((5.5 - half, 5.5 + half))


def test_equal_scores_get_an_interval_only_from_their_range():
    low, high = statistics.interval([0.5] * 20, (-1, 1))
    assert low < 0.4 and high > 0.55
    assert statistics.interval([0.5] * 20) is None


def test_nine_samples_get_no_interval():
    assert statistics.interval([0.0, 1.0, 1.0] * 3) is None
    assert statistics.difference_interval([0.0] * 9, 1.0) is None


def test_no_difference_in_few_samples_is_no_proof_of_none():
    assert statistics.difference_interval([0.0] * 10, 1.0)[0] < -0.25
    assert -0.03 < statistics.difference_interval([0.0] * 100, 1.0)[0] < -0.02


@given(st.lists(st.floats(-50, 1000), min_size=10, max_size=60))
def test_an_interval_holds_the_mean_and_stays_in_the_range(values):
    low, high = statistics.interval(values, (-50, 1000))
    assert -50 <= low <= statistics.mean(values) + 1e-9
    assert statistics.mean(values) - 1e-9 <= high <= 1000
    assert low < high


@given(st.lists(st.integers(-10, 10), max_size=10))
def test_the_sign_flip_test_equals_counting_every_flip(gains):
    assert statistics.sign_flip_p([gain / 4 for gain in gains]) == pytest.approx(by_enumeration(gains), abs=1e-12)


def test_the_sign_flip_test_on_uneven_sizes():
    gains = [-math.pi, -math.e, 0.3, -1.7, 2.123, -0.77, -5.01, 0.9, -2.2, -1.05]
    assert statistics.sign_flip_p(gains) == pytest.approx(by_enumeration(gains), abs=1 / 1024)


def test_the_sign_flip_test_is_the_binomial_one_for_many_equal_sizes():
    exact = sum(math.comb(2000, k) for k in range(951)) / 2**2000
    assert statistics.sign_flip_p([1.0] * 950 + [-1.0] * 1050 + [0.0] * 50_000) == pytest.approx(exact)


@pytest.mark.parametrize("pattern", [[0.0] * 10, [0.0] * 8 + [1.0, -1.0]])
def test_the_advised_number_of_samples_about_suffices_to_pass(pattern):
    needed = statistics.samples_to_pass(pattern, 1.0, 0.05)
    assert statistics.difference_interval(pattern * math.ceil(needed * 1.1 / 10), 1.0)[0] >= -0.05
    assert statistics.difference_interval(pattern * int(needed * 0.7 / 10), 1.0)[0] < -0.05


def test_the_advised_number_of_samples_about_suffices_to_fail():
    pattern = [0.0] * 6 + [1.0, -1.0, -1.0, -1.0]
    needed = statistics.samples_to_fail(pattern, 0.005)
    assert statistics.sign_flip_p(pattern * math.ceil(needed * 1.2 / 10)) < 0.005
    assert statistics.sign_flip_p(pattern * int(needed * 0.7 / 10)) > 0.005


def test_a_failure_can_only_lengthen_a_latency():
    timed = [(0.1, True), (0.3, True), (0.5, True), (0.002, False), (30.0, False)]
    assert statistics.latencies(timed) == [0.1, 0.3, 0.5, 30.0]
