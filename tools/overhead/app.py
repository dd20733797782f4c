"""An episode of `run_app` with one call to an instant provider, beside pydantic-evals with the same client."""

from functools import partial
from statistics import median

from tools.overhead import cases, contest
from tools.overhead.contest import Row

EPISODES = 300
CLIENTS = {"own": "a client for each episode", "shared": "one client for all"}


def measure():
    pydantic = contest.peer_python(*cases.PYDANTIC)
    with cases.serving(seconds=0) as origin:
        for client, words in CLIENTS.items():
            run = partial(contest.run, env=cases.pointed_at(origin))
            runs = contest.in_turns(
                {
                    "pytest-s1a": partial(run, "app_ours", EPISODES, client),
                    "pydantic-evals": partial(run, "app_pydantic_evals", EPISODES, client, python=pydantic),
                }
            )
            ms = {name: median(run["seconds"] for run in found) / EPISODES * 1000 for name, found in runs.items()}
            yield from (Row(f"{words}: ms an episode, {name}", each) for name, each in ms.items())
            yield Row(f"{words}: against pydantic-evals", ms["pytest-s1a"] / ms["pydantic-evals"], at_most=1)
