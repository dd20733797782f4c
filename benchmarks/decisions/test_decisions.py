import pytest

from benchmarks.decisions import DECISIONS, unedited
from pytest_s1a import read_cases


@pytest.mark.s1a(DECISIONS)
def test_decisions(evaluate, slot_model, s1a_data, s1a_settings):
    episode = evaluate(slot_model, read_cases(unedited(s1a_data), encoding=s1a_settings["encoding"]))
    assert episode.finished
