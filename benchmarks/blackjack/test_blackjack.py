import pytest

from benchmarks.blackjack.hand import SCENARIO, Hand


@pytest.mark.s1a(SCENARIO)
def test_blackjack(play, slot_model, seed):
    hand = Hand(seed)
    episode = play(slot_model, hand)
    assert episode.score == hand.observe().score
