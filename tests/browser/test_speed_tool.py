"""What `make browser-speed` takes for a met target, and that the replayed agent's site is still the flights site."""

import asyncio

import pytest

from benchmarks.flights.site import FlightSite, Trip
from benchmarks.web import serve
from pytest_s1a.core.errors import HarnessError
from tools.browser_speed import __main__ as tool
from tools.browser_speed.drivers import OURS, Reading, ours
from tools.browser_speed.measure import TimedStep, Timings, play
from tools.browser_speed.tasks import Step, Task, flight_steps
from tools.browser_use_agent.repeatable import repeatable


def timings(**ms):
    return Timings([[TimedStep(operation, 0, reading, False, "") for operation, reading in ms.items()]])


class Scripted:
    def __init__(self, *pages):
        self.pages = iter(pages)

    async def open(self, url):
        pass

    async def step(self, step):
        return Reading(1 if step else 0, 2, next(self.pages))


def test_each_target_is_held_against_the_peer_that_is_fastest_at_it():
    rows = {
        OURS: timings(click=15, type=16, select=10),
        f"{OURS}-unbatched": timings(click=1, type=1, select=1),
        "one": timings(click=10, type=20, select=10),
        "other": timings(click=50, type=10, select=50),
    }
    assert [met for met, _ in tool.against_peers("form", rows)] == [False, True, False, True]


@pytest.mark.parametrize(("busy", "met"), [(2, True), (60, False)])
def test_a_busy_machine_is_a_miss(monkeypatch, busy, met):
    monkeypatch.setattr(tool.psutil, "cpu_percent", lambda interval: busy)
    assert tool.idle("before the run")[0] is met


def test_a_step_lasts_until_its_result_is_read_and_a_wrong_result_stops_the_run():
    task = Task("", [Step("click", "Search", awaits="$")], lambda page: page == "$80")
    [step] = asyncio.run(play("peer", Scripted("loading", "$80"), task))
    assert (step.acting_ms, step.reading_ms, step.was_early) == (1000, 4000, True)
    with pytest.raises(HarnessError, match="the task isn't done"):
        asyncio.run(play("peer", Scripted("$90"), task))


def test_the_same_steps_finish_the_search_on_the_repeatable_site():
    async def search(url):
        async with ours("") as driver:
            return await play(OURS, driver, Task(url, flight_steps(site.trip), lambda page: site.was_searched()))

    site = FlightSite(Trip.for_seed(0))
    with serve(repeatable(site)) as url:
        assert not any(step.was_early for step in asyncio.run(search(url)))
