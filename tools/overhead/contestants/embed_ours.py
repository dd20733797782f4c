"""`python embed_ours.py TABLE VECTORS` runs `s1a audit`, and times the making of its vectors and n-grams."""

import contextlib
import io
import json
import sys
import time
from collections import Counter

import numpy as np

from pytest_s1a.cli.main import main
from pytest_s1a.models.local import embed

seconds, vectors = Counter(), []


def timed(step):
    def run(*arguments):
        started = time.perf_counter()
        result = step(*arguments)
        seconds[step.__name__] += time.perf_counter() - started
        vectors.extend([result.vector] if result else [])
        return result

    return run


embed.Embed.remember, embed.features_of = timed(embed.Embed.remember), timed(embed.features_of)
started = time.perf_counter()
with contextlib.redirect_stdout(io.StringIO()):
    status = main(["audit", sys.argv[1]])
audit_seconds = time.perf_counter() - started
np.save(sys.argv[2], vectors)
times = {"seconds": seconds["remember"] - seconds["features_of"], "with_ngrams": seconds["remember"]}
print(json.dumps(times | {"audit_seconds": audit_seconds}))
sys.exit(status)
