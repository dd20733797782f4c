"""What to do next, printed under a run's results."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

from pytest_s1a.analysis.rows import Row, task_name
from pytest_s1a.core.episode import RowKey
from pytest_s1a.core.identity import id_in
from pytest_s1a.plugin.baseline import shown
from pytest_s1a.plugin.options import RunOptions

_MANY_ROWS = 3
_NAMED = 5


def hints(rows: Sequence[Row], parameters: Mapping[RowKey, Mapping[str, str]], options: RunOptions) -> list[str]:
    # With --s1a-episodes, rows of one sample are the user's wish.
    parametrized = [] if "episodes" in options.overrides else [row for row in rows if parameters.get(row.key)]
    return [*_use_samples(parametrized), *_read_failures(rows, options)]


def _use_samples(rows: Sequence[Row]) -> list[str]:
    variants = {row.key[:2] for row in rows if len(row.samples) == 1 and not row.deselected}
    return [
        f"{scenario} is parametrized into {count:,} rows of one sample each, which get no interval and no test. "
        f'Give the tasks as Scenario("{scenario}", samples=[...]), and take the fixture sample.'
        for scenario, count in Counter(scenario for scenario, _ in variants).items()
        if count >= _MANY_ROWS
    ]


def _read_failures(rows: Sequence[Row], options: RunOptions) -> list[str]:
    """For the first agent that fell short on samples with ids."""
    for row in rows:
        if not (row.job_dirs and row.conditions.score_range and any(outcome.replies for outcome in row.outcomes)):
            continue
        short = sorted(
            (name for name, score in row.samples.items() if score < row.conditions.score_range[1]),
            key=row.samples.__getitem__,
        )
        if ids := [given for name in short if (given := id_in(row.identities.get(name, "")))]:
            results = shown(options.results)
            words = ["s1a", "show", *[results] * (results != "results"), f"--scenario={task_name(row.key)}"]
            more = f" and {len(ids) - _NAMED:,} more" if ids[_NAMED:] else ""
            return [
                f"{row.key.model} fell short on {', '.join(ids[:_NAMED])}{more}. To read why:",
                shlex.join([*words, f"--model={row.key.model}", f"--sample={ids[0]}"]),
            ]
    return []
