"""browser-use's agent searches for a flight, in a subprocess. `python -m tools.browser_use_agent` gives it models."""

import subprocess
from pathlib import Path

import pytest

from benchmarks.flights.site import FlightSite, Trip
from benchmarks.web import serve
from pytest_s1a import Scenario
from pytest_s1a.browser.chromium import Launch, find_program
from tools.browser_speed.installs import chromium_over_cdp, offline_variables, python_with
from tools.browser_use_agent.prompts import output, read_prompt
from tools.browser_use_agent.repeatable import repeatable

SECONDS = 240


def clicks(state, options):
    """Its reply holds free text, so by default every turn is the chat model's. This offers each click as a reply."""
    if not (prompt := read_prompt(message["text"] for message in state["conversation"])):
        return None
    number, elements = prompt
    offered = {
        index: {"description": f"Click {element}", "text": output("click", index=int(index))}
        for index, element in elements.items()
    }
    return {"goal": Trip.for_seed(0).goal, "step": number}, {**offered, "answer now": "Type, select or finish."}


@pytest.mark.s1a(Scenario("browser_use", episodes=1, max_steps=25, timeout=SECONDS, score_range=(0, 1)))
@pytest.mark.parametrize("sight", ["vision", "text"])
def test_browser_use(run_app, slot_model, sight, tmp_path):
    """With vision, its default, every request holds a screenshot, and so none is put to the decision model."""
    site, python = FlightSite(Trip.for_seed(0)), python_with("browser-use")
    # The page is open before the agent starts, which would sometimes read it half loaded.
    with serve(repeatable(site)) as url, chromium_over_cdp(find_program(Launch()), url) as cdp_url:

        def app(endpoint):
            pointers = {"OPENAI_BASE_URL": endpoint.base_url, "OPENAI_API_KEY": endpoint.api_key}
            command = [python, Path(__file__).with_name("agent.py"), site.trip.goal, cdp_url, sight]
            subprocess.run(command, env=offline_variables(tmp_path) | pointers, check=True, timeout=SECONDS)

        run_app(slot_model, app, score=lambda output: site.was_searched(), mapping=clicks)
