"""The user's `score` function, under `run_app` and `run_agent`."""

from __future__ import annotations

from collections.abc import Awaitable, Mapping
from dataclasses import replace
from typing import Any

from pytest_s1a.core.errors import HarnessError, NotApplicable, SetupError
from pytest_s1a.core.text import shown
from pytest_s1a.core.values import is_number
from pytest_s1a.runners.episode_builder import EpisodeBuilder


async def score_episode(builder: EpisodeBuilder, scoring: Awaitable[Any], *, may_raise: bool = False) -> None:
    """Keep what the scorer returns. If it raises, and `may_raise`, the episode keeps the lowest score."""
    try:
        result = await scoring
    except (SetupError, NotApplicable):
        raise
    except Exception as error:
        if not (may_raise or builder.client.log.faults):  # such as a judge's failure, which says more
            builder.fail(error, culprit="score")
    else:
        _keep(builder, result)


def _keep(builder: EpisodeBuilder, result: Any) -> None:
    given = dict(result) if isinstance(result, Mapping) else {"score": result}
    given = {name: value.item() if hasattr(value, "item") else value for name, value in given.items()}  # numpy's
    texts = {name: value for name, value in given.items() if isinstance(value, str)}
    figures = {name: value for name, value in given.items() if is_number(value) or isinstance(value, bool)}
    is_sound = (isinstance(name, str) and (name in texts or name in figures or given[name] is None) for name in given)
    if "score" not in figures or not all(is_sound):
        raise HarnessError(
            'score(output) must return a finite number, or a dict of numbers and texts with a number named "score", '
            f"not {shown(result)}."
        )
    builder.score = float(figures.pop("score"))
    if taken := sorted(figures.keys() & builder.metrics.keys()):
        raise HarnessError(f'score(output) returns "{taken[0]}", which the runner counts itself. Give it another name.')
    builder.metrics.update(figures)
    builder.score_texts = {builder.storable(name): builder.storable(text) for name, text in texts.items()}
    if builder.trajectory:
        builder.trajectory[-1] = replace(builder.trajectory[-1], score=builder.score)
