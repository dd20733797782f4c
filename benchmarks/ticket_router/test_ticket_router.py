import pytest

from benchmarks.ticket_router.environment import SCENARIO, TicketRouter, load


@pytest.fixture
def environment(seed, s1a_data, s1a_settings):
    return TicketRouter(load(s1a_data, s1a_settings), seed)


@pytest.mark.s1a(SCENARIO)
def test_ticket_router(play, slot_model, environment):
    episode = play(slot_model, environment)
    assert episode.score == (environment.routed_to == environment.ticket.label)
