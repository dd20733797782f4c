"""How often a recommended threshold misses its margin, and how much it keeps: `python -m tools.simulate_thresholds`.

Each run draws samples from a made-up population, whose true loss at every threshold is known by counting.

"Missed" is the share of runs whose threshold truly loses more than the margin, with a standard error of up to 0.7
points. "Kept" is the mean share of decisions kept, over the best possible; a run with no threshold keeps none. In the
grouped populations a sample's decisions tend to fail together, so 200 count as about 115, too few for a margin of
0.02.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_s1a.analysis.thresholds import find_threshold

Array = NDArray[Any]
Method = Callable[["Population", Array, Array, Array], float | None]

SIZES = (200, 1000, 3000)
RUNS = 1000
MARGIN, PRECISION = 0.02, 0.9
_POPULATION = 100_000  # samples


class Population(NamedTuple):
    """The decisions of a sample stand together, and `sizes` says how many each has."""

    confidence: Array
    loss: Array
    sizes: Array
    margin: float = MARGIN
    among_kept: bool = False


class Result(NamedTuple):
    missed: float  # the share of runs whose threshold truly loses more than the margin
    kept: (
        float | None
    )  # the mean share of decisions kept, over the best that is within the margin. No threshold keeps 0


def populations() -> dict[str, Population]:
    """The decision model is right on about 85%. The chat model is on about 92%, and finds the same decisions hard."""
    random = np.random.default_rng(0)
    single, grouped = np.ones(_POPULATION, int), random.geometric(1 / 4, _POPULATION)

    def draws(sizes: Array) -> Array:
        """Uniform. Most decisions of a sample share one draw, so that they are sure, and wrong, together."""
        shared = np.repeat(random.random(len(sizes)), sizes)
        return np.where(random.random(len(shared)) < 0.7, shared, random.random(len(shared)))

    def decisions(sizes: Array) -> tuple[Array, Array, Array]:
        chance = 1 - 0.75 * draws(sizes) ** 4
        wrong, chat_wrong = draws(sizes) > chance, draws(sizes) < 0.02 + 0.4 * (1 - chance)
        return chance, wrong.astype(float), wrong.astype(float) - chat_wrong

    chance, wrong, lost = decisions(single)
    group_chance, group_wrong, group_lost = decisions(grouped)
    overconfident = np.round(np.clip(chance**0.3 + random.normal(0, 0.02, len(chance)), 0, 1), 2)
    just_over = np.repeat(np.arange(_POPULATION) < 1.1 * MARGIN * _POPULATION, grouped).astype(float)
    return {
        "hybrid": Population(chance, lost, single),
        "hybrid, grouped": Population(group_chance, group_lost, grouped),
        "hybrid, overconfident and with ties": Population(overconfident, lost, single),
        "hybrid, chat model always right": Population(chance, wrong, single),
        "hybrid, chat model always right, grouped": Population(group_chance, group_wrong, grouped),
        "always certain, 2.2% of groups all wrong": Population(np.ones(len(just_over)), just_over, grouped),
        "precision": Population(chance, wrong, single, 1 - PRECISION, among_kept=True),
        "precision, grouped": Population(group_chance, group_wrong, grouped, 1 - PRECISION, among_kept=True),
    }


def recommended(population: Population, confidence: Array, loss: Array, group: Array) -> float | None:
    found, _ = find_threshold(confidence, loss, group, margin=population.margin, among_kept=population.among_kept)
    return found.escalate_below if found else None


def simulate(population: Population, samples: int, runs: int = RUNS, method: Method = recommended) -> Result:
    order = np.argsort(-population.confidence)
    falling, kept = population.confidence[order], np.arange(1, len(order) + 1)
    true_loss = np.cumsum(population.loss[order]) / (kept if population.among_kept else len(order))
    within = (true_loss <= population.margin) & np.append(falling[1:] < falling[:-1], True)
    best, rising = kept[within].max(initial=0), falling[::-1].copy()

    random, starts = np.random.default_rng(samples), np.cumsum(population.sizes) - population.sizes
    missed = kept_in_all = 0
    for _ in range(runs):
        drawn = random.integers(len(starts), size=samples)
        sizes = population.sizes[drawn]
        rows = np.arange(sizes.sum()) + np.repeat(starts[drawn] - (np.cumsum(sizes) - sizes), sizes)
        group = np.repeat(np.arange(samples), sizes)
        threshold = method(population, population.confidence[rows], population.loss[rows], group)
        if threshold is not None and (count := len(rising) - int(np.searchsorted(rising, threshold))):
            missed += bool(true_loss[count - 1] > population.margin)
            kept_in_all += min(count, best)  # a miss earns nothing by keeping more
    return Result(missed / runs, kept_in_all / runs / best if best else None)


def print_table(named: dict[str, Population]) -> None:
    print(f"| missed / kept | {' | '.join(f'N = {size:,}' for size in SIZES)} |\n|---|{'--:|' * len(SIZES)}")
    for name, population in named.items():
        results = (simulate(population, size) for size in SIZES)
        cells = (f"{missed:.1%} / {'-' if kept is None else f'{kept:.0%}'}" for missed, kept in results)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    print_table(populations())
