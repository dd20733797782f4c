from datetime import date

import pytest

from benchmarks.flights.live import live_task
from benchmarks.flights.rule import search_flight
from benchmarks.flights.site import FlightSite, Trip
from benchmarks.web import RULES, SETTINGS, has_acted, is_live, own_task, serve
from pytest_s1a import Scenario

FLIGHTS = Scenario(
    "flights",
    description="Search for a one-way flight in a real browser.",
    rules=RULES,
    episodes=10,
    max_steps=40,
    timeout=180,
    stall_after=3,
    score_range=(0, 1),
    rule=search_flight,
    settings=SETTINGS,
)


@pytest.fixture
def task(seed, s1a_settings):
    listed = s1a_settings["listed-values"]
    if own := own_task(s1a_settings):
        yield own
    elif is_live(s1a_settings):
        yield live_task(seed, date.today(), listed_values=listed)
    else:
        site = FlightSite(Trip.for_seed(seed))
        with serve(site) as url:
            yield site.task(url, listed_values=listed)


@pytest.mark.s1a(FLIGHTS)
def test_flights(browse, slot_model, task):
    episode = browse(slot_model, task)
    assert has_acted(episode) or not episode.score, "the task pays for doing nothing"
