"""What the contestants share. Each runs as a script in its own environment: `python NAME.py EPISODES STEPS`."""

import json
import resource
import sys
import time


def report(started, episodes, steps, *, acts, score, **more):
    """Check that the work was really done, and print its cost."""
    seconds = time.perf_counter() - started
    if acts != episodes * steps or score != 1:
        sys.exit(f"wrong work: {acts} acts in place of {episodes * steps}, and a score of {score}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"seconds": seconds, "peak_mb": peak, **more}))


def sizes():
    return int(sys.argv[1]), int(sys.argv[2])
