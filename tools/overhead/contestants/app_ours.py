"""The whole path: a pytest item, the endpoint, the provider behind it, a cassette, a job folder and the table."""

import contextlib
import io
import json
import os
from pathlib import Path

import app
import pytest
from stopwatch import Stopwatch

BENCHMARK = """
import app, pytest
from pytest_s1a import Scenario

@pytest.mark.s1a(Scenario("tickets", samples=app.TASKS, score_range=(0, 1)))
def test_tickets(run_app, slot_model, sample):
    run_app(slot_model, lambda endpoint: app.route(sample["text"]), score=lambda queue: queue == sample["queue"])
"""

Path("test_tickets.py").write_text(BENCHMARK)
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
stopwatch = Stopwatch()
with contextlib.redirect_stdout(io.StringIO()):
    pytest.main(["-q", "-ps1a", "-pbenchmark", "-pxdist", "--model=llm", "--s1a-json=run.json"], [stopwatch])
(row,) = json.loads(Path("run.json").read_text())["rows"]
app.report(stopwatch.started, answered=row["episodes"] - 1, score=row["score"])
