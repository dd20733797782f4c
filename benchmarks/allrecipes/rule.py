"""A scripted cook that reads what a model reads."""

from __future__ import annotations

import re

from benchmarks.web import Action, State, click, control

GOAL = re.compile(
    r"a (?P<diet>\S+) (?P<dish>\w+) recipe that has over (?P<reviews>\d+) reviews, "
    r"has at least (?P<stars>[\d.]+) stars and serves (?P<serves>\d+)"
)
CARD = re.compile(r"(?P<title>.+) (?P<stars>\d\.\d) stars, (?P<reviews>\d+) reviews")


def find_recipe(state: State) -> Action | None:
    goal, field = GOAL.search(state["goal"]), control(state, "searchbox")
    if goal is None or "Pantry" not in state["title"]:
        return None  # it knows the local site alone
    if back := control(state, "link", "Back to results"):
        fits = {f"Serves {goal['serves']}", f"Diet: {goal['diet']}"} <= set(state["text"].splitlines())
        return ("done",) if fits else click(back)
    if state["url"] == "/" and field:
        return ("enter", field["id"]) if "value" in field else ("type", field["id"], f"{goal['diet']} {goal['dish']}")

    for link in state["controls"]:
        card = CARD.fullmatch(link["name"])
        if (
            card
            and goal["dish"] in card["title"].lower()
            and float(card["stars"]) >= float(goal["stars"])
            and int(card["reviews"]) > int(goal["reviews"])
            and not any(link["name"] in past["action"] for past in state["actions"])
        ):
            return click(link)
    return ("scroll_down",) if "down" in state["can_scroll"] else click(control(state, "link", "Next page"))
