"""An episode of a real DeepAgent around a runner's own tools."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pytest_s1a.core.scenario import turn_budget
from pytest_s1a.decide.turn import Policy
from pytest_s1a.integrations.openjiuwen.loop import run_loop
from pytest_s1a.runners.episode_builder import EpisodeBuilder


async def drive(builder: EpisodeBuilder, *, policy: Policy, is_over: Callable[[], bool], **agent: Any) -> str:
    """Run the agent until `is_over()`, and return its last text. If it ends sooner, the status says why."""
    builder.router.policy, turns = policy, turn_budget(builder.scenario)
    count = partial(builder.count, "invalid_calls")
    text = await run_loop(builder.router, turns=turns, is_over=is_over, count_invalid=count, **agent)
    if text is None:
        builder.status = "budget"
        builder.notes.append(f"the model used up its {turns} turns on calls that made no step")
    elif not is_over():
        builder.status = "blocked"
        builder.notes.append("the agent stopped before the end: the model answered in text, or a rail ended it")
    return text or ""
