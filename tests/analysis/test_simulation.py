"""The figures of docs/statistics.md. `pytest -s` on this file prints them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from pytest_s1a.analysis import statistics
from pytest_s1a.analysis.gate import against_baseline
from pytest_s1a.analysis.margins import parse_margins
from pytest_s1a.analysis.outcome import Outcome
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import Conditions, RowKey

DRAWS = 4000
RUNS = 1000
PRIZES = (100, 200, 300, 500, 1000, 2000, 4000, 8000, 16000, 32000, 64000, 125000, 250000, 500000, 1000000)


class Game:
    def __init__(self, chances, score_range):
        self.scores, self.chances, self.range = np.array(list(chances), float), list(chances.values()), score_range
        self.mean = float(self.scores @ self.chances)

    def play(self, rng, count):
        return rng.choice(self.scores, count, p=self.chances).tolist()


def coin(p):
    return Game({0: 1 - p, 1: p}, (0, 1))


def blackjack(win, draw):
    return Game({1: win, 0: draw, -1: 1 - win - draw}, (-1, 1))


def ladder(easy, medium, hard):
    """A player who never walks away, and is right with these chances."""
    chances, alive = {}, 1.0
    for net, right in ((0, easy), (PRIZES[4], medium), (PRIZES[9], hard)):
        chances[net] = alive * (1 - right**5)
        alive *= right**5
    return Game({**chances, PRIZES[-1]: alive}, (0, PRIZES[-1]))


FAMILIES = {
    "0/1": [coin(p / 100) for p in range(50, 96, 5)],
    "blackjack": [blackjack(0.433, 0.091), blackjack(0.384, 0.049), blackjack(0.282, 0.042)],
    "ladder": [
        ladder(*skill)
        for skill in ((0.25,) * 3, (0.8, 0.6, 0.4), (0.95, 0.85, 0.6), (0.9,) * 3, (0.98, 0.95, 0.9), (0.99,) * 3)
    ],
}


def coverage(game, count, rng):
    @cache
    def covers(counts):
        low, high = statistics.interval(np.repeat(game.scores, counts).tolist(), game.range)
        return low <= game.mean <= high

    return np.mean([covers(tuple(counts)) for counts in rng.multinomial(count, game.chances, DRAWS).tolist()])


def live_row(index, game, scores):
    played = Outcome(0, {str(n): score for n, score in enumerate(scores)}, 1, 0.1, source="live", live_calls=1)
    return Row(RowKey(f"game{index}", "", "jev"), (played,), Conditions(score_range=game.range))


def verdicts(before, after, margin):
    return [check.verdict for check in against_baseline(after, before, parse_margins([margin])).checks]


@pytest.mark.parametrize("count", [10, 30, 100])
@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_cover_the_true_mean(family, count):
    rng = np.random.default_rng(count)
    worst = min(coverage(game, count, rng) for game in FAMILIES[family])
    print(f"{family}, N = {count}: lowest coverage {worst:.1%}")
    assert worst >= 0.93


def test_an_unchanged_noisy_model_is_rarely_called_regressed():
    """At a margin of 0, where only the test of significance stands in the way of a false alarm."""
    rng = np.random.default_rng(1)
    games = [coin(0.5), coin(0.7), coin(0.9), FAMILIES["blackjack"][0], FAMILIES["ladder"][3]]
    rows = [(game, count) for game in games for count in (30, 100)]

    def run():
        return [live_row(index, game, game.play(rng, count)) for index, (game, count) in enumerate(rows)]

    alarms = np.mean(["regressed" in verdicts(run(), run(), "score:0") for _ in range(RUNS)])
    print(f"false alarms in runs of ten rows: {alarms:.1%}")
    assert 0 < alarms <= 0.05


def test_a_fall_from_95_to_65_percent_is_caught_among_ten_rows():
    rng = np.random.default_rng(2)
    good, bad = coin(0.95), coin(0.65)
    steady = [live_row(index, good, [1.0] * 10) for index in range(1, 10)]

    def run(game):
        return [live_row(0, game, game.play(rng, 100)), *steady]

    caught = np.mean([verdicts(run(good), run(bad), "score:0.05")[0] == "regressed" for _ in range(RUNS)])
    print(f"falls caught: {caught:.1%}")
    assert caught >= 0.95


def test_a_fall_of_just_over_the_margin_rarely_passes():
    rng = np.random.default_rng(3)
    before = [live_row(0, coin(1), [1.0] * 100)]
    falls = ([live_row(0, coin(1), coin(0.949).play(rng, 100))] for _ in range(RUNS))
    passed = np.mean([verdicts(before, after, "score:0.05") == ["pass"] for after in falls])
    print(f"falls of 0.051 that passed a margin of 0.05: {passed:.1%}")
    assert passed <= 0.05


# How likely an agent is to solve each task. Fitted to gpt-4o's 4 trials of τ-bench's 50 airline tasks (Sierra, MIT):
# a mean of 0.42, and two trials of one task correlate by 0.4.
AIRLINE = (0.63, 0.87)


def trial_row(rng, chances, trials):
    solved = (rng.random((len(chances), trials)) < chances[:, None]).tolist()
    played = tuple(
        Outcome(seed, {str(seed): float(score)}, 1, 0.1, source="live", live_calls=1, trial=trial)
        for seed, scores in enumerate(solved)
        for trial, score in enumerate(scores, start=1)
    )
    return Row(RowKey("airline", "", "llm"), played, Conditions(score_range=(0, 1)))


@pytest.mark.parametrize(("tasks", "trials"), [(10, 4), (50, 4)])
@pytest.mark.parametrize("shape", [AIRLINE, (0.1, 0.1), (0.9, 0.1)], ids=["airline", "all or none", "mostly solved"])
def test_intervals_cover_the_true_mean_when_a_tasks_trials_are_correlated(shape, tasks, trials):
    rng = np.random.default_rng(tasks)
    truth = shape[0] / sum(shape)
    rows = [trial_row(rng, rng.beta(*shape, tasks), trials) for _ in range(RUNS)]
    by_episode = [statistics.interval([outcome.score for outcome in row.outcomes], (0, 1)) for row in rows]
    ours, naive = (np.mean([a <= truth <= b for a, b in ends]) for ends in ([r.score_ci95 for r in rows], by_episode))
    print(f"{shape}, {tasks} tasks of {trials} trials: coverage {ours:.1%}, and {naive:.1%} if episodes were samples")
    assert ours >= 0.94 > naive


@pytest.mark.parametrize(("trials", "least", "most"), [(1, 0.2, 0.3), (4, 0.05, 0.12)])
def test_how_often_an_unchanged_live_agent_fails_the_gate(trials, least, most):
    rng = np.random.default_rng(trials)
    margins = parse_margins(["score:0.05"])
    gates = []
    for _ in range(RUNS):
        chances = rng.beta(*AIRLINE, 50)
        gates.append(against_baseline([trial_row(rng, chances, trials)], [trial_row(rng, chances, trials)], margins))
    failed = np.mean([gate.failed for gate in gates])
    allowing = np.mean([replace(gate, allows_inconclusive=True).failed for gate in gates])
    print(
        f"{trials} trials: an unchanged agent fails in {failed:.1%} of runs, and {allowing:.1%} allowing inconclusive"
    )
    assert least <= failed <= most and allowing <= 0.05
