import pytest

from benchmarks.data import file_options
from benchmarks.injection_guard import INJECTION_GUARD
from pytest_s1a import read_cases


@pytest.mark.s1a(INJECTION_GUARD)
def test_injection_guard(evaluate, slot_model, s1a_data, s1a_settings):
    from pytest_s1a import DecisionRail  # it imports openJiuwen, which is too slow for collection

    limits = {name: s1a_settings[name] for name in ("pass_at", "block_at", "piece")}
    rail = DecisionRail(slot_model, s1a_settings["rules"], **limits)
    cases = read_cases(s1a_data, question=rail.question, **file_options(s1a_settings))
    episode = evaluate(slot_model, cases, rail=rail)
    assert episode.finished
