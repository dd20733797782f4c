"""However a run ends, what was finished is on disk, and isn't paid for again."""

import json
import os
import signal
import sys
import threading

import pytest

from pytest_s1a.storage.load import read_rows
from tests.plugin.paid import with_paid_model
from tests.project import PARITY, parity_of, read_episodes
from tests.servers import picking

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

RUN = ("--model=paid", "--s1a-episodes=6")
SAVE = "--benchmark-save=main"
PATIENCE = 300  # seconds; only a broken run takes this long


@pytest.fixture
def project(project, jev_server):
    return with_paid_model(project, jev_server)


@pytest.fixture
def earlier(project):
    """The files of an earlier run, which recorded seed 0 and saved a baseline."""
    assert project.run("--model=paid", "--s1a-episodes=1", "--s1a-results=earlier", SAVE).ret == 0
    return {file: file.read_bytes() for file in project.path.rglob("*.json")}


def at_seed_3(project, statement):
    fixture = "    return Guess(seed)"
    project.write("test_parity.py", PARITY.replace(fixture, f"    if seed == 3: {statement}\n{fixture}"))


def assert_nothing_lost(project, server, earlier, finished):
    assert [episode.seed for episode in read_episodes(project.path / "results")] == finished
    assert {file: file.read_bytes() for file in earlier} == earlier
    assert len(list(project.path.glob(".benchmarks/*/*"))) == 1
    for file in project.path.rglob("*.json"):
        json.loads(file.read_bytes())
    (result,) = project.path.glob("results/*/result.json")
    assert json.loads(result.read_bytes())["finished_at"] is None
    (row,) = read_rows([project.path / "results"])
    assert (row.finished, row.planned) == (False, 6)

    project.write("test_parity.py", PARITY)
    server.respond = picking(parity_of)
    paid, recorded = len(server.requests), len(list(project.path.glob("cassettes/parity/paid/*.json")))
    assert recorded >= len(finished)
    assert project.run(*RUN).ret == 0
    assert len(server.requests) - paid == 6 - recorded


@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_run_that_is_killed_or_interrupted(project, jev_server, earlier, how):
    answer, waiting, ended = jev_server.respond, threading.Event(), threading.Event()

    def respond(request):
        if request["state"]["number"] == 30:  # seed 3
            waiting.set()
            ended.wait(PATIENCE)
        return answer(request)

    jev_server.respond = respond
    # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
    project.write("conftest.py", "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)")
    with project.start(*RUN, SAVE) as process:
        assert waiting.wait(PATIENCE)
        os.kill(process.pid, getattr(signal, how))
        said = process.communicate(timeout=PATIENCE)[0]
    ended.set()
    (project.path / "conftest.py").unlink()
    assert process.returncode != 0
    assert how == "SIGKILL" or "unfinished, 3 of 6 episodes missing" in said
    assert_nothing_lost(project, jev_server, earlier, [0, 1, 2])


def test_a_worker_that_crashes(project, jev_server, earlier):
    at_seed_3(project, "import os; os._exit(1)")
    gate = ("--benchmark-compare", "--s1a-compare-fail=score:0")
    run = project.run(*RUN, "-n1", "--max-worker-restart=0", SAVE, *gate)
    assert run.ret != 0 and run.json["gate"][0]["verdict"] == "invalid", run.text
    assert_nothing_lost(project, jev_server, earlier, [0, 1, 2])


def test_a_disk_that_fills_up(project, jev_server, earlier):
    """From seed 3 on, the system cuts every file off after 100 bytes."""
    at_seed_3(project, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    with project.start(*RUN, SAVE, "-s", "-p", "no:cacheprovider") as process:
        said = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode != 0 and "Can't write results" in said and "Traceback" not in said, said
    assert len(jev_server.requests) == 4
    assert not list(project.path.rglob("*.tmp"))
    assert_nothing_lost(project, jev_server, earlier, [0, 1, 2])


def test_two_runs_at_once_in_one_folder(project, jev_server):
    answer, waiting, together = jev_server.respond, threading.Event(), threading.Barrier(2)

    def respond(request):
        if len(jev_server.requests) <= 2:
            waiting.set()
            together.wait(PATIENCE)
        return answer(request)

    jev_server.respond = respond
    with project.start(*RUN, SAVE) as other:
        assert waiting.wait(PATIENCE)
        one = project.run(*RUN, SAVE)
        said = other.communicate(timeout=PATIENCE)[0]
    assert (one.ret, other.returncode) == (0, 0), said
    assert [len(read_episodes(job)) for job in project.path.glob("results/*__*")] == [6, 6]
    assert sorted(file.name for file in project.path.glob(".benchmarks/*/*")) == ["0001_main.json", "0002_main.json"]
    assert project.run(*RUN, "--s1a-http=replay", "--benchmark-compare", "--s1a-compare-fail=score:0").ret == 0


ODD_VALUES = """
import enum

import numpy as np
import pytest
from pytest_s1a import Case, Question, Scenario

Colour = enum.StrEnum("Colour", "red blue")


@pytest.mark.s1a(Scenario("odd", episodes=1))
def test_cases(evaluate, slot_model):
    menus = [Question("choice", "Which?", dict.fromkeys(keys)) for keys in (Colour, np.unique(["red", "blue"]))]
    states = [{"amount": np.float64(2.5)}, "half an emoji " + chr(0xD83D)]
    evaluate(slot_model, [Case(str(n), state, menu, "red") for n, (state, menu) in enumerate(zip(states, menus))])


class Broken:
    def observe(self):
        raise ValueError(chr(0xD83D))

    act = observe


@pytest.mark.s1a(Scenario("broken", episodes=1))
def test_broken(play, slot_model):
    play(slot_model, Broken())
"""


def test_values_that_xdist_cannot_send_reach_the_controller(project):
    project.write("test_odd.py", ODD_VALUES)
    run = project.run("test_odd.py", "--model=first", "-n1")
    cases, broken = run.episodes
    assert run.outcomes == {"passed": 1, "failed": 1} and broken.error_kind == "harness"
    assert (cases.score, cases.trajectory[0].state) == (0.5, {"amount": 2.5})
