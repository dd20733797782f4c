"""2048 by its standard rules."""

from __future__ import annotations

import random

from pytest_s1a import Scenario, View

Grid = tuple[tuple[int, ...], ...]

SIZE = 4
CHANCE_OF_FOUR = 0.1
DIRECTIONS = ("up", "down", "left", "right")
# Keeps the large tiles in the bottom left corner for as long as the board allows.
PRIORITY = ("down", "left", "right", "up")

RULES = (
    "Play 2048 on a 4x4 grid, given as rows from top to bottom, with 0 for an empty cell. A move slides every tile "
    "in one direction. Two equal tiles that meet merge, and their sum is added to the score. Then a 2 or a 4 appears "
    "in an empty cell. The game ends when nothing can move. Score as many points as you can."
)


def slide_row(row: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    """The row after a move towards its start, and the points won. A tile merges once a move."""
    waiting = [tile for tile in row if tile]
    settled: list[int] = []
    points = 0
    while waiting:
        tile = waiting.pop(0)
        if waiting and waiting[0] == tile:
            tile += waiting.pop(0)
            points += tile
        settled.append(tile)
    return (*settled, *[0] * (len(row) - len(settled))), points


def slide(grid: Grid, direction: str) -> tuple[Grid, int]:
    """The grid after a move, before the new tile appears, and the points won."""
    vertical = direction in ("up", "down")
    way = -1 if direction in ("down", "right") else 1
    slid = [slide_row(line[::way]) for line in (_transposed(grid) if vertical else grid)]
    lines = tuple(line[::way] for line, _ in slid)
    return _transposed(lines) if vertical else lines, sum(points for _, points in slid)


def _transposed(grid: Grid) -> Grid:
    return tuple(zip(*grid, strict=True))


class Game2048:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(f"game2048 {seed}")
        self.grid: Grid = ((0,) * SIZE,) * SIZE
        self.score = 0
        self._spawn()
        self._spawn()

    def observe(self) -> View:
        tiles = [tile for row in self.grid for tile in row]
        largest = max(tiles)
        row, column = divmod(tiles.index(largest), SIZE)
        state = {
            "grid": [" ".join(map(str, line)) for line in self.grid],
            "score": self.score,
            "largest_tile": f"{largest} at row {row + 1}, column {column + 1}",
            "empty_cells": tiles.count(0),
        }
        return View(state, dict.fromkeys(self.moves()), self.score, metrics={"largest_tile": largest})

    def act(self, key: str) -> None:
        if key not in self.moves():
            raise ValueError(f"{key!r} is not a move that changes the board.")
        self.grid, points = slide(self.grid, key)
        self.score += points
        self._spawn()

    def moves(self) -> list[str]:
        return [direction for direction in DIRECTIONS if slide(self.grid, direction)[0] != self.grid]

    def move_by_priority(self) -> str:
        return min(self.moves(), key=PRIORITY.index)

    def picture(self) -> str:
        side = 50
        cells = []
        for y, row in enumerate(self.grid):
            for x, tile in enumerate(row):
                fill = f"hsl(35,80%,{max(45, 98 - 5 * tile.bit_length())}%)" if tile else "#ddd"
                cells.append(f'<rect x="{x * side + 2}" y="{y * side + 2}" width="46" height="46" fill="{fill}"/>')
                if tile:
                    cells.append(f'<text x="{x * side + 25}" y="{y * side + 31}">{tile}</text>')
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{SIZE * side}" height="{SIZE * side}" '
            f'font-family="sans-serif" font-size="17" text-anchor="middle">{"".join(cells)}</svg>'
        )

    def _spawn(self) -> None:
        cells = [list(row) for row in self.grid]
        y, x = self._random.choice([(y, x) for y in range(SIZE) for x in range(SIZE) if not cells[y][x]])
        cells[y][x] = 4 if self._random.random() < CHANCE_OF_FOUR else 2
        self.grid = tuple(map(tuple, cells))


SCENARIO = Scenario(
    "game2048",
    description="150 moves of 2048",
    rules=RULES,
    episodes=10,
    max_steps=150,
    timeout=600,
    stall_after=6,
    rule=Game2048.move_by_priority,
    directions={"largest_tile": "higher"},
)
