"""The change detector on seeded traffic. tools/simulate_drift.py has the long runs."""

import numpy as np
import pytest

from pytest_s1a.serve.proxy.drift import Detector
from tools.simulate_drift import MARGIN, Traffic, delays, false_stops


@pytest.mark.parametrize("traffic", [Traffic(MARGIN), Traffic(MARGIN, length=10, failing=0.5, late=10)])
def test_a_site_at_its_margin_is_not_stopped(traffic):
    assert false_stops(traffic, runs=10, check=0.2, turns=20_000)[0] == 0


def test_a_long_healthy_run_does_not_slow_the_stop():
    short, long = (np.median(delays(Traffic(10 * MARGIN), 7, healthy)) for healthy in (10_000, 300_000))
    assert long < 1.5 * short < 1500


def test_checks_are_frequent_while_a_site_is_new_or_in_doubt():
    detector = Detector(0.02, 0.02)

    def rate_after(checks, differs):
        for _ in range(checks):
            detector.count(round(1 / detector.rate))
            detector.report(differs, 0, object())
        return detector.rate

    rates = [detector.rate, rate_after(2000, False), rate_after(3, True), rate_after(2000, False)]
    assert rates == [0.2, 0.02, 0.2, 0.02] and not detector.has_drifted


@pytest.mark.parametrize(("places", "stops"), [(range(50), False), ([2] * 50, True)])
def test_one_conversation_stops_no_site_but_strangers_with_one_opening_do(places, stops):
    detector = Detector(0.02, 1)
    for place in places:
        detector.report(True, 0, "hello", place)
    assert detector.has_drifted == stops


def test_one_id_on_all_calls_hides_no_drift():
    detector = Detector(0.02, 0.02)
    for _ in range(200):
        detector.report(True, 0, "the app's only id")
    assert detector.has_drifted
