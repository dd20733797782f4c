from contextlib import closing

import pytest

from benchmarks.alfworld import engine
from benchmarks.alfworld.environment import GENERATED_NOTE, OFFICIAL_NOTE, SCENARIO, Household
from benchmarks.alfworld.generated import generate_game
from benchmarks.alfworld.official import list_games, read_game


@pytest.fixture
def environment(seed, s1a_data):
    if not engine.is_installed():
        pytest.skip(f"needs the ALFWorld engine: {engine.INSTALL}")
    if s1a_data is None:
        household = Household(generate_game(seed), GENERATED_NOTE)
    else:
        games = list_games(s1a_data)
        if seed >= len(games):
            pytest.skip(f"{s1a_data} holds only {len(games)} games")
        household = Household(read_game(games[seed]), OFFICIAL_NOTE)
    with closing(household):
        yield household


@pytest.mark.s1a(SCENARIO)
def test_alfworld(play, slot_model, environment):
    episode = play(slot_model, environment)
    assert episode.score == environment.observe().score
