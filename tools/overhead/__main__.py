"""`python -m tools.overhead [PART…]` prints each measurement beside its target, and exits 1 if one is missed.

A part is a module of this package whose `measure()` yields a `contest.Row` for each figure.

- The toy episode calls one async tool on an instant model. Steps are timed in episodes of 150.
- The ideal rate is 64 calls in 300 ms. The empty pytest run loads pytest-benchmark, xdist and anyio.
- `embed` uses the float32 build, since an int8 one's vectors depend on their batch.
- `proxy` sends plain chat requests to an instant provider, from one client for time and 32 for rate. Each ratio is
  against the better of LiteLLM's usual and pass-through routes, on one worker.
- `arms` plays 2048 against instant servers. `live` plays blackjack against a 400 ms one, start-up included, and its
  "serial" is the sum of the server's waits.
- `agent_audit` makes up a log. The manual's figure is from τ-bench's airline runs of gpt-4o, given in S1A_AGENT_LOG.
"""

import importlib
import sys
import time
import traceback

PARTS = (
    "episodes",
    "app",
    "arms",
    "live",
    "replay",
    "commands",
    "start_up",
    "cases",
    "logs",
    "agent_log",
    "agent_audit",
    "embed",
    "proxy",
    "decided",
)


def misses_of(part):
    """A part that breaks is a miss, and the others still run."""
    try:
        for row in importlib.import_module(f"tools.overhead.{part}").measure():
            print(f"  {row}", flush=True)
            if not row.met:
                yield f"{part}: {row}"
    except Exception as error:
        traceback.print_exc()
        yield f"{part}: NOT MEASURED ({type(error).__name__})"


def main(names):
    if unknown := set(names) - set(PARTS):
        sys.exit(f"Unknown part {min(unknown)}. The parts: {', '.join(PARTS)}.")
    misses = []
    for part in names or PARTS:
        print(f"{part}:", flush=True)
        started = time.perf_counter()
        misses += misses_of(part)
        print(f"  ({time.perf_counter() - started:.0f} s)", flush=True)
    print("\n".join(misses) or "Every target is met.")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
