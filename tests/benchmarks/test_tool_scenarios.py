"""The tool scenarios tell good play from bad, through a real pytest and the real agent."""

import random

import pytest

from benchmarks.alfworld import engine
from benchmarks.alfworld.environment import OFFICIAL_NOTE
from benchmarks.alfworld.generated import TASK_TYPES, generate_game
from benchmarks.game2048.environment import SCENARIO as GAME2048
from benchmarks.game2048.environment import Game2048
from benchmarks.millionaire.environment import SCENARIO as MILLIONAIRE
from pytest_s1a import read_records
from pytest_s1a.analysis.statistics import interval
from tests.benchmarks.test_alfworld_games import add_official_game, needs_engine
from tests.servers import picking


@pytest.fixture
def benchmarks(project):
    project.use_benchmarks(cassettes=False)
    project.delenv("ALFWORLD_DATA", raising=False)
    return project


@needs_engine
def test_the_planner_wins_all_twelve_generated_games(benchmarks):
    run = benchmarks.run("benchmarks/alfworld", "--model=rule")
    assert [(episode.score, episode.status) for episode in run.episodes] == [(1, "done")] * 12
    assert all("can't be compared with published" in episode.notes[0] for episode in run.episodes)


@needs_engine
def test_official_games_are_played_as_a_row_of_their_own(benchmarks, tmp_path):
    add_official_game(tmp_path, f"{TASK_TYPES[1]}-Potato-None-DeskLamp-308", generate_game(1))
    benchmarks.setenv("ALFWORLD_DATA", str(tmp_path))
    run = benchmarks.run("benchmarks/alfworld", "--model=rule", "--s1a-episodes=2")
    [episode] = run.episodes
    assert (episode.score, episode.notes) == (1, (OFFICIAL_NOTE,))
    assert episode.trajectory[0].state["task"] == "look at potato under the desklamp."
    assert "valid_unseen" in episode.variant
    assert (run.outcomes["passed"], run.outcomes["skipped"]) == (1, 1)


def test_without_the_engine_alfworld_is_skipped_with_the_install_command(benchmarks):
    benchmarks.write("conftest.py", "from benchmarks.alfworld import engine\nengine.is_installed = lambda: False\n")
    run = benchmarks.run("benchmarks/alfworld", "--model=rule", "--s1a-episodes=1", "-rs")
    assert run.outcomes["skipped"] == 1
    assert engine.INSTALL in run.text


def test_a_model_that_knows_every_answer_wins_the_million(benchmarks, jev_server):
    right = {record["question"]: record["correct_answer"] for record in read_records(MILLIONAIRE.data)}
    jev_server.respond = picking(
        lambda state, question: next(k for k, text in question["criteria"].items() if text == right[state["question"]])
    )
    benchmarks.use_jev(jev_server)
    run = benchmarks.run("benchmarks/millionaire", "--model=jev,random", "--s1a-episodes=2")
    assert (run.row("jev")["score"], run.row("jev")["metrics"]["level"]) == (1_000_000, 15)
    assert run.row("random")["score"] < 1_000


def test_2048_stops_at_its_budget_and_draws_every_step(benchmarks):
    run = benchmarks.run("benchmarks/game2048", "--model=rule", "--s1a-episodes=1", "--s1a-max-steps=9", "--s1a-frames")
    [episode] = run.episodes
    assert (episode.status, episode.steps, len(episode.frames)) == ("budget", 9, 10)
    assert episode.score > 0


def test_fifty_games_of_2048_tell_the_rule_from_random():
    def score(seed, pick):
        game = Game2048(seed)
        for _ in range(GAME2048.max_steps):
            if game.moves():
                game.act(pick(game))
        return game.score

    draw = random.Random(0)
    gains = [score(seed, GAME2048.rule) - score(seed, lambda game: draw.choice(game.moves())) for seed in range(50)]
    assert interval(gains)[0] > 0
