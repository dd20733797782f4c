"""`python -m tools.log_memory [MB]`: the memory and CPU time that it takes to find the sites of a log."""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.audit.sites.found import find_sites
from tests.audit.logs.made import pair

WORDS = [f"{a}{b}{c}" for a in "bdklmnprst" for b in ("a", "e", "io", "ou") for c in ("ck", "ld", "ng", "st")]
# The text before the first entry, between two, and after the last.
LAYOUTS = {"lines": ("", "\n", "\n"), "one-line list": ('{"data": [', ",", "]}"), "batch": ("", "\n", "\n")}


def entries(layout):
    """Short calls, which cost the most for their size: no two alike, and every other with its text in the prompt."""
    rng = random.Random(0)
    for number in count():
        text = " ".join(rng.choices(WORDS, k=150))
        system, user = (f"Route this ticket: {text}", "Go.") if number % 2 else (f"Route ticket {number}.", text)
        one = pair(user, rng.choice(WORDS[:9]), system=system, id=f"call-{number}")
        if layout == "batch":
            yield {"custom_id": str(number), "body": one["request"]}
            yield {"custom_id": str(number), "response": {"body": one["response"]}}
        else:
            yield one


def write(path, layout, size):
    start, between, end = LAYOUTS[layout]
    with path.open("w") as file:
        for number, entry in enumerate(entries(layout)):
            size -= file.write((between if number else start) + json.dumps(entry))
            if size <= 0:
                break
        file.write(end)


def measure(path):
    log = read_logs(path)
    sites = find_sites(log)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{path.name}: {log.calls:,} calls, {len(sites)} sites, {peak:.0f} MB, {time.process_time():.0f} CPU s")


if __name__ == "__main__":
    given = sys.argv[1] if sys.argv[1:] else "1024"
    if not given.isdigit():
        measure(Path(given))
        sys.exit()
    for layout in LAYOUTS:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, layout), layout, int(given) * 2**20)
            subprocess.run([sys.executable, "-m", "tools.log_memory", Path(folder, layout)], check=True)
