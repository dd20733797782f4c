"""`python -m tools.soak` keeps `s1a proxy` under load while its decision server is killed, hung and restored in turn.

It exits 1 unless no request fails, memory and open files are flat, decisions resume by themselves, and the first
decided turn can still be referred to at the end. Then `busy` gives `embed` more turns than it can decide, and `drift`
takes an audited site through a drift and a reload every second.
"""

import argparse
import asyncio
import math
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

import psutil

from tools.overhead.contest import Row
from tools.soak import busy, drift, processes
from tools.soak.clients import client, decided_turn, half_sender, status_of

CHAT_SECONDS, DECISION_SECONDS = 0.6, 0.1
CYCLE_SECONDS = 150
CYCLE = (("up", 0.1), ("killed", 0.15), ("restored", 0.3), ("hung", 0.15), ("restored", 0.3))
# The kept responses have to reach their limit early, or their growth would hide any other.
FLAGS = ("--log=turns.jsonl", "--check=0.05", "--response-memory=1")
MORE_MB = 3  # in five minutes that is some 250 bytes a request, and one request has 2,000


class Phase(NamedTuple):
    name: str
    start: float
    end: float


class Reading(NamedTuple):
    at: float
    mb: float
    files: int


async def upset(decider, start_decider, seconds):
    phases = []
    cycles = max(1, round(seconds / CYCLE_SECONDS))
    for name, share in CYCLE * cycles:
        if name == "killed":
            decider.kill()
            decider.wait()
        elif name == "hung":
            decider.send_signal(signal.SIGSTOP)
        elif decider.poll() is None:
            decider.send_signal(signal.SIGCONT)
        else:
            decider = await asyncio.to_thread(start_decider)
        start = time.monotonic()
        await asyncio.sleep(share * seconds / cycles)
        phases.append(Phase(name, start, time.monotonic()))
    return phases


async def watch(process, readings):
    while True:
        readings.append(Reading(time.monotonic(), process.memory_info().rss / 2**20, process.num_fds()))
        await asyncio.sleep(0.25)


async def soak(seconds, clients):
    results, readings = [], []
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(processes.models(chat_port := processes.free_port(), folder, CHAT_SECONDS))
        decision_port = processes.free_port()

        def start_decider():
            return stack.enter_context(processes.models(decision_port, folder, 0, DECISION_SECONDS))

        decider, port = start_decider(), processes.free_port()
        proxy = stack.enter_context(processes.proxy(port, folder, chat_port, decision_port, *FLAGS))
        url = f"http://127.0.0.1:{port}/v1"
        follow_up = await decided_turn(url)
        tasks = [asyncio.create_task(client(url, seed, results)) for seed in range(clients)]
        tasks.append(asyncio.create_task(half_sender(port)))
        tasks.append(asyncio.create_task(watch(psutil.Process(proxy.pid), readings)))
        phases = await upset(decider, start_decider, seconds)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        followed = await status_of(url, follow_up)
        proxy.terminate()
        return results, readings, phases, followed, proxy.wait()


def rows(results, readings, phases, followed, status):
    failures = Counter(result.failure for result in results if result.failure)
    for failure, count in failures.most_common(5):
        print(f"{count} times: {failure}")
    print(f"{len(results):,} requests:", dict(Counter(result.reason for result in results)))
    yield Row("failed requests", failures.total(), at_most=0)
    yield Row("seconds for the slowest", max(result.seconds for result in results))
    yield Row("the proxy's exit status", abs(status), at_most=0)
    yield Row("HTTP status on going on from the first decided turn", followed, at_most=200)
    for phase in phases:
        sure = [one for one in results if one.kind == "sure" and phase.start <= one.started < phase.end]
        name = f"{phase.name} at {phase.start - phases[0].start:.0f} s"
        if phase.name in ("killed", "hung"):  # what began just before its end may have been answered after it
            first_half = [one for one in sure if one.started < (phase.start + phase.end) / 2]
            yield Row(f"{name}: share that fell back", share(first_half, "fallback", "breaker_open"), at_least=1)
            continue
        late = [one for one in sure if one.started > phase.end - (phase.end - phase.start) / 4]
        settled = [one for one in late if one.started + one.seconds < phase.end]
        yield Row(f"{name}: share decided in its last quarter", share(settled, "decided"), at_least=0.99)
        first = min((one.started for one in sure if one.reason == "decided"), default=math.nan)
        yield Row(f"{name}: seconds to the first decision", first - phase.start)
    # The same phase of the first and the last cycle, or with one cycle, the ends of its two recoveries.
    restored = [phase for phase in phases if phase.name == "restored"]
    early, late = (at_end_of(phase, readings) for phase in (restored[len(restored) > 2], restored[-1]))
    print(f"memory: {early.mb:.1f} MB at {early.at - phases[0].start:.0f} s, {late.mb:.1f} MB at the end")
    yield Row("more MB at the end", late.mb - early.mb, at_most=MORE_MB)
    yield Row("open files at the end, against then", late.files / early.files, at_most=1.25)


def share(results, *reasons):
    return statistics.fmean(one.reason in reasons for one in results) if results else math.nan


def at_end_of(phase, readings):
    last = [one for one in readings if phase.end - (phase.end - phase.start) / 4 < one.at <= phase.end]
    return Reading(phase.end, *(statistics.median(getattr(one, name) for one in last) for name in ("mb", "files")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--clients", type=int, default=64)
    args = parser.parse_args()
    found = list(rows(*asyncio.run(soak(args.seconds, args.clients))))
    found += asyncio.run(busy.rows(args.clients))
    found += asyncio.run(drift.rows(args.clients, args.seconds / 5))
    print(*found, sep="\n")
    return int(not all(row.met for row in found))


sys.exit(main())
