"""The commands that play nothing, from start to exit."""

import subprocess
import sys
import tempfile
import time
from statistics import median

from tools.overhead.contest import REPEATS, ROOT, Row, environment

BASELINE = "benchmarks/baseline.json"
COMMANDS = {
    "pytest benchmarks --collect-only": ("pytest", "benchmarks", "--collect-only", "-q"),
    "s1a list": ("pytest_s1a.cli", "list"),
    "s1a table": ("pytest_s1a.cli", "table", BASELINE),
    "s1a compare": ("pytest_s1a.cli", "compare", BASELINE, BASELINE),
}


def measure():
    for name, words in COMMANDS.items():
        seconds(words)  # writes the bytecode
        yield Row(f"seconds for {name}", median(seconds(words) for _ in range(REPEATS)), at_most=2)


def seconds(words):
    with tempfile.TemporaryDirectory() as folder:
        command, started = [sys.executable, "-m", *words], time.perf_counter()
        subprocess.run(command, cwd=ROOT, env=environment(folder), stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started
