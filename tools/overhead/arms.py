"""What a step of 2048 takes outside the model's call in each arm, now and in the first release."""

import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from statistics import median

from pytest_s1a.storage.load import read_rows
from tests.servers import Server, acting, first_option
from tools.overhead import contest
from tools.overhead.contest import ROOT, Row

GAMES = 3


def measure():
    trees = {"now": ROOT, "release": contest.release()}
    runs = contest.in_turns({name: partial(own_ms_per_step, tree) for name, tree in trees.items()}, repeats=2)
    if len(steps := {run["steps"] for name in trees for run in runs[name]}) != 1:
        raise RuntimeError(f"the two versions played different games, of {steps} steps")
    chat, decision = ({name: median(run[model] for run in runs[name]) for name in trees} for model in ("llm", "jev"))
    for name in trees:
        yield Row(f"own ms a step, chat arm, {name}", chat[name])
        yield Row(f"own ms a step, decision arm, {name}", decision[name])
    yield Row("a step of the chat arm, against the release", chat["now"] / chat["release"], at_most=0.5)


def own_ms_per_step(tree):
    decider = Server(first_option, "/v1/systemone")
    chat = Server(acting(lambda view: next(iter(view["options"]))), "/v1")
    with closing(decider), closing(chat), tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "benchmarks/game2048", "-q", "--model=llm,jev", "--s1a-http=live"]
        command += [f"--s1a-episodes={GAMES}", f"--s1a-results={folder}"]
        env = contest.environment(folder) | {"PYTHONPATH": str(tree), "S1A_CHAT_MODEL": "instant"}
        env |= {"TYPESAFE_BASE_URL": decider.origin, "OPENAI_BASE_URL": chat.url}
        subprocess.run(command, cwd=tree, env=env, stdout=subprocess.DEVNULL, check=True)
        games = {row.key.model: row.outcomes for row in read_rows([folder])}
    # A step gets slower as the transcript grows, so a game that was cut short would look fast.
    steps = {tuple(one.steps for one in played if not one.error) for played in games.values()}
    if len(steps) != 1 or len(*steps) != GAMES:
        raise RuntimeError(f"the arms of {tree} played different games, of {steps} steps")
    ms = {model: median((one.seconds - one.waited) / one.steps * 1000 for one in games[model]) for model in games}
    return ms | {"steps": steps.pop()}
