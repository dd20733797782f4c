"""`python audit_ours.py OPTION FILE…` audits each file in turn and times the last: the others do the imports."""

import contextlib
import io
import json
import sys
import time

import toy

from pytest_s1a.cli.main import main

option, *files = sys.argv[1:]
for file in files:
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(["audit", file, option, "--format=json"])
seconds, audit = time.perf_counter() - started, json.loads(output.getvalue())
(site,) = audit["sites"]
if status or audit["decidable"]["calls"] != 1 or site["asked"] != (0 if option == "--dry-run" else audit["calls"]):
    sys.exit(f"wrong work: {audit}")
print(json.dumps({"seconds": seconds, "peak_mb": toy.peak_mb(), "calls": audit["calls"]}))
