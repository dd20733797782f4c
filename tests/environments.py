"""Sources of small benchmarks for the inner runs."""

# Three steps up win; `down` goes back, and `wait` changes nothing.
LADDER = """
import pytest
from pytest_s1a import Scenario, View


class Ladder:
    def __init__(self):
        self.rung = 0

    def observe(self):
        options = {} if self.rung == 3 else {"wait": "stay", "up": "climb", "down": None}
        return View({"rung": self.rung}, options, self.rung / 3, expected="up")

    def act(self, key):
        self.rung = max(self.rung + {"up": 1, "down": -1, "wait": 0}[key], 0)


LADDER = Scenario("ladder", rules="Climb.", episodes=1, max_steps=6, stall_after=4, rule=lambda ladder: "up")


@pytest.fixture
def environment():
    return Ladder()


@pytest.fixture
def rails():
    return []


@pytest.mark.s1a(LADDER)
def test_ladder(play, slot_model, environment, rails):
    play(slot_model, environment, rails=rails)
"""


def ladder_with(environment="", rails=""):
    """`environment` is the body of a subclass of Ladder, and `rails` that of an AgentRail."""
    source = "import asyncio, threading, time\n" + LADDER
    if environment:
        source += (
            f"\nclass Changed(Ladder):{environment}\n\n@pytest.fixture\ndef environment():\n    return Changed()\n"
        )
    if rails:
        source += (
            "\nfrom openjiuwen.core.foundation.llm import ToolMessage"
            "\nfrom openjiuwen.core.single_agent.rail.base import AgentRail"
            f"\nclass Rail(AgentRail):{rails}\n\n@pytest.fixture\ndef rails():\n    return [Rail()]\n"
        )
    return source
