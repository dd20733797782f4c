"""The local flight site, the trip that a seed asks for, and the judge of what was searched."""

from __future__ import annotations

import json
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING

from benchmarks.web import SITES, Response, static
from pytest_s1a import WebTask

if TYPE_CHECKING:
    from playwright.async_api import Page

FOLDER = SITES / "flights"
FIRST_DAY = date(2031, 3, 1)  # where the site's calendar opens
DAYS_AHEAD = 92
SUGGESTION_DELAY_SECONDS = 0.08  # longer than the browser front's window of quiet, so that it has to wait
PRICE_DELAY_SECONDS = 0.12
FLIGHTS_SHOWN = 5
AIRLINES = ("Northwind", "Blue Heron", "Meridian Air", "Kestrel", "Polar Express Air")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)  # strftime would follow the locale


def places() -> list[str]:
    return list(json.loads((FOLDER / "places.json").read_text(encoding="utf-8")))


def city(place: str) -> str:
    return place.partition(",")[0]


@dataclass(frozen=True)
class Trip:
    origin: str
    destination: str
    day: date

    @classmethod
    def for_seed(cls, seed: int) -> Trip:
        if seed == 0:
            return cls("Zurich, Switzerland", "London, United Kingdom", date(2031, 4, 6))
        dice = random.Random(seed)
        origin = dice.choice(places())
        destination = dice.choice([place for place in places() if city(place) != city(origin)])
        return cls(origin, destination, FIRST_DAY + timedelta(dice.randrange(DAYS_AHEAD)))

    @property
    def goal(self) -> str:
        return (
            f'Search for one-way flights from "{self.origin}" to "{self.destination}" on '
            f"{MONTHS[self.day.month - 1]} {self.day.day}, {self.day.year}, for one adult in economy."
        )

    @property
    def values(self) -> list[str]:
        return sorted([city(self.origin), city(self.destination)])


class FlightSite:
    def __init__(self, trip: Trip) -> None:
        self.trip = trip
        self.last_search: Mapping[str, str] = {}

    def __call__(self, path: str, query: Mapping[str, str]) -> Response:
        if path == "/api/places":
            time.sleep(SUGGESTION_DELAY_SECONDS)
            typed = query.get("q", "").strip().casefold()
            return _json([place for place in places() if typed and typed in place.casefold()][:FLIGHTS_SHOWN])
        dice = random.Random(json.dumps(sorted(query.items())))
        if path == "/api/search":
            self.last_search = query
            return _json(sorted(_flight(dice) for _ in range(FLIGHTS_SHOWN)))
        if path == "/api/prices":
            time.sleep(PRICE_DELAY_SECONDS)
            return _json([f"${dice.randrange(80, 900)}" for _ in range(FLIGHTS_SHOWN)])
        return static(FOLDER, "index.html" if path == "/" else path)

    def task(self, url: str, *, listed_values: bool = True) -> WebTask:
        return WebTask(url, self.trip.goal, self.verify, self.trip.values if listed_values else (), wants_answer=False)

    async def verify(self, page: Page, answer: str) -> float:
        return float(self.was_searched())

    def was_searched(self) -> bool:
        wanted = {
            "trip": "One way",
            "adults": "1 adult",
            "cabin": "Economy",
            "from": self.trip.origin,
            "to": self.trip.destination,
            "depart": self.trip.day.isoformat(),
        }
        return self.last_search == wanted


def _flight(dice: random.Random) -> list[str]:
    return [
        f"{dice.randrange(6, 22):02}:{dice.randrange(0, 60, 5):02}",
        dice.choice(AIRLINES),
        dice.choice(("Nonstop", "1 stop", "2 stops")),
    ]


def _json(data: object) -> Response:
    return Response(json.dumps(data), "application/json")
