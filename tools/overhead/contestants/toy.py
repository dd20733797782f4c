"""What the contestants share. Each runs as a script in its own environment: `python NAME.py EPISODES STEPS`."""

import json
import resource
import sys
import time
from pathlib import Path


def report(started, episodes, steps, *, acts, score, **more):
    """Check that the work was really done, and print its cost."""
    seconds = time.perf_counter() - started
    if acts != episodes * steps or score != 1:
        sys.exit(f"wrong work: {acts} acts in place of {episodes * steps}, and a score of {score}")
    print(json.dumps({"seconds": seconds, "peak_mb": peak_mb(), **more}))


def peak_mb():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux, ru_maxrss starts at the peak of the process that started this one.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10


def sizes():
    return int(sys.argv[1]), int(sys.argv[2])
