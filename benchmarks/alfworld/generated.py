"""Seeded games of the six task types, in one kitchen, from the domain that the alfworld package ships."""

from __future__ import annotations

import random

from benchmarks.alfworld.engine import domain_and_grammar, goal_templates

TASK_TYPES = (
    "pick_and_place_simple",
    "look_at_obj_in_light",
    "pick_clean_then_place_in_recep",
    "pick_heat_then_place_in_recep",
    "pick_cool_then_place_in_recep",
    "pick_two_obj_and_place",
)
# The engine prints a name by its first part, and adds "basin" itself.
_RECEPTACLES = {
    "Cabinet": "Cabinet_bar_1",
    "CounterTop": "CounterTop_bar_1",
    "DiningTable": "DiningTable_bar_1",
    "Drawer": "Drawer_bar_1",
    "Fridge": "Fridge_bar_1",
    "Microwave": "Microwave_bar_1",
    "SinkBasin": "Sink_bar_1_bar_SinkBasin",
}
_OPENABLE = ("Cabinet", "Drawer", "Fridge", "Microwave")
_TARGETS = ("Cabinet", "CounterTop", "DiningTable")
_SURFACES = ("CounterTop", "DiningTable")
_PORTABLE = ("Apple", "Cup", "Egg", "Mug", "Plate", "Potato", "Tomato")
_LAMP = "DeskLamp"
# The domain names these, even in a room without a knife.
_KNIVES = ("Knife", "ButterKnife")


def generate_game(seed: int) -> dict[str, str]:
    """Two of the wanted object and two others, none of them where the task wants it."""
    draw = random.Random(f"alfworld {seed}")
    task_type = TASK_TYPES[seed % len(TASK_TYPES)]
    wanted, *others = draw.sample(_PORTABLE, 3)
    target = draw.choice(_TARGETS)
    elsewhere = [receptacle for receptacle in _RECEPTACLES if receptacle != target]
    placed = [(kind, draw.choice(elsewhere)) for kind in (wanted, wanted, *others)]
    placed.append((_LAMP, draw.choice(_SURFACES)))

    goal, sentence = goal_templates(task_type)
    names = {"obj": wanted, "recep": target, "toggle": _LAMP, "mrecep": ""}
    task = sentence.format(**{role: name.lower() for role, name in names.items()})
    domain, grammar = domain_and_grammar()
    return {
        "pddl_domain": domain,
        "grammar": grammar.replace("UNKNOWN GOAL", task),
        # The goal's template brings the closing parenthesis.
        "pddl_problem": f"(define (problem kitchen) (:domain alfred)\n{_room(placed)}\n{goal.format(**names)}",
    }


def _room(placed: list[tuple[str, str]]) -> str:
    """The PDDL objects and facts for these kinds of object in these receptacles."""
    kinds = sorted({kind for kind, _ in placed})
    places = {receptacle: f"loc_bar_{number}" for number, receptacle in enumerate(_RECEPTACLES)}
    objects = ["agent1 - agent", "loc_bar_start - location", *(f"{kind}Type - otype" for kind in (*kinds, *_KNIVES))]
    facts = ["(atLocation agent1 loc_bar_start)"]
    for receptacle, name in _RECEPTACLES.items():
        objects += [f"{receptacle}Type - rtype", f"{name} - receptacle", f"{places[receptacle]} - location"]
        facts += [f"(receptacleType {name} {receptacle}Type)", f"(receptacleAtLocation {name} {places[receptacle]})"]
        facts += [f"(canContain {receptacle}Type {kind}Type)" for kind in kinds if kind != _LAMP]
        if receptacle in _OPENABLE:
            facts.append(f"(openable {name})")
    for number, (kind, receptacle) in enumerate(placed):
        name = f"{kind}_bar_{number}"
        objects.append(f"{name} - object")
        facts += [
            f"(objectType {name} {kind}Type)",
            f"(inReceptacle {name} {_RECEPTACLES[receptacle]})",
            f"(objectAtLocation {name} {places[receptacle]})",
        ]
        abilities = ("toggleable",) if kind == _LAMP else ("pickupable", "cleanable", "heatable", "coolable")
        facts += [f"({ability} {name})" for ability in abilities]
    return "\n".join(["(:objects", *objects, ")", "(:init", *facts, ")"])
