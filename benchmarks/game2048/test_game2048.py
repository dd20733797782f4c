import pytest

from benchmarks.game2048.environment import SCENARIO, Game2048


@pytest.fixture
def environment(seed):
    return Game2048(seed)


@pytest.mark.s1a(SCENARIO)
def test_game2048(play, slot_model, environment):
    episode = play(slot_model, environment)
    assert episode.score == environment.score
