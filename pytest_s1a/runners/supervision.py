"""The router as somebody's own agent gets it in an episode."""

from __future__ import annotations

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from pytest_s1a.analysis.statistics import ratio
from pytest_s1a.core.episode import Step
from pytest_s1a.core.scenario import turn_budget
from pytest_s1a.core.text import printable
from pytest_s1a.decide.mapping import UserMapping, check_mapping
from pytest_s1a.decide.menu import Menu
from pytest_s1a.decide.policy import AgentPolicy, conversation
from pytest_s1a.decide.requests import read_turn
from pytest_s1a.decide.router import Router, Taken
from pytest_s1a.decide.turn import ANSWER, Delegate, Move, Plan, Turn
from pytest_s1a.http.post import Relay
from pytest_s1a.recording import runtime
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.rule_policy import RulePolicy
from pytest_s1a.runners.site_turns import SiteTurns
from pytest_s1a.wires.message import Message, ToolCall, read_message
from pytest_s1a.wires.wire import ChatRequest

_SAVED_BY_COPYING = ("value", "answer", "text")  # an escalation, say, would still be one
_NOTE_LENGTH = 300
_REPLY_LENGTH = 2000


class SupervisedRouter(Router):
    """It keeps the budget, the trajectory and the transcript, whichever model answers.

    An agent may catch an error and try again, or go on after an empty reply, so it is stopped by cancellation.
    """

    def __init__(self, builder: EpisodeBuilder, mapping: UserMapping | None) -> None:
        client = builder.client
        builder.require_rule()
        check_mapping(mapping)
        self._agent_policy = AgentPolicy(client, mapping and partial(runtime.call, mapping))
        rule = builder.scenario.rule if client.is_rule else None
        super().__init__(client, self._agent_policy if rule is None else RulePolicy(client, rule))
        self.stopped = False
        self.targets: set[str] = set()  # the providers that the agent's requests were for
        self._builder = builder
        self._task: asyncio.Task[Any] | None = None
        self._counts: Counter[str] = Counter()
        self._could_copy = client.decides and not (client.is_rule or client.settings.copy_arguments)
        self._user_turn: dict[str, Any] = {}
        self._site_turns = SiteTurns(client.settings)

    def begin_user_turn(self, number: int, message: str) -> None:
        """Note a conversation's next user turn, which each of its steps then names."""
        self._user_turn = {"user_turn": number, "user": self._builder.storable(message)}

    async def supervise(self, agent: Coroutine[Any, Any, Any]) -> Any:
        """Run the agent, and return its result, or None if it was stopped."""
        task = self._task = asyncio.create_task(agent)
        try:
            await asyncio.wait([task])
            return None if self.stopped else task.result()
        finally:
            self.stopped = True
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def plan(self, request: ChatRequest) -> Plan:
        builder = self._builder
        if not self.stopped and self.turns >= turn_budget(builder.scenario):
            builder.status = "budget"
        if self.stopped or builder.status == "budget":
            await self.stop()
        self.targets.add(request.target)
        async with self._attempting(request):
            with builder.clock.paused():
                builder.transcript.note_prompt(request.chat)
            plan = await super().plan(request)
            if isinstance(plan, Delegate):
                self.client.chat_model(plan.purpose, request.target)
        self._counts.update(
            decided=isinstance(plan, Move), chat=isinstance(plan, Delegate), escalated=_is_escalation(plan)
        )
        return plan

    async def reply(self, plan: Plan, request: ChatRequest, relay: Relay | None = None) -> Taken:
        """Carry out a plan. A reply with more calls than the budget has room for ends the episode, and is withheld."""
        async with self._attempting(request):
            taken = await super().reply(plan, request, relay)
        builder = self._builder
        log = self.client.log
        message = taken.completion["choices"][0]["message"]
        calls = plan.calls + taken.calls
        with builder.clock.paused():
            places = [place for place, call in enumerate(log.calls) if any(call is own for own in calls)]
            builder.transcript.add_request(request.chat)
            builder.transcript.add_reply(message, taken.record.answered_by, places)
        log.renumber([(log.step, calls)])  # a turn that ends is the next step
        reply = read_message(message)
        if len(reply.calls) > builder.scenario.max_steps - builder.steps:
            builder.status = "budget"
            await self.stop()
        builder.steps += len(reply.calls)
        turn = read_turn(request)
        with builder.clock.paused():
            self._site_turns.add(turn, reply)
        if turn.obstacle and self.client.decides:
            builder.notes.append(f"the decision model isn't asked on a request with {turn.obstacle}")
        if self._could_copy and isinstance(plan, Delegate) and plan.purpose in _SAVED_BY_COPYING:
            self._counts["copyable"] += self._needs_only_copies(turn, reply)
        if turn.tools or turn.schema or reply.calls or self._user_turn or plan.choice:
            self._record(turn, plan, reply)
        return taken

    def metrics(self) -> dict[str, float | None]:
        counts = self._counts
        shares = {f"{name}_share": ratio(counts[name], self.turns) for name in ("decided", "escalated", "chat")}
        copyable = {"copyable_turns": counts["copyable"]} if self._could_copy else {}
        return {"turns": self.turns, **shares, **copyable, **self._site_turns.metrics()}

    def _needs_only_copies(self, turn: Turn, reply: Message) -> bool:
        """Tell whether copy_arguments would have saved this chat call, had every pick been right."""
        site = self._agent_policy.sites(turn)
        return bool(site and Menu(turn, site, copy=True).can_give(reply) > Menu(turn, site, copy=False).can_give(reply))

    @asynccontextmanager
    async def _attempting(self, request: ChatRequest) -> AsyncIterator[None]:
        """Stop the agent if the block fails, and keep the request that got no reply."""
        try:
            yield
        except BaseException as error:
            self._builder.transcript.add_request(request.chat)
            if isinstance(error, Exception):
                await self.stop(error)
            raise

    async def stop(self, error: Exception | None = None) -> NoReturn:
        """End the agent, and the call that this is raised in. With an error, the episode fails."""
        if error is not None:
            self.client.log.fail(error)
        self.stopped = True
        if self._task is not None and not self._task.cancelling():
            self._task.cancel()
        await asyncio.sleep(0)
        raise asyncio.CancelledError  # for a caller in another task than the agent's

    def _record(self, turn: Turn, plan: Plan, reply: Message) -> None:
        """Add a step for each call. Its state is what came in since the turn before, and not the whole transcript."""
        last = max((place for place, message in enumerate(turn.messages) if message.role == "assistant"), default=-1)
        news = [replace(message, text=self._builder.storable(message.text)) for message in turn.messages[last + 1 :]]
        choice = plan.choice
        decided = choice if isinstance(plan, Move) else None
        cause = plan.cause if isinstance(plan, Delegate) else None
        remark = f"fell back: {cause}" if cause else "escalated" * _is_escalation(plan)
        for call in reply.calls or [ToolCall(ANSWER)]:
            arguments = self._builder.storable(json.dumps(call.arguments, ensure_ascii=False)) if call.arguments else ""
            text = reply.text if self._user_turn and not reply.calls else ""
            said = printable(arguments, _NOTE_LENGTH) or printable(self._builder.storable(text), _REPLY_LENGTH)
            step = Step(
                {**self._user_turn, "messages": conversation(news)} if self._user_turn else conversation(news),
                choice.options if choice else turn.options,
                decided.key if decided and len(reply.calls) < 2 else call.name,
                self._builder.score,
                by="decision" if decided else "chat",
                probabilities=choice.probabilities if choice else None,
                note="; ".join(filter(None, [remark, said])) or None,
            )
            self._builder.add_step(step)


def _is_escalation(plan: Plan) -> bool:
    return isinstance(plan, Delegate) and plan.purpose == "escalation"
