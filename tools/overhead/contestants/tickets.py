"""What the contestants on labelled cases share. Each runs as `python NAME.py CASES IN_FLIGHT MODEL`.

MODEL is `instant`, a model in the process, or the wire on which to ask the server that the environment names.
"""

import json
import sys
import time

import toy

QUEUES = ("account", "billing", "delivery", "returns", "technical")
WARM_UPS = 10  # cases of an untimed run that does the imports; an interval takes so many
QUESTION = "Which queue should handle this ticket?"


def arguments():
    return int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]


def labelled(count):
    text = "I ordered a kettle last week, and have heard nothing since. Could someone look into it for me?"
    return [(f"Ticket {number}: {text}", QUEUES[number % len(QUEUES)]) for number in range(count)]


def report(started, *, answered, accuracy, **more):
    """Check that the work was really done, and print its cost. The instant models always take the first queue."""
    seconds, (count, _, model) = time.perf_counter() - started, arguments()
    if answered != count or round(accuracy, 6) != (1 / len(QUEUES) if model == "instant" else 1):
        sys.exit(f"wrong work: {answered} answers in place of {count}, and an accuracy of {accuracy}")
    print(json.dumps({"seconds": seconds, "peak_mb": toy.peak_mb(), **more}))
