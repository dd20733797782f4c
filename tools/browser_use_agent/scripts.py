"""A chat model and a decision model that follow a script. They show that the parts fit, and nothing of a model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from benchmarks.flights.site import Trip
from pytest_s1a.decide.turn import ANSWER
from pytest_s1a.wires.message import text_of
from tests.servers import Raw, chat_reply, picking
from tools.browser_speed.tasks import Step, flight_steps
from tools.browser_use_agent.prompts import output, read_prompt

STEPS = flight_steps(Trip.for_seed(0))
UNSURE_OF = "Next month"
ACTIONS = {"click": "click", "type": "input", "select": "select_dropdown"}


def _index(step: Step, elements: Mapping[str, str]) -> str:
    return next(index for index, element in elements.items() if step.name in element)


def chat(request: dict[str, Any]) -> Any:
    if "tool_choice" in request and not request.get("tools"):  # as OpenAI does
        return Raw(400, {"error": {"message": "'tool_choice' is only allowed when 'tools' are specified."}})
    if not (prompt := read_prompt(text_of(message) for message in request["messages"][1:])):
        verdict = {"reasoning": "", "verdict": True, "failure_reason": ""}
        return chat_reply(text=json.dumps({**verdict, "impossible_task": False, "reached_captcha": False}))
    number, elements = prompt
    if number > len(STEPS):
        return chat_reply(text=output("done", text="The flights are listed.", success=True))
    step = STEPS[number - 1]
    text = {"text": step.argument} if step.argument else {}
    return chat_reply(text=output(ACTIONS[step.operation], index=int(_index(step, elements)), **text))


@picking
def decide(state: dict[str, Any], question: dict[str, Any]) -> tuple[str, float]:
    """Takes the clicks. It is unsure of one, so that a turn escalates."""
    step = STEPS[state["step"] - 1] if state["step"] <= len(STEPS) else None
    if step is None or step.operation != "click":
        return ANSWER, 0.9
    clicks = {key: description for key, description in question["criteria"].items() if key != ANSWER}
    return _index(step, clicks), 0.6 if step.name == UNSURE_OF else 0.9
