"""One episode in the browser: what the tools do, what they return, and what is recorded of it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_s1a.browser.driver import PATIENCE_MS, WAIT_MS, ActionFailed, PageDriver
from pytest_s1a.browser.heads import Action, Heads, name_of
from pytest_s1a.browser.policy import DecisionPolicy
from pytest_s1a.browser.profile import Profile
from pytest_s1a.browser.screen import PageView, Reader, is_secret
from pytest_s1a.browser.stalls import DEFAULT_STALL_AFTER, Stalls
from pytest_s1a.browser.task import WebTask, checked_values
from pytest_s1a.browser.values import Values
from pytest_s1a.core.episode import Status, Step
from pytest_s1a.core.errors import HarnessError
from pytest_s1a.decide import asking
from pytest_s1a.recording import runtime
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.rethink import Advice, Rethink

REMEMBERED_ACTIONS = 10
MAX_ANSWER_PAGE = 60_000  # characters, about 15,000 tokens
_ANSWERER = "The goal below was pursued in a browser, which now shows this page. Answer the goal from it, briefly."
_OMISSIONS = ("controls", "options", "characters", "frames")


class BrowserSession:
    def __init__(self, builder: EpisodeBuilder, driver: PageDriver, task: WebTask) -> None:
        self._builder, self._router, self._driver, self._task = builder, builder.router, driver, task
        self._reader, self._profile = Reader(), Profile(builder.client)
        self._writer = Values(builder.client, self._profile)
        self.policy = DecisionPolicy(builder, self._writer)
        self.answer = ""
        self._ending: Status | None = None
        self._screen: PageView
        self._stalls: Stalls
        self._rethink: Rethink | None = None
        self._advice = Advice()
        self._values: tuple[str, ...] = ()
        self._actions: list[dict[str, Any]] = []
        self._omitted: Counter[str] = Counter()
        self._acted_on_turn = 0
        builder.metrics.update(invalid_keys=0, invalid_calls=0, failed_actions=0)

    async def start(self) -> None:
        builder, task, client = self._builder, self._task, self._builder.client
        with self._profile.span("page"):
            await self._driver.visit(task.url)
            goal = task.goal
            if callable(goal):
                await self._driver.look(0)
                goal = await runtime.call(goal, self._driver.page)
        if not isinstance(goal, str) or not goal.strip():
            raise HarnessError(f"the task's goal function must return the goal as text, not {goal!r}.")
        self._reader.goal = goal
        self._values = checked_values(await runtime.call(task.values, goal) if callable(task.values) else task.values)
        if builder.settings.get("goal-values") and not self._values and client.decides and not client.is_rule:
            self._values = await self._writer.from_goal(goal)
        await self._look(0)
        await self._take_picture()

        stall_after = builder.scenario.stall_after or DEFAULT_STALL_AFTER
        self._stalls = Stalls(stall_after, self._screen.fingerprint)
        if builder.settings.get("rethink"):
            write = partial(asking.write, client, purpose="plan") if client.has_chat else None
            self._rethink = Rethink(builder.rules, stall_after, write, progress=self._screen.fingerprint)

    def is_over(self) -> bool:
        return self._ending is not None

    @property
    def state(self) -> dict[str, Any]:
        """All that a model or a rule sees. The page's text comes last, for models that keep only the start."""
        extras = {
            "values": list(self._values),
            "plan": self._advice.plan,
            "withheld": self._advice.withheld and [self._advice.withheld],
        }
        return {
            "goal": self._reader.goal,
            **{name: extra for name, extra in extras.items() if extra},
            "actions": self._actions[-REMEMBERED_ACTIONS:],
            **self._screen.page,
        }

    def shown(self, error: str | None = None) -> str:
        return json.dumps({**({"error": error} if error else {}), **self.state}, ensure_ascii=False)

    async def observe(self) -> str:
        await self._look(0)
        return self.shown()

    async def perform(self, action: Action) -> str:
        if self._acted_on_turn == self._router.turns:
            # It would be taken blind, and let the chat arm spend one call on two steps.
            self._builder.count("invalid_calls")
            return self.shown("One action a turn: this one was not taken.")
        if objection := self._objection(action):
            self._builder.count("invalid_keys")
            return self.shown(objection)
        self._acted_on_turn = self._router.turns
        await self._step(action, self._finish if action.operation in ("done", "blocked") else self._advance)
        return self.shown()

    async def accept_answer(self, text: str) -> None:
        """A chat model that answers in text has finished, as if it had called done."""

        async def finish(action: Action, description: str) -> None:
            self._ending, self.answer = "done", text

        await self._step(Action("done"), finish)

    def close(self) -> None:
        """Write the status and the metrics, and mask in the trajectory what turned out to be secret."""
        builder, redactor = self._builder, self._reader.redactor
        if builder.status == "done" and self._ending is not None:
            builder.status = self._ending
        self._omitted["options"] += self.policy.omitted_targets
        builder.metrics |= self._profile.totals()
        builder.metrics |= {f"omitted_{what}": self._omitted[what] for what in _OMISSIONS}
        if omitted := [what for what in _OMISSIONS if self._omitted[what]]:
            builder.notes.append(f"some of a page's {' and '.join(omitted)} were left out; the metrics count them")
        builder.trajectory[:] = [
            replace(step, state=redactor.redact_json(step.state), note=redactor.redact_json(step.note))
            for step in builder.trajectory
        ]
        builder.error = redactor.redact_json(builder.error)
        builder.log[:] = redactor.redact_json(builder.log)

    def _objection(self, action: Action) -> str | None:
        operation, target = action.operation, action.target or ""
        control = self._screen.controls.get(target)
        if action.key == self._advice.withheld:
            return "That action is withheld on this turn."
        if operation.startswith("scroll_") and operation.removeprefix("scroll_") not in self._screen.page["can_scroll"]:
            return "The page doesn't scroll that way."
        if operation not in ("click", "type", "enter", "select"):
            return None
        if control is None:
            return "The target is not the id of a listed control."
        if operation == "select":
            return None if action.argument in self._screen.options.get(target, ()) else "It has no such option."
        if operation == "click":
            return "Use select for a drop-down list." if control.role == "select" else None
        if not control.typable:
            return "That control is not editable."
        return "The text is missing." if operation == "type" and action.argument is None else None

    async def _step(self, action: Action, carry_out: Callable[[Action, str], Awaitable[str | None]]) -> None:
        """`carry_out` may return a remark for the trajectory."""
        builder, before, answer = self._builder, self.state, self.policy.answer
        by_chat, self.policy.answer = self._router.chat_took_last_turn, None
        description, remark = self._describe(action), None
        self._omitted.update(before.get("omitted", {}))
        builder.steps += 1
        try:
            remark = await carry_out(action, description)
        finally:
            notes = [action.target and description, "escalated" if by_chat and answer else None, remark]
            with builder.clock.paused():
                step = Step(
                    before,
                    Heads(before).operations,
                    action.operation,
                    builder.score,
                    by="chat" if by_chat else "decision",
                    probabilities=answer.probabilities if answer else None,
                    note="; ".join(filter(None, notes)) or None,
                )
                builder.add_step(step, **self._profile.lap())
        if self._ending is None and builder.steps >= builder.scenario.max_steps:
            self._ending = "budget"
        await self._take_picture()

    def _describe(self, action: Action) -> str:
        if action.target is None:
            return action.operation
        if action.operation == "type" and action.argument and is_secret(self._screen.controls[action.target]):
            self._reader.protect(action.argument)
        name = name_of(next(control for control in self._screen.page["controls"] if control["id"] == action.target))
        if action.argument is None:
            return f"click {name}" if action.operation == "click" else f"press Enter in {name}"
        return f'{action.operation} "{self._reader.label(action.argument)}" in {name}'

    async def _finish(self, action: Action, description: str) -> None:
        if action.operation == "done" and self._task.wants_answer:
            await self._write_answer()
        self._ending = "done" if action.operation == "done" else "blocked"

    async def _write_answer(self) -> None:
        if not self._builder.client.has_chat:
            self._builder.notes.append("no chat model is set, so the final answer in text is empty")
            return
        with self._profile.span("page"):
            text = self._reader.redactor.redact(await self._driver.whole_text(MAX_ANSWER_PAGE))
        page = {"goal": self._reader.goal, "url": self._screen.page["url"], "title": self._screen.page["title"]}
        prompt = json.dumps({**page, "text": text}, ensure_ascii=False)
        self.answer = await asking.write(self._builder.client, _ANSWERER, prompt, purpose="answer")

    async def _advance(self, action: Action, description: str) -> str | None:
        before, error = self._screen.fingerprint, None
        try:
            with self._profile.span("action"):
                await self._act(action)
        except ActionFailed as failure:
            self._builder.count("failed_actions")
            error = str(failure)
        await self._look(0 if error else WAIT_MS if action.operation == "wait" else PATIENCE_MS)
        alert = self._reader.label(" | ".join(self._driver.take_alerts()))
        changed = self._screen.fingerprint != before
        remarks = {name: text for name, text in {"error": error, "alert": alert}.items() if text}
        self._actions.append({"action": description, "changed": changed, **remarks})
        return "; ".join(filter(None, [error, await self._reconsider(action, changed=changed)]))

    async def _act(self, action: Action) -> None:
        if action.target is not None:
            options = self._screen.options.get(action.target)
            argument = options[str(action.argument)] if options else action.argument
            await self._driver.act(action.operation, self._screen.controls[action.target], argument)
        elif action.operation != "wait":
            await self._driver.scroll(-1 if action.operation == "scroll_up" else 1)

    async def _reconsider(self, action: Action, *, changed: bool) -> str | None:
        """The rethink rail, where it is on, takes the place of the stall rules."""
        page, self._advice = self._screen.fingerprint, Advice()
        if self._rethink is None:
            reason = self._stalls.after(action.operation, page, changed=changed)
            self._advice = Advice(give_up=reason is not None, note=reason and f"blocked: {reason}")
        elif self._builder.steps < self._builder.scenario.max_steps:
            state = self.state
            self._advice = await self._rethink.after(
                action.key, state=state, score=0.0, progress=page, options=Heads(state).action_keys
            )
        if self._advice.give_up:
            self._ending = "blocked"
        return self._advice.note

    async def _look(self, patience_ms: int) -> None:
        with self._profile.span("page"):
            self._screen = self._reader.read(await self._driver.look(patience_ms))

    async def _take_picture(self) -> None:
        if self._builder.frames_wanted:
            with self._builder.clock.paused():
                self._builder.frames.append(await self._driver.picture())
