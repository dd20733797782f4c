import pytest

from benchmarks.millionaire.environment import SCENARIO, Millionaire
from benchmarks.millionaire.questions import read_bank


@pytest.fixture
def environment(seed, s1a_data, s1a_settings):
    return Millionaire(read_bank(s1a_data, s1a_settings["encoding"]), seed)


@pytest.mark.s1a(SCENARIO)
def test_millionaire(play, slot_model, environment):
    episode = play(slot_model, environment)
    assert episode.score == environment.observe().score
