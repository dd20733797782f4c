"""The measurements that need an HTTP model: a loopback server on Jev's wire."""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx

from pytest_s1a import Question
from pytest_s1a.core.episode import RowKey
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.registry import Registry
from pytest_s1a.storage.load import read_rows
from pytest_s1a.transport.cassettes.selector import CassetteSelector
from pytest_s1a.transport.cassettes.store import CassetteStore
from tests.servers import Server, acting, first_option, picking
from tools.overhead.contest import ROOT, environment

SERVER_SECONDS = 0.4


def replay_seconds(calls, repeats):
    """Opening a cassette, and then matching, validating and entering each of its calls."""
    questions = {"act": Question("choice", "Choose well. " * 50, {"stand": "take no card", "hit": "take a card"})}

    async def play(mode):
        started = time.perf_counter()
        selector = CassetteSelector(
            CassetteStore(Path(folder), shown_from=ROOT), mode, RowKey("toy", "", "jev"), 0, str
        )
        client = ModelClient(Registry({"jev": {"url": server.url}}), "jev", selector=selector)
        for number in range(calls):
            await client.ask({"number": number}, questions)
        client.connection.traffic.seal("done", None, {})
        return time.perf_counter() - started

    with closing(Server(first_option, "/v1/systemone")) as server, tempfile.TemporaryDirectory() as folder:
        asyncio.run(play("record"))
        return statistics.median(asyncio.run(play("replay")) for _ in range(repeats))


def slow_server():
    server = Server(picking(lambda state, question: "hit" if state["your_total"] < 17 else "stand"), "/v1/systemone")
    server.delay = SERVER_SECONDS
    return closing(server)


def own_ms_per_step(repeats):
    """For each arm, what a step of 2048 takes outside the model's call, in games of up to 150."""
    decider = Server(first_option, "/v1/systemone")
    chat = Server(acting(lambda view: next(iter(view["options"]))), "/v1")
    with closing(decider), closing(chat), tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "benchmarks/game2048", "-q", "--model=llm,jev", "--s1a-http=live"]
        command += [f"--s1a-episodes={repeats}", f"--s1a-results={folder}"]
        models = {"TYPESAFE_BASE_URL": decider.origin, "OPENAI_BASE_URL": chat.url, "S1A_CHAT_MODEL": "instant"}
        subprocess.run(command, cwd=ROOT, env=environment(folder) | models, stdout=subprocess.DEVNULL, check=True)
        return {
            row.key.model: statistics.median((one.seconds - one.waited) / one.steps * 1000 for one in row.outcomes)
            for row in read_rows([folder])
        }


def live_hands(server, hands, workers):
    """The run's seconds, start-up included, and its row."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "benchmarks/blackjack", "-q", "--model=jev", "--s1a-http=live"]
        command += [
            f"--s1a-episodes={hands}",
            f"-n{workers}",
            f"--s1a-results={folder}",
            f"--s1a-json={folder}/run.json",
        ]
        started = time.perf_counter()
        env = {**environment(folder), "TYPESAFE_BASE_URL": server.origin}
        subprocess.run(command, cwd=ROOT, env=env, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started, json.loads(Path(folder, "run.json").read_text())["rows"][0]


def bare_client_ms(server, calls):
    """The median latency of the server's last request, sent again by a plain httpx client."""

    async def measure():
        async with httpx.AsyncClient(trust_env=False) as client:
            for _ in range(calls):
                started = time.perf_counter()
                (await client.post(server.url, content=body)).raise_for_status()
                latencies.append(time.perf_counter() - started)

    body, latencies = server.bodies[-1], []
    asyncio.run(measure())
    return statistics.median(latencies) * 1000
