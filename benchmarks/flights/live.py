"""The same search on Google Flights. It has never been run on the real site."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import replace
from datetime import date, timedelta
from typing import TYPE_CHECKING

from benchmarks.flights.site import MONTHS, Trip, city
from benchmarks.web import plain
from pytest_s1a import WebTask

if TYPE_CHECKING:
    from playwright.async_api import Page

URL = "https://www.google.com/travel/flights?hl=en"
LEAST_DAYS_AHEAD = 28
SUNDAY = 6
# The local list is full of namesakes that have no scheduled flights.
ROUTES = (
    ("Zurich, Switzerland", "London, United Kingdom"),
    ("Paris, France", "Athens, Greece"),
    ("Porto, Portugal", "Manchester, United Kingdom"),
    ("Sydney, Australia", "Melbourne, Australia"),
    ("Valencia, Spain", "Paris, France"),
)


def first_sunday(today: date) -> date:
    earliest = today + timedelta(LEAST_DAYS_AHEAD)
    return earliest + timedelta(SUNDAY - earliest.weekday())


def live_task(seed: int, today: date, *, listed_values: bool = True) -> WebTask:
    origin, destination = ROUTES[seed % len(ROUTES)]
    trip = Trip(origin, destination, first_sunday(today))
    if seed // len(ROUTES) % 2:
        trip = replace(trip, origin=destination, destination=origin)

    async def verify(page: Page, answer: str) -> float:
        return float(await shows_results(page, trip))

    return WebTask(URL, trip.goal, verify, trip.values if listed_values else (), wants_answer=False)


async def shows_results(page: Page, trip: Trip) -> bool:
    """The form holds the trip, and priced results stand below it."""
    month = MONTHS[trip.day.month - 1]
    text = plain(await page.inner_text("body"))
    one_adult = page.get_by_role("button", name=re.compile(r"^1 passenger\b"))
    return all(
        (
            (await _field(page, "Where from")).startswith(plain(city(trip.origin))),
            (await _field(page, "Where to")).startswith(plain(city(trip.destination))),
            re.search(rf"\b({month[:3]}|{month}) {trip.day.day}\b", await _field(page, "Departure"), re.IGNORECASE),
            "one way" in text and "economy" in text and "premium economy" not in text,
            await one_adult.count(),
            re.search(r"\b(nonstop|\d stops?)\b", text) and re.search(r"([$€£]|chf) ?\d", text),
            "/search" in page.url,
        )
    )


async def _field(page: Page, label: str) -> str:
    """The value of the first visible field with that label, without accents: the site writes Zürich."""
    fields = await page.locator(f'input[aria-label^="{label}"]:visible').all()
    value = await fields[0].input_value() if fields else ""
    return plain("".join(c for c in unicodedata.normalize("NFD", value) if not unicodedata.combining(c)))
