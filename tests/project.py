"""A user's project in a temporary folder, with a real pytest inside."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_s1a.storage.load import find_jobs, job_episodes

REPOSITORY = Path(__file__).parent.parent
# Only what the plugin needs: loading every installed plugin would double the time of each inner run.
PLUGINS = ("-p", "s1a", "-p", "benchmark", "-p", "xdist")

PARITY = """
import random

import pytest
from pytest_s1a import Scenario, View


class Guess:
    def __init__(self, seed: int) -> None:
        self.number = random.Random(seed).randrange(100)
        self.answer: str | None = None

    def observe(self) -> View:
        options = {} if self.answer else {"odd": "not divisible by two", "even": "divisible by two"}
        return View(state={"number": self.number}, options=options, score=float(self.answer == self.parity()))

    def act(self, key: str) -> None:
        self.answer = key

    def parity(self) -> str:
        return "odd" if self.number % 2 else "even"


PARITY = Scenario("parity", rules="Say whether the number is odd or even.", episodes=20, rule=Guess.parity)


@pytest.fixture
def environment(seed):
    return Guess(seed)


@pytest.mark.s1a(PARITY)
def test_parity(play, slot_model, environment):
    episode = play(slot_model, environment)
    assert episode.finished
"""


def read_episodes(path):
    """Every episode under a results folder or a job folder: the oldest job first, and in a job by seed."""
    return [episode for job in find_jobs(path) for episode in sorted(job_episodes(job), key=lambda one: one.key)]


def parity_of(state, question=None):
    return "odd" if state["number"] % 2 else "even"


@dataclass
class Run:
    result: object  # pytester's RunResult
    json_path: Path
    root: Path

    @property
    def ret(self):
        return self.result.ret

    @property
    def text(self):
        return f"{self.result.stdout}\n{self.result.stderr}"

    @property
    def outcomes(self):
        return self.result.parseoutcomes()

    @cached_property
    def json(self):
        assert self.json_path.exists(), self.text
        return json.loads(self.json_path.read_text(encoding="utf-8"))

    @property
    def rows(self):
        return self.json["rows"]

    def row(self, model, **others):
        (row,) = [row for row in self.rows if all(row[key] == v for key, v in {"model": model, **others}.items())]
        return row

    @cached_property
    def episodes(self):
        """Row by row, each in the order of its seeds."""
        folders = [self.root / row["job_dir"] for row in self.rows if row["job_dir"]]
        return [episode for folder in folders for episode in read_episodes(folder)]


class Project:
    def __init__(self, pytester, monkeypatch, scratch):
        self.pytester, self.path = pytester, pytester.path
        self.setenv, self.delenv = monkeypatch.setenv, monkeypatch.delenv
        self._monkeypatch, self._scratch, self._runs = monkeypatch, scratch, 0

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def configure(self, toml):
        """Add to pyproject.toml."""
        path = self.path / "pyproject.toml"
        self.write("pyproject.toml", f"{path.read_text(encoding='utf-8') if path.exists() else ''}\n{toml}\n")

    def add_model(self, name, **settings):
        lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        self.configure("\n".join([f"[tool.s1a.models.{name}]", *lines]))

    def use_jev(self, server):
        """Make `--model=jev` call `server`."""
        self.setenv("TYPESAFE_API_KEY", "loopback-jev-key")
        self.setenv("TYPESAFE_BASE_URL", server.origin)

    def use_chat(self, server):
        """Make `server` the chat model."""
        self.setenv("OPENAI_API_KEY", "loopback-chat-key")
        self.setenv("OPENAI_BASE_URL", server.url)
        self.setenv("S1A_CHAT_MODEL", "loopback-chat")

    def use_claude(self, server):
        """Make `server` Anthropic."""
        self.setenv("ANTHROPIC_API_KEY", "loopback-claude-key")
        self.setenv("ANTHROPIC_BASE_URL", server.origin)

    def go_offline(self):
        for name in list(os.environ):
            if name.startswith(("TYPESAFE_", "OPENROUTER_", "OPENAI_", "ANTHROPIC_", "AZURE_OPENAI_", "S1A_")):
                self.delenv(name)

    def use_benchmarks(self, *, cassettes=True):
        """Copy in the shipped benchmarks with their data and settings, and their cassettes unless told not to."""
        for folder in ("benchmarks", "fixtures", *(["cassettes"] if cassettes else [])):
            if (REPOSITORY / folder).exists():
                shutil.copytree(REPOSITORY / folder, self.path / folder, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(REPOSITORY / "pyproject.toml", self.path)
        # An inner run must import this copy, not the one that other tests have imported.
        for name in [name for name in sys.modules if name.partition(".")[0] == "benchmarks"]:
            self._monkeypatch.delitem(sys.modules, name)

    def run(self, *args):
        """Run pytest in this process."""
        return self._run(self.pytester.runpytest_inprocess, args)

    def run_subprocess(self, *args):
        """Run pytest in a process of its own, which takes seconds longer."""
        return self._run(self.pytester.runpytest_subprocess, args)

    def start(self, *args, **popen):
        """Start pytest in a process of its own, and return its Popen."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL, "text": True}
        command = [sys.executable, "-m", "pytest", *PLUGINS, *map(str, args)]
        return subprocess.Popen(command, cwd=self.path, **{**streams, **popen})

    def _run(self, run, args):
        self._runs += 1
        json_path = self._scratch / f"run-{self._runs}.json"
        return Run(run(*PLUGINS, f"--s1a-json={json_path}", *map(str, args)), json_path, self.path)
