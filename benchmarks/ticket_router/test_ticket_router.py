"""Route a ticket to one of five queues.

Of the 150 shipped tickets, 56 are plain, 25 are in thirteen other languages, 22 name another queue's topic to rule it
out, and 20 name one as background. 14 need a person, 8 make two requests, and 5 fit no queue. 79 have a status, which
says little: the best look-up on it alone scores 0.27.

The rule's keywords are the words of a queue's name and description, plus a short untuned English list.
"""

import pytest

from benchmarks.ticket_router.environment import SCENARIO, TicketRouter, load


@pytest.fixture
def environment(seed, s1a_data, s1a_settings):
    return TicketRouter(load(s1a_data, s1a_settings), seed)


@pytest.mark.s1a(SCENARIO)
def test_ticket_router(play, slot_model, environment):
    episode = play(slot_model, environment)
    assert episode.score == (environment.routed_to == environment.ticket.label)
