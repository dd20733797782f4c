"""Cassettes and journals, and with them the models' replies, through a whole episode and on into a job folder."""

import json
import shutil
import uuid

from pytest_s1a import Scenario, View
from pytest_s1a.core.episode import RowKey
from pytest_s1a.core.settings import set_up
from pytest_s1a.decide.router import Router
from pytest_s1a.integrations.openjiuwen import jiuwen
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.recording import runtime
from pytest_s1a.recording.cassettes.selector import CassetteSelector
from pytest_s1a.recording.cassettes.store import CassetteStore
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.play import play
from pytest_s1a.storage.jobs import Job
from tests.servers import Server, acting, first_option
from tools.fuzz.checks import harmless, refusal_allowed, s1a


class _TwoSteps:
    def __init__(self):
        self.left = 2

    def observe(self):
        return View({"left": self.left}, {"on": None, "off": None} if self.left else {}, -self.left, expected="on")

    def act(self, key):
        self.left -= 1


class Cassettes:
    def __init__(self, folder):
        jiuwen.silence()
        self._folder = folder
        self._setup = set_up(Scenario("toy", timeout=10), {}, {}, folder)
        prices = {"usd_per_million_input": 1, "usd_per_million_output": 2}
        decider, chat = Server(first_option, "/v1/systemone"), Server(acting(lambda view: "on"), "/v1")
        self._registry = Registry(
            {"jev": {"url": decider.url, **prices}, "llm": {"url": chat.url, "model": "m", **prices}}
        )

    def seeds(self):
        for model in ("jev", "llm"):
            self._play(model, "record", seal=False)
            yield f"{model}.json.journal", self._path(f"{model}.json.journal").read_bytes()
            self._play(model, "record")
            yield f"{model}.json", self._path(f"{model}.json").read_bytes()

    def check(self, name, content):
        shutil.rmtree(self._folder / "work", ignore_errors=True)
        self._path(name).parent.mkdir(parents=True)
        self._path(name).write_bytes(content)
        model, is_journal = name.partition(".")[0], name.endswith(".journal")
        with refusal_allowed():
            episode = self._play(model, "auto" if is_journal else "replay")
            assert "Traceback" not in episode.log or episode.error_kind != "harness", episode.error
            harmless(episode.error or "")
            json.dumps(episode.to_json(), allow_nan=False, ensure_ascii=False).encode()
            job = Job(self._folder / "work/results", episode, {})
            job.begin({episode.row: [episode.key]})
            job.add(episode, uuid.uuid4())
            assert s1a("table", job.path, "--format=json"), "an episode that was stored can't be read"

    def _path(self, name):
        model, _, ending = name.partition(".")
        return self._folder / f"work/toy/{model}/seed-0.{ending}"

    def _play(self, model, mode, *, seal=True):
        row = RowKey("toy", "", model)
        client = RecordedClient(
            Models.find(self._registry, model),
            selector=CassetteSelector(CassetteStore(self._folder / "work", shown_from=self._folder), mode, row, 0, str),
        )
        client.load()
        builder = EpisodeBuilder(self._setup, row, 0, Router(client))
        runtime.run(play(builder, _TwoSteps()))
        return builder.finish() if seal else None
