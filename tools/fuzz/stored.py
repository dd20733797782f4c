"""Saved runs, job folders and the run's JSON, through every command that reads them."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.servers import Server, acting, picking
from tools.fuzz.checks import s1a

_REPOSITORY = Path(__file__).parents[2]
_GATE = ("--compare-fail=score:0.1", "--compare-fail=cost:5%", "--compare-fail=accuracy:0", "--compare-fail=errors:0")


class _Stored:
    """A real run of two models over loopback, of which one file at a time is replaced."""

    episodes = 10  # the fewest that have an interval

    def __init__(self, folder):
        self._folder = folder
        decider = Server(picking(lambda state, _: ("human", 0.5 + len(str(state)) % 50 / 100)), "/v1/systemone")
        with closing(decider), closing(Server(acting(lambda view: "payment"), "/v1")) as chat:
            models = {"TYPESAFE_BASE_URL": decider.origin, "OPENAI_BASE_URL": chat.url, "S1A_CHAT_MODEL": "m"}
            command = [sys.executable, "-m", "pytest", "benchmarks/ticket_router", "--model=llm,jev", "--s1a-http=live"]
            command += [f"--s1a-episodes={self.episodes}", "--s1a-against=llm", "--s1a-compare-fail=score:1"]
            command += [f"--s1a-results={folder}/results", f"--s1a-json={folder}/run.json"]
            command += [f"--benchmark-json={folder}/saved.json"]
            env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(_REPOSITORY), **models}
            subprocess.run(command, cwd=_REPOSITORY, env=env, check=True, stdout=subprocess.DEVNULL)
        (job,) = folder.glob("results/*__jev__*")
        self._files = {
            "saved": folder / "saved.json",
            "run": folder / "run.json",
            "manifest": job / "s1a.json",
            "episode": next(job.glob("seed-0__*/agent/episode.json")),
        }
        self._whole = folder / "whole.json"
        self._whole.write_bytes(self._files["saved"].read_bytes())

    def seeds(self):
        return [(name, self._files[name].read_bytes()) for name in self.names]

    def check(self, name, content):
        file = self._files[name]
        original = file.read_bytes()
        file.write_bytes(content)
        try:
            self.read(file if name in ("saved", "run") else self._folder / "results")
        finally:
            file.write_bytes(original)

    def read(self, path):
        if s1a("table", path, "-v"):
            s1a("table", path, self._whole, "--format=json")
            s1a("table", path, "--format=csv")
            s1a("compare", path, self._whole, *_GATE, "--benchmark-compare-fail=stddev:10%", "--format=json")
            s1a("compare", self._whole, path, *_GATE, "--format=markdown")


class Saved(_Stored):
    names = ("saved",)


class Jobs(_Stored):
    names = ("run", "manifest", "episode")


class Reports(_Stored):
    names = ("saved", "run", "manifest", "episode")
    episodes = 2

    def read(self, path):
        if s1a("report", path, "-o", self._folder / "report.html"):
            s1a("replay", path, "--speed=1000", "-o", self._folder / "replay.gif")
