import itertools
import statistics

import pytest

from benchmarks.blackjack.hand import SCENARIO, Hand
from benchmarks.blackjack.values import CARDS, action_values, total


def test_the_exact_values_match_the_known_ones():
    def expected_payoff(choose):
        payoff = 0.0
        for first, second, dealer in itertools.product(CARDS, repeat=3):
            points, has_ace = first + second, 1 in (first, second)
            values = action_values(points, has_ace, dealer, total(points, has_ace) == 21)
            payoff += CARDS[first] * CARDS[second] * CARDS[dealer] * choose(values)
        return payoff

    assert expected_payoff(lambda values: max(values.values())) == pytest.approx(-0.043113, abs=1e-6)
    assert expected_payoff(lambda values: values["stand"]) == pytest.approx(-0.182925, abs=1e-6)


def test_the_strategy_in_the_rules_is_the_optimal_one():
    assert "strategy" in SCENARIO.rules({"strategy": True}) and "strategy" not in SCENARIO.rules({"strategy": False})
    for points, has_ace, dealer in itertools.product(range(4, 22), (False, True), CARDS):
        if total(points, has_ace) != points:
            stands_from = 18 if 2 <= dealer <= 8 else 19
        else:
            stands_from = {2: 13, 3: 13, 4: 12, 5: 12, 6: 12}.get(dealer, 17)
        values = action_values(points, has_ace, dealer)
        assert (values["stand"] > values["hit"]) == (total(points, has_ace) >= stands_from)


def played(seed, policy):
    hand = Hand(seed)
    while (view := hand.observe()).options:
        assert view.score == -1 and list(view.options) == ["stand", "hit"]
        hand.act(policy(hand))
    return view


def test_five_thousand_hands_agree_with_the_exact_values():
    best = [played(seed, Hand.best) for seed in range(5000)]
    assert statistics.fmean(view.score for view in best) == pytest.approx(-0.043113, abs=1.96 * 0.95 / 5000**0.5)
    assert {view.metrics["regret"] for view in best} == {0}
    standing = statistics.fmean(played(seed, lambda hand: "stand").metrics["regret"] for seed in range(5000))
    assert standing == pytest.approx(0.182925 - 0.043113, abs=0.01)


def test_the_stand_in_replays_offline_as_recorded(project, snapshot):
    project.use_benchmarks()
    first, second = (project.run("benchmarks", "-m", "blackjack", "--model=jev") for _ in range(2))
    row = first.row("jev")
    assert first.ret == 0 and (row["episodes"], row["errors"], row["cost_usd"]) == (100, 0, None)
    assert (row["source"], row["answered_by"]) == ("stand-in", "google/flan-t5-base") and "stand-in" in first.text
    assert row["samples"] == second.row("jev")["samples"]
    assert [episode.trajectory for episode in first.episodes[:5]] == snapshot
    assert [" ".join(step.key for step in episode.trajectory) for episode in first.episodes] == snapshot
