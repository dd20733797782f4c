"""Episodes and rows for the tests of the analysis, which knows nothing of how they were played."""

from dataclasses import replace

from pytest_s1a.analysis.rows import rows_of
from pytest_s1a.core.episode import Call, Conditions, Episode, Step

CONDITIONS = Conditions(settings={"rules": "Pick one.", "max_steps": 5}, model={"kind": "jev"}, score_range=(0, 1))


def call(source="replay", cost=0.001, seconds=0.1, **more):
    fields = {"role": "decision", "purpose": "decision", "waited": seconds, "input_tokens": 10, "output_tokens": 1}
    return Call(**fields | more, source=source, seconds=seconds, cost_usd=cost)


def episode(seed=0, score=1.0, *, source="replay", cost=0.001, keys=("a",), **more):
    fields = {
        "scenario": "game",
        "variant": "",
        "model": "jev",
        "answered_by": "some-model",
        "status": "done",
        "samples": {str(seed): score},
        "steps": len(keys),
        "seconds": 0.2,
        "trajectory": tuple(Step({"seed": seed}, {"a": None, "b": None}, key, score) for key in keys),
        "calls": tuple(call(source.replace("stand-in", "replay"), cost, step=n) for n in range(len(keys))),
        "conditions": CONDITIONS,
        "cassette": f"cassette-{seed}" if source in ("replay", "stand-in") else None,
    }
    return Episode(seed=seed, score=score, source=source, **fields | more)


def row(scores, first_seed=0, **more):
    return rows_of(episode(seed, float(score), **more) for seed, score in enumerate(scores, first_seed))[0]


def with_trials(scores, **more):
    """A row with a list of scores for each sample."""
    played = (
        episode(seed, float(score), trial=trial, **{"identities": {str(seed): f"task{seed}#0"}} | more)
        for seed, trials in enumerate(scores)
        for trial, score in enumerate(trials, start=1)
    )
    return rows_of(played)[0]


def agent_row(scores, decided, turns=4, **more):
    """A row of run_app, in each episode of which the decision model took so many turns."""
    metrics = {"turns": turns, "decided_share": decided / turns, "chat_share": 1 - decided / turns}
    calls = (call(),) * turns + (call(role="chat"),) * (turns - decided)
    return row(scores, **{"metrics": metrics, "calls": calls} | more)


def tickets(data, **more):
    """An episode for each entry of {id: (label, answer)}, in that order."""
    conditions = replace(CONDITIONS, data_sha256=str([(name, label) for name, (label, _) in data.items()]))
    return [
        episode(
            seed,
            float(key == label),
            trajectory=(Step(name, {}, key, float(key == label), expected=label),),
            identities={str(seed): f"{name}#0"},
            **{"conditions": conditions, "cassette": name} | more,
        )
        for seed, (name, (label, key)) in enumerate(data.items())
    ]


def cases(data, **more):
    """The same data as one episode of `evaluate`."""
    each = dict(zip(data, tickets(data), strict=True))
    fields = {
        "samples": {name: one.score for name, one in each.items()},
        "identities": {name: f"{name}#0" for name in data},
        "trajectory": tuple(replace(one.trajectory[0], sample=name) for name, one in each.items()),
        "keys": list(data),
        "conditions": next(iter(each.values())).conditions,
        "cassette": str(hash(frozenset(data))),
        "metrics": {"correct": sum(one.score for one in each.values())},
    }
    return [episode(**fields | more)]


def with_outcome(made, index, **changes):
    outcomes = list(made.outcomes)
    outcomes[index] = replace(outcomes[index], **changes)
    return replace(made, outcomes=tuple(outcomes))
