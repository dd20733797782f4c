"""`python embed_ours.py TABLE VECTORS` runs `s1a audit`, and times the two steps that turn its texts into vectors."""

import contextlib
import io
import json
import sys
import time

import numpy as np

from pytest_s1a.audit import learning
from pytest_s1a.cli.main import main

seconds, results = [], {}


def timed(step):
    def run(*arguments):
        started = time.perf_counter()
        results[step.__name__] = result = step(*arguments)
        seconds.append(time.perf_counter() - started)
        return result

    return run


learning.read, learning.encode = timed(learning.read), timed(learning.encode)
started = time.perf_counter()
with contextlib.redirect_stdout(io.StringIO()):
    status = main(["audit", sys.argv[1]])
audit_seconds = time.perf_counter() - started
np.save(sys.argv[2], [call.vector for call in results["encode"]])
print(json.dumps({"seconds": sum(seconds), "audit_seconds": audit_seconds}))
sys.exit(status)
