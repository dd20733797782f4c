"""The browser runner: a web task behind one tool for each operation."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_s1a.browser.chromium import Launch, shared_chromium
from pytest_s1a.browser.driver import PageDriver
from pytest_s1a.browser.session import BrowserSession
from pytest_s1a.browser.task import WebTask
from pytest_s1a.browser.tools import PROTOCOL, tools_for
from pytest_s1a.core.errors import HarnessError, NotApplicable, SetupError
from pytest_s1a.core.values import is_number
from pytest_s1a.recording import runtime
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.tool_loop import drive

VERIFY_SECONDS = 60.0
CLOSE_SECONDS = 5.0


async def browse(builder: EpisodeBuilder, task: WebTask, *, rails: Sequence[Any] = ()) -> None:
    if not isinstance(task, WebTask):
        raise SetupError(f"browse takes a WebTask(url, goal, verify), not a {type(task).__name__}.")
    builder.require_rule()
    if task.is_live:
        await builder.client.connection.keep_no_cassette("a live page is never the same twice")
    launch = Launch(builder.settings.get("chromium", ""), builder.headed or task.headed, loopback_only=not task.is_live)
    chromium = shared_chromium()
    context = await chromium.new_context(launch)
    try:
        driver = PageDriver(context, batch=builder.settings.get("batch", True))
        await driver.start()
        session = BrowserSession(builder, driver, task)
        async with builder.playing():
            await _play(builder, session, rails)
        if builder.error_kind != "harness":
            await _judge(builder, task, driver, session.answer)
        session.close()
    finally:
        try:
            await asyncio.wait_for(context.close(), CLOSE_SECONDS)
        except Exception:  # it hangs or is dead, and mustn't serve another episode
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(chromium.close_browser(), CLOSE_SECONDS)


async def _play(builder: EpisodeBuilder, session: BrowserSession, rails: Sequence[Any]) -> None:
    await session.start()
    notes = len(builder.notes)
    text = await drive(
        builder,
        tools=tools_for(session.perform, session.observe),
        system=f"{builder.rules}\n\n{PROTOCOL}".strip(),
        query=session.shown(),
        policy=session.policy,
        is_over=session.is_over,
        rails=rails,
    )
    if text and not session.is_over() and builder.router.chat_took_last_turn:
        builder.status, builder.notes[notes:] = "done", []  # drive took the answer for giving up
        await session.accept_answer(text)


async def _judge(builder: EpisodeBuilder, task: WebTask, driver: PageDriver, answer: str) -> None:
    """Off the clock, and however the episode ended: the score is the page's, whatever the agent claims."""
    try:
        async with asyncio.timeout(VERIFY_SECONDS):
            score = await runtime.call(task.verify, driver.page, answer)
    except (SetupError, NotApplicable):
        raise
    except TimeoutError:
        builder.fail(HarnessError(f"verify didn't return within {VERIFY_SECONDS:g} s: it or the page hangs."))
    except Exception as error:
        builder.fail(error)
    else:
        if score is None:
            builder.samples = {}
            builder.notes.append("the task's verifier gives no score")
        elif is_number(score) or isinstance(score, bool):
            builder.score = float(score)
            builder.trajectory[-1:] = [replace(step, score=builder.score) for step in builder.trajectory[-1:]]
        else:
            builder.fail(HarnessError(f"verify must return a finite number or None, not a {type(score).__name__}."))
