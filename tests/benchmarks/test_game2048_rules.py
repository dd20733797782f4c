import random
import xml.etree.ElementTree as ET
from itertools import groupby, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.game2048.environment import DIRECTIONS, Game2048, slide, slide_row

TILE = st.sampled_from([0, 0, 2, 2, 4, 8, 1024])
GRID = st.tuples(*[st.tuples(TILE, TILE, TILE, TILE)] * 4)


def turned(grid):
    """A quarter turn clockwise."""
    return tuple(zip(*grid[::-1], strict=True))


def flat(grid):
    return [tile for row in grid for tile in row]


@pytest.mark.parametrize(
    ("row", "after", "points"),
    [
        ((2, 2, 2, 2), (4, 4, 0, 0), 8),
        ((2, 2, 4, 0), (4, 4, 0, 0), 4),
        ((4, 2, 0, 2), (4, 4, 0, 0), 4),
        ((0, 2, 2, 2), (4, 2, 0, 0), 4),
        ((2, 4, 2, 4), (2, 4, 2, 4), 0),
    ],
)
def test_a_tile_merges_once_a_move(row, after, points):
    assert slide_row(row) == (after, points)


def test_every_row_slides_as_counting_its_runs_says():
    for row in product([0, 2, 4, 8, 16], repeat=4):
        tiles, points = [], 0
        for tile, run in groupby(filter(None, row)):
            pairs, single = divmod(len(list(run)), 2)
            tiles += [2 * tile] * pairs + [tile] * single
            points += 2 * tile * pairs
        assert slide_row(row) == ((*tiles, 0, 0, 0, 0)[:4], points)


@given(GRID)
def test_each_direction_is_left_on_a_turned_board(grid):
    wanted, points = tuple(slide_row(row)[0] for row in grid), sum(slide_row(row)[1] for row in grid)
    for direction in ("left", "up", "right", "down"):
        assert slide(grid, direction) == (wanted, points)
        grid, wanted = turned(grid), turned(wanted)


@settings(max_examples=60, deadline=None)
@given(GRID, st.sampled_from(DIRECTIONS))
def test_a_move_is_offered_if_it_changes_the_board_and_then_adds_one_tile(grid, direction):
    game = Game2048(0)
    game.grid = grid
    slid, points = slide(grid, direction)
    assert (direction in game.observe().options) == (slid != grid)
    if slid == grid:
        with pytest.raises(ValueError, match="not a move"):
            game.act(direction)
    else:
        game.act(direction)
        changes = [(old, new) for old, new in zip(flat(slid), flat(game.grid), strict=True) if old != new]
        assert changes in ([(0, 2)], [(0, 4)])
        assert game.observe().score == points


def test_a_game_starts_with_two_tiles_and_one_in_ten_is_a_four():
    tiles = [tile for seed in range(2000) for tile in flat(Game2048(seed).grid) if tile]
    assert len(tiles) == 4000
    assert tiles.count(4) / 4000 == pytest.approx(0.1, abs=0.015)  # three standard errors


def test_the_state_and_the_picture_show_the_board():
    game = Game2048(0)
    game.grid = ((0, 0, 0, 0), (0, 0, 64, 0), (0, 0, 0, 0), (2, 0, 0, 0))
    assert game.observe().state == {
        "grid": ["0 0 0 0", "0 0 64 0", "0 0 0 0", "2 0 0 0"],
        "score": 0,
        "largest_tile": "64 at row 2, column 3",
        "empty_cells": 14,
    }
    assert list(ET.fromstring(game.picture()).itertext()) == ["64", "2"]


def test_a_game_ends_only_on_a_full_board():
    game, draw = Game2048(3), random.Random(3)
    while options := list(game.observe().options):
        game.act(draw.choice(options))
    assert all(flat(game.grid))
