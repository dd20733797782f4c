"""Opening a long cassette, and then matching, validating and entering each of its calls."""

import asyncio
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from pytest_s1a import Question
from pytest_s1a.core.episode import RowKey
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.recording.cassettes.selector import CassetteSelector
from pytest_s1a.recording.cassettes.store import CassetteStore
from pytest_s1a.recording.client import RecordedClient
from tests.servers import Server, first_option
from tools.overhead.contest import REPEATS, ROOT, Row

CALLS = 5000
QUESTIONS = {"act": Question("choice", "Choose well. " * 50, {"stand": "take no card", "hit": "take a card"})}


def measure():
    with closing(Server(first_option, "/v1/systemone")) as server, tempfile.TemporaryDirectory() as folder:
        asyncio.run(play(server, Path(folder), "record"))
        seconds = median(asyncio.run(play(server, Path(folder), "replay")) for _ in range(REPEATS))
    yield Row(f"ms a call, replaying {CALLS:,}", seconds / CALLS * 1000, at_most=1)


async def play(server, folder, mode):
    started = time.perf_counter()
    selector = CassetteSelector(CassetteStore(folder, shown_from=ROOT), mode, RowKey("toy", "", "jev"), 0, str)
    client = RecordedClient(Models.find(Registry({"jev": {"url": server.url}}), "jev"), selector=selector)
    for number in range(CALLS):
        await client.ask({"number": number}, QUESTIONS)
    client.connection.traffic.seal("done", None, {})
    return time.perf_counter() - started
