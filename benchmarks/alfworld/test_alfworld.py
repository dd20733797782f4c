from contextlib import closing

import pytest

from benchmarks.alfworld import engine
from benchmarks.alfworld.environment import GENERATED_NOTE, OFFICIAL_NOTE, SAME, SCENARIO, Household
from benchmarks.alfworld.generated import generate_game
from benchmarks.alfworld.official import list_games, read_game


@pytest.fixture
def same_memory(s1a_settings):
    return s1a_settings["memory"] == SAME


@pytest.fixture
def environment(seed, s1a_data, same_memory):
    if not engine.is_installed():
        pytest.skip(f"needs the ALFWorld engine: {engine.INSTALL}")
    if s1a_data is None:
        household = Household(generate_game(seed), GENERATED_NOTE, every_step=same_memory)
    else:
        games = list_games(s1a_data)
        if seed >= len(games):
            pytest.skip(f"{s1a_data} holds only {len(games)} games")
        household = Household(read_game(games[seed]), OFFICIAL_NOTE, every_step=same_memory)
    with closing(household):
        yield household


@pytest.fixture
def rails(same_memory):
    if not same_memory:
        return []
    # Here, because it imports openJiuwen, which takes seconds that collection mustn't.
    from benchmarks.alfworld.latest_view import LatestViewOnly

    return [LatestViewOnly()]


@pytest.mark.s1a(SCENARIO)
def test_alfworld(play, slot_model, environment, rails):
    episode = play(slot_model, environment, rails=rails)
    assert episode.score == environment.observe().score
