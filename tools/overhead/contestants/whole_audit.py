"""`python whole_audit.py ARGUMENT…` times one `s1a audit`, with its imports and the loading of the encoder."""

import contextlib
import importlib
import io
import json
import sys
import time

started = time.perf_counter()
with contextlib.redirect_stdout(io.StringIO()) as output:
    status = importlib.import_module("pytest_s1a.cli.main").main(["audit", *sys.argv[1:], "--format=json"])
audit = json.loads(output.getvalue())
times = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time()}
print(json.dumps({"calls": audit["calls"], "replaced": audit["replaceable"]["calls"], **times}))
sys.exit(status)
