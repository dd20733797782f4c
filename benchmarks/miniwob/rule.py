"""A script for each MiniWoB page, reading what a model reads."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date
from typing import Any

from benchmarks.flights.site import MONTHS
from benchmarks.web import Action, State, click, control

RESULTS_PER_PAGE = 3


def play_page(state: State) -> Action:
    if "The task has ended" in state["text"]:
        return ("done",)
    for pattern, script in SCRIPTS.items():
        if goal := re.match(pattern, state["goal"]):
            return script(state, *goal.groups())
    return ("blocked",)


def _all(state: State, role: str) -> list[dict[str, Any]]:
    return [c for c in state["controls"] if c["role"] == role]


def _named(state: State, name: str) -> dict[str, Any] | None:
    return next((c for c in state["controls"] if c["name"] == name), None)


def click_button(state: State, name: str) -> Action:
    return click(next((c for c in _all(state, "button") if c["name"] == name), None))


def login_user(state: State, *values: str) -> Action:
    for field, value in zip(_all(state, "textbox"), values, strict=True):
        if "value" not in field:
            return ("type", field["id"], value)
    return click(control(state, "button"))


def choose_list(state: State, wanted: str) -> Action:
    [select] = _all(state, "select")
    return click(control(state, "button")) if select["value"] == wanted else ("select", select["id"], wanted)


def use_autocomplete(state: State, start: str, end: str | None) -> Action:
    [field] = _all(state, "textbox")
    if "value" not in field:
        return ("type", field["id"], start)
    if options := _all(state, "option"):
        return click(next((c for c in options if c["name"].startswith(start) and c["name"].endswith(end or "")), None))
    return click(control(state, "button", "Submit"))


def search_engine(state: State, words: str, position: str) -> Action:
    [field] = _all(state, "textbox")
    results = [link for link in _all(state, "link") if "in" not in link]
    if "value" not in field:
        return ("type", field["id"], words)
    if not results:
        return click(control(state, "button", "Search"))
    pages_on, place = divmod(int(position) - 1, RESULTS_PER_PAGE)
    if pages_on and "Search" in state["actions"][-1]["action"]:
        return click(_named(state, str(pages_on + 1)))
    return click(results[place])


def book_flight(state: State, criterion: str, origin: str, destination: str, day: str) -> Action:
    if offers := [button for button in _all(state, "button") if button["name"].startswith("Book flight")]:
        minutes = [int(hours) * 60 + int(rest) for hours, rest in re.findall(r"(\d+)h (\d+)m", state["text"])]
        costs = minutes if criterion == "shortest" else [int(offer["name"].partition("$")[2]) for offer in offers]
        return click(offers[costs.index(min(costs))])
    if shown := re.search(rf"({'|'.join(MONTHS)}) (\d{{4}})", state["text"]):
        month, number, year = map(int, day.split("/"))
        wanted, open_month = date(year, month, 1), date(int(shown[2]), MONTHS.index(shown[1]) + 1, 1)
        return click(_named(state, str(number) if wanted == open_month else "Prev" if wanted < open_month else "Next"))
    for label, place in (("From:", origin), ("To:", destination)):
        field = _named(state, label)
        if field and "value" not in field:
            return ("type", field["id"], place)
        if field and field["value"] == place and _all(state, "option"):
            option = next((c for c in _all(state, "option") if place in c["name"]), None)
            return click(option) if option else ("scroll_down",)
    departure = _named(state, "Departure Date")
    return click(departure if departure and "value" not in departure else _named(state, "Search"))


SCRIPTS: dict[str, Callable[..., Action]] = {
    r'Click on the "(.+)" button': click_button,
    r'Enter the username "(.+)" and the password "(.+)" into': login_user,
    r"Select (.+) from the list": choose_list,
    r'Enter an item that starts with "(.+?)"(?: and ends with "(.+?)")?': use_autocomplete,
    r'Use the textbox to enter "(.+?)".* the (\d)\w+ search result': search_engine,
    r"Book the (\w+) one-way flight from: (.+) to: (.+) on ([\d/]+)": book_flight,
}
