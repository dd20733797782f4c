import pytest

from benchmarks.game2048.environment import GAME2048, Game2048


@pytest.fixture
def environment(seed):
    return Game2048(seed)


@pytest.mark.s1a(GAME2048)
def test_game2048(play, slot_model, environment):
    episode = play(slot_model, environment)
    assert episode.score == environment.score
