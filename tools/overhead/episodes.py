"""A toy episode on an instant model, beside the peers, and at ten times the size."""

from functools import partial
from statistics import median

from tools.overhead import contest
from tools.overhead.contest import Row

OURS, BARE, INSPECT, PYDANTIC = "pytest-s1a", "bare openJiuwen", "Inspect AI", "pydantic-evals"
ONE_CALL = "pydantic-evals without its closing turn"


def measure():
    """A one-act episode has no target, since half of its time is pytest's and openJiuwen's."""
    ours, bare = partial(contest.run, "ours"), partial(contest.run, "bare_openjiuwen")
    inspect = partial(contest.run, "with_inspect", python=contest.peer_python(*contest.INSPECT))
    pydantic = partial(contest.run, "with_pydantic_evals", python=contest.peer_python(*contest.PYDANTIC))
    ours(10, 1)  # writes the bytecode, as pip did for the others
    close = {OURS: partial(ours, 500, 1), PYDANTIC: partial(pydantic, 500, 1)}
    short = contest.in_turns(close | {ONE_CALL: partial(pydantic, 500, 1, "one-call")})
    short |= {INSPECT: [inspect(500, 1)], BARE: [bare(500, 1)]}
    long = contest.in_turns({OURS: partial(ours, 3, 150)})
    long |= {PYDANTIC: [pydantic(3, 150)], INSPECT: [inspect(3, 150)], BARE: [bare(3, 150)]}
    episode = {name: ms_each(runs, 500) for name, runs in short.items()}
    step = {name: ms_each(runs, 450) for name, runs in long.items()}
    yield from (Row(f"ms a one-act episode, {name}", ms) for name, ms in episode.items())
    yield from (Row(f"ms a step of 150, {name}", ms) for name, ms in step.items())
    yield Row("an episode, against pydantic-evals", episode[OURS] / episode[PYDANTIC])
    yield Row(f"an episode, against {ONE_CALL}", episode[OURS] / episode[ONE_CALL])
    yield Row("an episode, against Inspect AI", episode[OURS] / episode[INSPECT])
    yield Row("a step, against the faster peer", step[OURS] / min(step[INSPECT], step[PYDANTIC]), at_most=1 / 3)

    for what, small, runs, units, before in (
        ("1,500 steps against 150", long[OURS], [ours(1, 1500)], 1500, step[OURS]),
        ("5,000 episodes against 500", short[OURS], [ours(5000, 1)], 5000, episode[OURS]),
    ):
        yield Row(f"{what}, time for each", ms_each(runs, units) / before, at_most=1.25)
        yield Row(f"{what}, more MB", peak_mb(runs) - peak_mb(small), at_most=100)

    imported = median(run["imported_at"] - run["started_at"] for run in short[BARE] + long[BARE])
    first = median(run["first_episode_at"] - run["started_at"] for run in short[OURS] + long[OURS])
    yield Row("seconds to import bare openJiuwen", imported)
    yield Row("seconds to the end of the first episode", first, at_most=imported + 1)


def ms_each(runs, units):
    return median(run["seconds"] for run in runs) / units * 1000


def peak_mb(runs):
    return median(run["peak_mb"] for run in runs)
