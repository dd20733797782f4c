import pytest

from benchmarks.data import file_options
from benchmarks.decisions import DECISIONS, unedited
from pytest_s1a import read_cases


@pytest.mark.s1a(DECISIONS)
def test_decisions(evaluate, slot_model, s1a_data, s1a_settings):
    episode = evaluate(slot_model, read_cases(unedited(s1a_data), **file_options(s1a_settings)))
    assert episode.finished
