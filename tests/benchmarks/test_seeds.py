"""A seed gives the same episode in another process, whatever its hash seed and whatever was played before."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks.alfworld import engine
from benchmarks.data import FIXTURES
from tests.benchmarks import seeded_play


def in_another_process(episodes, hash_seed):
    done = subprocess.run(
        [sys.executable, "-m", seeded_play.__name__, json.dumps(episodes)],
        cwd=FIXTURES.parent,
        env={**os.environ, "PYTHONHASHSEED": str(hash_seed)},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)


@pytest.mark.parametrize("hash_seed", [1, 2])
def test_games_and_tickets(hash_seed):
    episodes = [(name, seed) for name in ("game2048", "millionaire", "ticket_router") for seed in range(10)]
    here = [seeded_play.transcript(*episode) for episode in episodes]
    assert in_another_process(episodes[::-1], hash_seed) == here[::-1]
    assert len(set(here)) == len(episodes)


@pytest.mark.skipif(not engine.is_installed(), reason=engine.INSTALL)
def test_alfworld():
    # The engine lists objects from sets, and this player opens the places that hold several.
    here = seeded_play.transcript("alfworld", 5)
    assert ", and a " in here
    hash_seed = 2 if os.environ.get("PYTHONHASHSEED") == "1" else 1
    assert in_another_process([("alfworld", 5)], hash_seed) == [here]
