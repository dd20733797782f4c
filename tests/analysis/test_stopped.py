"""Episodes that a run never reached say what stopped it."""

import pytest

from tests.project import PARITY
from tests.servers import Raw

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


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_saved_row_names_the_error_that_stopped_the_run(project, pytester, jev_server, workers):
    pytester.makepyfile(test_parity=PARITY)
    project.use_jev(jev_server)
    jev_server.respond = lambda request: Raw(401, {"error": "Bad key loopback-jev-key"})
    run = project.run("--model=jev,first", "--s1a-episodes=20", "-n", workers)
    cause = f"the run stopped: jev at {jev_server.origin}: HTTP 401: Bad key [key]"
    assert f"parity first: unfinished, 20 of 20 episodes missing: {cause}\n" in run.text
    assert cause in (saved := run.json_path.read_text()) and "loopback-jev-key" not in saved
