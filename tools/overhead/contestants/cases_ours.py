"""A whole pytest run: the table is read, each call recorded, and the job folder, the table and the JSON are written."""

import contextlib
import csv
import io
import json
import os
import time
from pathlib import Path

import pytest
import tickets

BENCHMARK = """
import pytest
from pytest_s1a import Scenario, read_cases

@pytest.mark.s1a(Scenario("tickets", rules={question!r}, episodes=1, score_range=(0, 1)))
def test_tickets(evaluate, slot_model):
    assert evaluate(slot_model, read_cases("tickets.csv")).finished
"""


def run(count):
    """The row, and when its run began."""
    with Path("tickets.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("text", "label"), *tickets.labelled(count)])
    options = [f"--model={'first' if model == 'instant' else model}", f"--s1a-concurrency={in_flight}"]
    options += ["--s1a-json=run.json", f"--s1a-cassettes=cassettes-{count}"]
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main(["-q", "-ps1a", "-pbenchmark", "-pxdist", *options])
    return json.loads(Path("run.json").read_text())["rows"][0], started


count, in_flight, model = tickets.arguments()
Path("test_tickets.py").write_text(BENCHMARK.format(question=tickets.QUESTION))
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
run(tickets.WARM_UPS)
row, started = run(count)
metrics = row["metrics"]
tickets.report(
    started,
    answered=metrics["observed"] - metrics["failures"],
    accuracy=row["score"],
    p50_ms=metrics["p50_ms"],
    p95_ms=metrics["p95_ms"],
    mean_ms=row["seconds"] / count * 1000,
)
