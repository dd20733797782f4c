"""Runs under different prompts are never one result."""

from dataclasses import replace

import pytest

from pytest_s1a.analysis.conditions import differing
from pytest_s1a.analysis.pairs import versus
from pytest_s1a.analysis.pooling import Dated, pool
from pytest_s1a.analysis.rows import rows_of
from tests.analysis.made import episode


def played(run, prompts, seeds=range(3), **more):
    """`prompts` gives the digests of an agent's system prompts for a seed."""
    metrics = {"turns": 1, "decided_share": 1.0, "chat_share": 0.0}
    episodes = (episode(seed, prompts=prompts(seed), metrics=metrics, **more) for seed in seeds)
    return replace(rows_of(episodes)[0], runs=frozenset([run]))


def saying(*systems):
    return lambda seed: (f"{systems[0]} and task {seed}", *(system.format(seed) for system in systems))


@pytest.mark.parametrize(
    ("ours", "theirs", "is_compared"),
    [
        (saying("good"), saying("good"), True),
        (saying("good"), saying("broken"), False),
        (saying("good"), saying("good", "a sub-agent"), True),
        (saying("good", "a sub-agent"), saying("good", "a broken sub-agent"), False),
        (saying("for customer {}"), saying("for customer {}"), True),
        (saying("good"), lambda seed: (), False),
    ],
)
def test_models_of_two_runs_are_compared_only_under_the_same_prompts(ours, theirs, is_compared):
    rows = [played("1", theirs, model="llm"), played("2", ours)]
    assert bool(versus(rows[1], rows)) == is_compared


def test_within_a_run_each_model_may_have_its_own_prompt():
    rows = [played("1", saying("long"), model="llm"), played("1", saying("short"))]
    assert versus(rows[1], rows)


def test_a_baseline_without_digests_is_not_said_to_have_other_prompts():
    assert differing(played("1", lambda seed: ()), played("2", saying("good"))) == []


@pytest.mark.parametrize(
    ("first", "second", "rows"), [("good", "good", 1), ("good", "broken", 2), ("customer {}", "customer {}", 1)]
)
def test_shards_pool_only_under_one_prompt(first, second, rows):
    shards = [played("1", saying(first), range(3)), played("2", saying(second), range(3, 6))]
    assert len(pool([Dated(str(n), shard) for n, shard in enumerate(shards)])) == rows


def test_one_sample_played_again_under_another_prompt_does_not_join_the_row():
    runs = [played("1", saying("good")), played("2", saying("good"), [0]), played("3", saying("broken"), [1])]
    assert [row.episodes for row in pool([Dated(str(n), run) for n, run in enumerate(runs)])] == [3, 1]
