"""The two tasks that every driver plays: the same actions, and the same check of the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.flights.site import FlightSite, Trip, city
from benchmarks.web import Response, serve

LARGE_PAGE_ROWS = 1000  # of five elements each


class Step(NamedTuple):
    operation: str
    name: str
    argument: str = ""
    awaits: str = ""  # a text that the page comes to show. The step lasts until the driver has read it


class Task(NamedTuple):
    url: str
    steps: list[Step]
    is_done: Callable[[str], bool]  # gets the last page that was read


def flight_steps(trip: Trip) -> list[Step]:
    """The rule's eleven actions for seed 0. The task needs no selection, so the cabin is changed and changed back."""
    day = "Sunday, April 6, 2031"
    return [
        Step("click", "Reject all"),
        Step("click", "Trip type: Round trip", awaits="One way"),
        Step("click", "One way"),
        Step("select", "Cabin", "Business"),
        Step("select", "Cabin", "Economy"),
        Step("type", "Where from?", city(trip.origin), awaits=trip.origin),
        Step("click", trip.origin),
        Step("type", "Where to?", city(trip.destination), awaits=trip.destination),
        Step("click", trip.destination),
        Step("click", "Departure", awaits="Next month"),
        Step("click", "Next month", awaits=day),
        Step("click", day),
        Step("click", "Done"),
        Step("click", "Search", awaits="$"),
    ]


@contextmanager
def flights() -> Iterator[Task]:
    site = FlightSite(Trip.for_seed(0))
    with serve(site) as url:
        yield Task(url, flight_steps(site.trip), lambda page: site.was_searched())


@contextmanager
def form(*, with_interval: bool = False) -> Iterator[Task]:
    """A page that is finished as soon as an action is. With an interval, as on most real sites, no driver can know."""
    html = Path(__file__).with_name("form.html").read_text(encoding="utf-8")
    html += "<script>setInterval(() => {}, 1000)</script>" * with_interval
    order = "Order 1 is 1 Large tea"
    steps = [Step("type", "Item", "tea"), Step("select", "Size", "Large"), Step("click", "Gift")]
    steps += [Step("click", "More", awaits="Amount 2"), Step("click", "Less", awaits="Amount 1")]
    with serve(lambda path, query: Response(html)) as url:
        yield Task(url, [*steps, Step("click", "Add", awaits="Order 1")], lambda page: order in page)


def large_page(path: str, query: Mapping[str, str]) -> Response:
    row = "<div><b>Row {0}</b> <a href='#{0}'>Open {0}</a> <span>in stock</span> <button>Buy {0}</button></div>"
    return Response("<!doctype html><title>Large</title>" + "".join(map(row.format, range(LARGE_PAGE_ROWS))))


TASKS = {"flights": flights, "form": form}
