"""The whole path: a pytest item, a DeepAgent, a job folder, and the table at the end."""

import contextlib
import io
import json
import os
from pathlib import Path

import pytest
import toy
from stopwatch import Stopwatch

BENCHMARK = """
import pytest
from pytest_s1a import Scenario, View

class Counter:
    def __init__(self, steps):
        self.left = steps

    async def observe(self):
        return View({{"left": self.left}}, {{"move": None, "stay": None}} if self.left else {{}}, float(not self.left))

    async def act(self, key):
        self.left -= 1

@pytest.mark.s1a(Scenario("toy", rules="Move.", episodes={episodes} + 1, max_steps={steps}))
def test_toy(play, slot_model, seed):
    assert play(slot_model, Counter({steps} if seed else 1)).finished
"""

episodes, steps = toy.sizes()
Path("test_toy.py").write_text(BENCHMARK.format(episodes=episodes, steps=steps))
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
stopwatch = Stopwatch()
with contextlib.redirect_stdout(io.StringIO()):
    pytest.main(["-q", "-ps1a", "-pbenchmark", "-pxdist", "--model=first", "--s1a-json=run.json"], [stopwatch])
(row,) = json.loads(Path("run.json").read_text())["rows"]
acts = round(row["steps"] * row["episodes"]) - 1
toy.report(
    stopwatch.started, episodes, steps, acts=acts, score=row["score"], first_episode_at=stopwatch.first_episode_at
)
