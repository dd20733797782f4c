"""The audit's episode outside pytest."""

from __future__ import annotations

import sys
from pathlib import Path

from pytest_s1a.audit.runner import Audited, run_audit
from pytest_s1a.audit.survey import Survey
from pytest_s1a.core.episode import Episode, RowKey
from pytest_s1a.core.scenario import Scenario
from pytest_s1a.core.settings import set_up
from pytest_s1a.decide.router import Router
from pytest_s1a.recording import runtime
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.runners.episode_builder import EpisodeBuilder

SCENARIO = "audit"


def play_audit(
    client: RecordedClient, survey: Survey, *, with_chat: bool = False, concurrency: int = 1
) -> tuple[Audited, Episode]:
    client.load()
    setup = set_up(Scenario(SCENARIO, episodes=1), {}, {}, Path())
    builder = EpisodeBuilder(setup, RowKey(SCENARIO, "", client.settings.name), 0, Router(client))
    builder.terminal = sys.stderr if sys.stderr.isatty() else None

    async def play() -> Audited:
        await client.transport.connect()
        return await run_audit(builder, survey, with_chat=with_chat, concurrency=concurrency)

    return runtime.run(play()), builder.finish()
