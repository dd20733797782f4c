"""How often the proxy stops a site that is within its margin, and how soon one that isn't: `make drift`.

Each run puts made-up traffic to the proxy's own detector, at the default margin and rate of checks. It exits 1 if
over 1 run in 100 is stopped within the margin.
"""

import argparse
import math
import sys
from collections import deque
from typing import NamedTuple

import numpy as np

from pytest_s1a.serve.proxy.drift import DEFAULT_CHECK, FALSE_STOPS, HORIZON, Detector

MARGIN = 0.02
HEALTHY = MARGIN / 2
_BLOCK = 50_000  # turns that are made at once


class Traffic(NamedTuple):
    """`changed` and `decided` are shares of all turns.

    With a `length`, conversations have that many turns on average, 50 go on at a time, and in one that goes wrong,
    every decided turn does. Each check's answer comes `late` checks after it was drawn, unless it is `failing`.
    """

    changed: float
    decided: float = 0.6
    length: int = 1
    failing: float = 0.0
    late: int = 0

    def turns(self, random):
        """Return a block's columns: whether a turn is decided, whether it is changed, and its conversation."""
        sizes = random.geometric(1 / self.length, _BLOCK // self.length)
        conversations = np.repeat(np.arange(len(sizes)), sizes)
        is_wrong = (random.random(len(sizes)) < self.changed / self.decided)[conversations]
        if self.length > 1:
            starts = np.cumsum(sizes) - sizes
            order = np.argsort(starts[conversations] + 50 * (np.arange(len(conversations)) - starts[conversations]))
            conversations, is_wrong = conversations[order], is_wrong[order]
        is_decided = random.random(len(conversations)) < self.decided
        return is_decided, is_decided & is_wrong, conversations + random.integers(2**62)


def play(detector, traffic, most, random):
    """Return how many turns were served until the stop, or `most`, and how many of them were drawn."""
    served = drawn = passed = 0
    waiting = deque()
    while served < most and not detector.has_drifted:
        decided, changed, conversations = traffic.turns(random)
        end = min(len(decided), most - served)
        at = -1
        # The gap to the next drawn turn is geometric, and its rate changes only with a check.
        for wait in _endless(random):
            rate = detector.rate
            gap = 1 if rate == 1 else 1 + int(wait / -math.log1p(-rate))
            if at + gap >= end or detector.has_drifted:
                break
            at += gap
            drawn += 1
            detector.count(gap)
            if not decided[at]:
                passed += 1
                continue
            if not (traffic.failing and random.random() < traffic.failing):
                waiting.append((bool(changed[at]), passed, int(conversations[at])))
            passed = 0
            if len(waiting) > traffic.late:
                detector.report(*waiting.popleft())
        served += at + 1 if detector.has_drifted else end
    return served, drawn


def _endless(random):
    while True:
        yield from random.exponential(size=1024).tolist()


def false_stops(traffic, runs, check=DEFAULT_CHECK, turns=HORIZON):
    """Return how many runs were stopped, and the share of turns that were drawn."""
    detectors = [Detector(MARGIN, check) for _ in range(runs)]
    played = np.array([play(one, traffic, turns, np.random.default_rng(seed)) for seed, one in enumerate(detectors)])
    return sum(one.has_drifted for one in detectors), played[:, 1].sum() / played[:, 0].sum()


def delays(traffic, runs, healthy_turns=0):
    """Return each run's turns from the change to the stop."""
    found = []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        detector = Detector(MARGIN, DEFAULT_CHECK)
        play(detector, traffic._replace(changed=HEALTHY), healthy_turns, random)
        found.append(play(detector, traffic, HORIZON, random)[0])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    kinds = {
        "single turns": Traffic(MARGIN),
        "conversations of 10": Traffic(MARGIN, length=10),
        "those, with half of the checks failing and the rest late": Traffic(MARGIN, length=10, failing=0.5, late=10),
    }
    most = 0
    for name, traffic in kinds.items():
        print(f"{name}:")
        for times in (0.5, 1):
            stops, drawn = false_stops(traffic._replace(changed=times * MARGIN), runs)
            most = max(most, stops)
            print(
                f"  {times:g} times the margin: {stops} of {runs} runs stopped, {drawn:.1%} of turns drawn", flush=True
            )
        for times in (2, 10):
            for healthy in (0, HORIZON):
                median, late = np.percentile(delays(traffic._replace(changed=times * MARGIN), runs, healthy), [50, 95])
                figures = f"stopped after {median:,.0f} turns (median), {late:,.0f} (95th percentile)"
                print(f"  {times} times the margin, after {healthy:,} healthy turns: {figures}", flush=True)
    return int(most > FALSE_STOPS * runs)


if __name__ == "__main__":
    sys.exit(main())
