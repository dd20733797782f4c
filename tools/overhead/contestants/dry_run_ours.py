"""`python dry_run_ours.py SMALL LARGE` gives the CPU seconds for LARGE: of parsing it, reading it and a dry run."""

import contextlib
import io
import json
import sys
import time
from pathlib import Path

from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.cli.main import main


def parse(path):
    with Path(path).open(encoding="utf-8") as lines:
        return sum(1 for line in lines if json.loads(line))


def read(path):
    """Read a log as a survey does: once to count its calls, and twice more."""
    log = read_logs(path)
    return min(sum(1 for _ in log) for _ in range(2))


def dry_run(path):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(["audit", path, "--dry-run", "--format=json"])
    audit = json.loads(output.getvalue())
    return audit["calls"] if not status and 0 < audit["decidable"]["calls"] < 1 else None


small, large = sys.argv[1:]
seconds = {}
calls = set()
for work in (parse, read, dry_run):
    work(small)  # does the imports
    started = time.process_time()
    calls.add(work(large))
    seconds[work.__name__] = time.process_time() - started
if len(calls) != 1:
    sys.exit(f"wrong work: they counted {calls} calls")
print(json.dumps(seconds))
