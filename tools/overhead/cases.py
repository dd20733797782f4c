"""Labelled cases: many in flight against a slow server, and one after another on an instant model."""

import json
import statistics
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tools.overhead import contest
from tools.overhead.contest import Row

CASES, IN_FLIGHT, SERVER_SECONDS = 3000, 64, 0.3
WARM_UPS = 10  # as in contestants/tickets.py
OPENAI = "openai==3.76.1"
PYDANTIC = ("pydantic-evals-openai", *contest.PYDANTIC[1:], OPENAI)
INSPECT = ("inspect-ai-openai", *contest.INSPECT[1:], OPENAI)


def measure():
    pydantic, inspect = contest.peer_python(*PYDANTIC), contest.peer_python(*INSPECT)
    yield from instant(pydantic)
    yield from in_flight(pydantic, inspect)


def instant(pydantic):
    ours = partial(contest.run, "cases_ours")
    runs = contest.in_turns(
        {
            "ours": partial(ours, CASES, 1, "instant"),
            "pydantic": partial(contest.run, "cases_pydantic_evals", CASES, 1, "instant", python=pydantic),
        }
    )

    def median(name, figure):
        return statistics.median(run[figure] for run in runs[name])

    each, theirs = median("ours", "seconds") / CASES, median("pydantic", "seconds") / CASES
    yield Row("ms a case, instant model", each * 1000)
    yield Row("ms a case, pydantic-evals", theirs * 1000)
    yield Row("a case, against pydantic-evals", each / theirs, at_most=1 / 3)
    ten = ours(10 * CASES, 1, "instant")
    yield Row("ten times the cases, time a case", ten["seconds"] / (10 * CASES) / each, at_most=1.25)
    yield Row("ten times the cases, more MB", ten["peak_mb"] - median("ours", "peak_mb"), at_most=100)


def in_flight(pydantic, inspect):
    """Once each: a run is thousands of calls, and the peers take a minute."""
    ideal = IN_FLIGHT / SERVER_SECONDS
    peers = {
        "pydantic-evals": live("cases_pydantic_evals", "llm", pydantic),
        "Inspect AI": live("cases_inspect", "llm", inspect),
    }
    for name, run in peers.items():
        yield Row(f"{name}, cases a second", CASES / run["seconds"])
        yield Row(f"{name}, MB", run["peak_mb"])
    for model in ("jev", "llm"):
        run = live("cases_ours", model, sys.executable)
        yield Row(f"{model}, cases a second", CASES / run["seconds"])
        yield Row(f"{model}, share of the ideal rate, the whole run", CASES / run["seconds"] / ideal, at_least=0.9)
        yield Row(f"{model}, that share from the first request to the last reply", CASES / run["span"] / ideal)
        for name, peer in peers.items():
            yield Row(f"{model}, seconds against {name}", run["seconds"] / peer["seconds"], at_most=1)
        yield Row(f"{model}, MB", run["peak_mb"], at_most=250)
        # The mean is that of the row's seconds, from which a speed-up is worked out.
        served = [1000 * seconds for seconds in run["served"]]
        own = {"p50": statistics.median(served), "p95": statistics.quantiles(served, n=20)[-1]}
        for name, ms in (own | {"mean": statistics.fmean(served)}).items():
            over = (run[f"{name}_ms"] / ms - 1) * 100
            yield Row(f"{model}, {name} latency, % over the server's own", over, at_least=0, at_most=3)


def live(script, model, python):
    with serving(SERVER_SECONDS) as origin:
        run = contest.run(script, CASES, IN_FLIGHT, model, python=python, env=pointed_at(origin))
        server = json.load(build_opener(ProxyHandler({})).open(origin))
    calls = server["calls"][WARM_UPS:]  # when each came, and when it was answered
    work = len(calls), server["tickets"], server["in_flight"]
    if work[:2] != (CASES, CASES) or work[2] > IN_FLIGHT:
        raise RuntimeError("{} made {} calls on {} tickets, with {} in flight".format(script, *work))
    return run | {"served": [end - start for start, end in calls], "span": calls[-1][1] - min(calls)[0]}


def pointed_at(origin):
    return {
        "TYPESAFE_BASE_URL": origin,
        "OPENAI_BASE_URL": f"{origin}/v1",
        "OPENAI_API_KEY": "none",
        "S1A_CHAT_MODEL": "toy",
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def serving(seconds):
    command = [sys.executable, Path(__file__).with_name("case_server.py"), str(seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()
