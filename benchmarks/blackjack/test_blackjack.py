import pytest

from benchmarks.blackjack.hand import SCENARIO, Hand


@pytest.mark.s1a(SCENARIO)
def test_blackjack(play, slot_model, seed):
    episode = play(slot_model, Hand(seed))
    assert episode.error is None
