"""Episodes that a run never reached say what stopped it."""

BENCHMARK = """
import pytest
from pytest_s1a import Scenario

@pytest.mark.s1a(Scenario("game", episodes=2))
def test_game(play, slot_model, seed):
    assert False
"""


def test_rows_that_were_not_reached_name_the_cause(project, pytester):
    pytester.makepyfile(test_game=BENCHMARK)
    result = project.run("--model=first,random", "-x")
    assert "the run stopped: stopping after 1 failures" in " ".join(result.text.split())
