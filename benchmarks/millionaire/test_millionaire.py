import pytest

from benchmarks.millionaire.environment import SCENARIO, Millionaire, load


@pytest.fixture
def environment(seed, s1a_data, s1a_settings):
    return Millionaire(load(s1a_data, s1a_settings), seed)


@pytest.mark.s1a(SCENARIO)
def test_millionaire(play, slot_model, environment):
    episode = play(slot_model, environment)
    assert episode.score == environment.observe().score
