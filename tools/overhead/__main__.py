"""`python -m tools.overhead [PART…]` prints each measurement beside its target, and exits 1 if one is missed."""

import statistics
import subprocess
import sys
import tempfile
import time

from tools.overhead import contest, wire
from tools.overhead.contest import BARE, INSPECT, OURS, PYDANTIC, ROOT

REPEATS = 3
CONTESTANTS = (OURS, BARE, INSPECT, PYDANTIC)


def medians(contestants, episodes, steps):
    """The contestants take turns, so that a drift in the machine's speed reaches them all."""
    runs = [{name: contest.run(name, episodes, steps) for name in contestants} for _ in range(REPEATS)]

    def median(name, figure):
        return statistics.median(figure(run[name]) for run in runs)

    return median


def ms_per(units):
    return lambda run: run["seconds"] / units * 1000


def peers():
    for name in CONTESTANTS:  # writes the bytecode
        contest.run(name, 1, 1)
    short, long = medians(CONTESTANTS, 500, 1), medians(CONTESTANTS, 3, 150)
    episode = {name: short(name, ms_per(500)) for name in CONTESTANTS}
    step = {name: long(name, ms_per(450)) for name in CONTESTANTS}
    for what, figures in (("one-act episode", episode), ("step of 150", step)):
        print(f"ms per {what}:", ", ".join(f"{name} {ms:.2f}" for name, ms in figures.items()))
    yield "episode, against Inspect", episode[OURS] / episode[INSPECT], 1 / 3
    yield "episode, against pydantic-evals", episode[OURS] / episode[PYDANTIC], 1.3
    yield "step, against the faster peer", step[OURS] / min(step[INSPECT], step[PYDANTIC]), 1 / 3

    for what, small, large, units, before in (
        ("1,500 steps against 150", long, medians([OURS], 1, 1500), 1500, step[OURS]),
        ("5,000 episodes against 500", short, medians([OURS], 5000, 1), 5000, episode[OURS]),
    ):
        yield f"{what}, time per unit", large(OURS, ms_per(units)) / before, 1.25
        yield f"{what}, more MB", large(OURS, lambda run: run["peak_mb"]) - small(OURS, lambda run: run["peak_mb"]), 100

    imported = long(BARE, lambda run: run["imported_at"] - run["started_at"])
    print(f"seconds to import bare openJiuwen: {imported:.2f}")
    yield (
        "seconds to the end of the first episode",
        long(OURS, lambda run: run["first_episode_at"] - run["started_at"]),
        imported + 1,
    )


def commands():
    def seconds(*words):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", *words], cwd=ROOT, env=env, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started

    baseline = "benchmarks/baseline.json"
    with tempfile.TemporaryDirectory() as folder:
        env = contest.environment(folder)
        for name, words in {
            "pytest benchmarks --collect-only": ("pytest", "benchmarks", "--collect-only", "-q"),
            "s1a list": ("pytest_s1a.cli", "list"),
            "s1a table": ("pytest_s1a.cli", "table", baseline),
            "s1a compare": ("pytest_s1a.cli", "compare", baseline, baseline),
        }.items():
            seconds(*words)
            yield f"seconds for {name}", statistics.median(seconds(*words) for _ in range(REPEATS)), 2


def replay():
    yield "ms per call, replaying 5,000", wire.replay_seconds(5000, REPEATS) / 5, 1


def arms():
    print("own ms per step:", ", ".join(f"{arm} {ms:.1f}" for arm, ms in wire.own_ms_per_step(REPEATS).items()))
    return ()  # there is no target


def live():
    with wire.slow_server() as server:
        serial, row = wire.live_hands(server, 500, 0)  # once: it is five minutes of waiting for the server
        bare = wire.bare_client_ms(server, 25)
        print(f"median decision: ours {row['decision_ms_p50']:.1f} ms, a bare client {bare:.1f} ms")
        yield "decision latency, % off a bare client's", abs(row["decision_ms_p50"] / bare - 1) * 100, 1
        parallel = statistics.median(wire.live_hands(server, 500, 8)[0] for _ in range(REPEATS))
        print(f"500 live hands: serial {serial:.0f} s, -n 8 {parallel:.0f} s, {serial / parallel:.1f} times as fast")
        yield "500 live hands, -n 8 against serial", parallel / serial, 1 / 4


PARTS = {part.__name__: part for part in (peers, commands, replay, arms, live)}


def main(names):
    if unknown := set(names) - set(PARTS):
        sys.exit(f"Unknown part {min(unknown)}. The parts: {', '.join(PARTS)}.")
    missed = False
    for name in names or PARTS:
        for what, value, limit in PARTS[name]():
            print(f"  {what}: {value:.3g}, at most {limit:.3g}: {'met' if value <= limit else 'MISSED'}", flush=True)
            missed |= value > limit
    return int(missed)


sys.exit(main(sys.argv[1:]))
