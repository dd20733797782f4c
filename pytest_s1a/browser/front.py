"""The browser front: a web task behind one tool for each operation."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_s1a.agent.loop import drive
from pytest_s1a.attempt import Attempt
from pytest_s1a.browser.chromium import Launch, shared_chromium
from pytest_s1a.browser.driver import Driver
from pytest_s1a.browser.session import Session
from pytest_s1a.browser.task import WebTask
from pytest_s1a.browser.tools import PROTOCOL, tools_for
from pytest_s1a.errors import HarnessError, NotApplicable, SetupError
from pytest_s1a.values import is_number

if TYPE_CHECKING:
    from pytest_s1a.agent.slot import SlotModel

VERIFY_SECONDS = 60.0
CLOSE_SECONDS = 5.0


async def browse(attempt: Attempt, slot: SlotModel, task: WebTask, *, rails: Sequence[Any] = ()) -> None:
    if not isinstance(task, WebTask):
        raise SetupError(f"browse takes a WebTask(url, goal, verify), not a {type(task).__name__}.")
    attempt.require_rule()
    if task.is_live:
        await attempt.team.keep_no_cassette("a live page is never the same twice")
    launch = Launch(attempt.settings.get("chromium", ""), attempt.headed or task.headed, loopback_only=not task.is_live)
    chromium = shared_chromium()
    context = await chromium.new_context(launch)
    try:
        driver = Driver(context, batch=attempt.settings.get("batch", True))
        await driver.start()
        session = Session(attempt, slot, driver, task)
        async with attempt.playing():
            await _play(attempt, slot, session, rails)
        if attempt.error_kind != "harness":
            await _judge(attempt, task, driver, session.answer)
        session.close()
    finally:
        try:
            await asyncio.wait_for(context.close(), CLOSE_SECONDS)
        except Exception:  # it hangs or is dead, and mustn't serve another episode
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(chromium.close_browser(), CLOSE_SECONDS)


async def _play(attempt: Attempt, slot: SlotModel, session: Session, rails: Sequence[Any]) -> None:
    await session.start()
    notes = len(attempt.notes)
    text = await drive(
        attempt,
        slot,
        tools=tools_for(session.perform, session.observe),
        system=f"{attempt.rules}\n\n{PROTOCOL}".strip(),
        query=session.shown(),
        policy=session.policy,
        is_over=session.is_over,
        rails=rails,
    )
    if text and not session.is_over() and slot.chat_took_last_turn:
        attempt.status, attempt.notes[notes:] = "done", []  # drive took the answer for giving up
        await session.accept_answer(text)


async def _judge(attempt: Attempt, task: WebTask, driver: Driver, answer: str) -> None:
    """Off the clock, and however the episode ended: the score is the page's, whatever the agent claims."""
    try:
        async with asyncio.timeout(VERIFY_SECONDS):
            score = await attempt.call(task.verify, driver.page, answer)
    except (SetupError, NotApplicable):
        raise
    except TimeoutError:
        attempt.fail(HarnessError(f"verify didn't return within {VERIFY_SECONDS:g} s: it or the page hangs."))
    except Exception as error:
        attempt.fail(error)
    else:
        if score is None:
            attempt.samples = {}
            attempt.notes.append("the task's verifier gives no score")
        elif is_number(score) or isinstance(score, bool):
            attempt.score = float(score)
            attempt.trajectory[-1:] = [replace(step, score=attempt.score) for step in attempt.trajectory[-1:]]
        else:
            attempt.fail(HarnessError(f"verify must return a finite number or None, not a {type(score).__name__}."))
