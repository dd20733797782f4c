"""A scripted traveller that reads what a model reads."""

from __future__ import annotations

import re

from benchmarks.flights.site import city
from benchmarks.web import Action, State, click, control

GOAL = re.compile(r'from "(?P<origin>.+)" to "(?P<destination>.+)" on (?P<day>\w+ \d+, \d+)')


def search_flight(state: State) -> Action | None:
    goal = GOAL.search(state["goal"])
    if goal is None or "Skylark" not in state["title"]:
        return None  # it knows the local site alone
    if button := control(state, "button", "Reject all") or control(state, "menuitem", "One way"):
        return click(button)
    if done := control(state, "button", "Done"):
        day = next((c for c in state["controls"] if c["name"].endswith(goal["day"])), None)
        if day is None:
            return click(control(state, "button", "Next month"))
        return click(done if day.get("state") == "pressed" else day)
    if menu := control(state, "button", "Trip type: Round trip"):
        return click(menu)
    for label, place in (("Where from?", goal["origin"]), ("Where to?", goal["destination"])):
        field = control(state, "combobox", label)
        if field and field.get("value") != place:
            suggestion = control(state, "option", place)
            return click(suggestion) if suggestion else ("type", field["id"], city(place))
    departure = control(state, "textbox", "Departure")
    if departure and departure.get("value") != goal["day"]:
        return click(departure)
    return ("done",) if "One way flights from" in state["text"] else click(control(state, "button", "Search"))
