"""Blackjack against a loopback server that takes 400 ms: the latency that we report, and what `-n 8` gains."""

import asyncio
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from statistics import median

import httpx

from pytest_s1a.storage.load import read_rows
from tests.servers import Server, picking
from tools.overhead.contest import ROOT, Row, environment

SERVER_SECONDS = 0.4
HANDS = 500


def measure():
    server = Server(picking(lambda state, question: "hit" if state["your_total"] < 17 else "stand"), "/v1/systemone")
    server.delay = SERVER_SECONDS
    with closing(server):
        ours, bare = play(server, hands=10, workers=0)[1].decision_ms_p50, asyncio.run(bare_client_ms(server, calls=15))
        yield Row("ms a decision, as reported", ours)
        yield Row("ms a decision, by a bare client", bare)
        yield Row("the reported latency, % off the bare client's", abs(ours / bare - 1) * 100, at_most=1)
        before = len(server.bodies)
        seconds, _ = play(server, hands=HANDS, workers=8)
        # No serial run can be shorter than the server's waits, so the true gain is a little larger.
        serial = (len(server.bodies) - before) * SERVER_SECONDS
        yield Row(f"seconds for {HANDS} live hands with -n 8", seconds)
        yield Row("times as fast as the server's waits, one after another", serial / seconds, at_least=4)


def play(server, hands, workers):
    """The run's seconds, start-up included, and its row."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "benchmarks/blackjack", "-q", "--model=jev", "--s1a-http=live"]
        command += [f"--s1a-episodes={hands}", f"-n{workers}", f"--s1a-results={folder}"]
        env, started = {**environment(folder), "TYPESAFE_BASE_URL": server.origin}, time.perf_counter()
        subprocess.run(command, cwd=ROOT, env=env, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started, read_rows([folder])[0]


async def bare_client_ms(server, calls):
    """The median latency of the server's last request, sent again by a plain httpx client."""
    body, latencies = server.bodies[-1], []
    async with httpx.AsyncClient(trust_env=False) as client:
        for _ in range(calls):
            started = time.perf_counter()
            (await client.post(server.url, content=body)).raise_for_status()
            latencies.append(time.perf_counter() - started)
    return median(latencies) * 1000
