"""`python -m tools.overhead [PART…]` prints each measurement beside its target, and exits 1 if one is missed.

A part is a module of this package whose `measure()` yields a `contest.Row` for each figure.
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
