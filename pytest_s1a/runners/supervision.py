"""The router as somebody's own agent gets it in an episode, and the score of that episode."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from pytest_s1a.core.episode import Call, Step
from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.scenario import turn_budget
from pytest_s1a.core.text import printable, shown
from pytest_s1a.core.values import is_number
from pytest_s1a.decide.mapping import Mapper, conversation
from pytest_s1a.decide.messages import read_message, read_turn
from pytest_s1a.decide.record import TurnRecord
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import ANSWER, Delegate, Move, Plan, Turn, options_of
from pytest_s1a.models.client import Stream
from pytest_s1a.runners.episode_builder import EpisodeBuilder

_NOTE_LENGTH = 300
_REPLY_LENGTH = 2000


class SupervisedRouter(Router):
    """It keeps the budget and the trajectory, whichever model answers.

    An agent may catch an error and try again, or go on after an empty reply, so it is stopped by cancellation.
    """

    def __init__(self, builder: EpisodeBuilder, mapper: Mapper) -> None:
        super().__init__(builder.client, mapper)
        self._builder = builder
        self._may_fall_back = True  # `plan` checks for the chat model where the mapper doesn't
        self._task: asyncio.Task[Any] | None = None
        self.stopped = False
        self._decided = self._escalated = 0
        self._user_turn: dict[str, Any] = {}

    def begin_user_turn(self, number: int, message: str) -> None:
        """In a conversation, each step names the user turn that it serves, and an answer's step holds its text."""
        self._user_turn = {"user_turn": number, "user": self._storable(message)}

    async def supervise(self, agent: Coroutine[Any, Any, Any]) -> Any:
        """The agent's result, or None if it was stopped."""
        task = self._task = asyncio.create_task(agent)
        try:
            await asyncio.wait([task])
            return None if self.stopped else task.result()
        finally:
            self.stopped = True
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def plan(self, request: Mapping[str, Any]) -> Plan:
        builder = self._builder
        if not self.stopped and self.turns >= turn_budget(builder.scenario):
            builder.status = "budget"
        if self.stopped or builder.status == "budget":
            await self._stop()
        try:
            plan = await super().plan(request)
            if isinstance(plan, Delegate):
                self.client.chat_model(plan.purpose)
        except Exception as error:
            await self._stop(error)
        return plan

    async def reply(
        self, plan: Plan, request: Mapping[str, Any], stream: Stream | None = None
    ) -> tuple[dict[str, Any], TurnRecord]:
        try:
            completion, record = await super().reply(plan, request, stream)
        except Exception as error:
            await self._stop(error)
        self._number_calls(plan.calls)
        self._decided += plan.choice is not None and not _is_escalation(plan)
        self._escalated += _is_escalation(plan)
        builder, message = self._builder, completion["choices"][0]["message"]
        room = builder.scenario.max_steps - builder.steps
        if len(message.get("tool_calls") or ()) > room:
            builder.status = "budget"
            if not room:
                await self._stop()
            del message["tool_calls"][room:]
        reply = read_message(message)
        moves = reply.moves
        builder.steps += len(moves)
        if request.get("tools") or moves or self._user_turn or plan.choice or request.get("response_format"):
            self._record(read_turn(request), plan, moves or [Move(text=reply.text if self._user_turn else "")])
        return completion, record

    def metrics(self) -> dict[str, float | None]:
        counts = {"decided_share": self._decided, "escalated_share": self._escalated, "chat_share": self.chat_turns}
        shares = {name: n / self.turns if self.turns else None for name, n in counts.items()}
        could_copy = self.client.decides and not (self.client.is_rule or self.client.settings.copy_arguments)
        return {"turns": self.turns, **shares, **({"copyable_turns": self.copyable_turns} if could_copy else {})}

    async def _ask_chat(
        self, plan: Delegate, request: Mapping[str, Any], stream: Stream | None
    ) -> tuple[dict[str, Any], tuple[Call, ...]]:
        completion, calls = await super()._ask_chat(plan, request, stream)
        self._number_calls(calls)
        return completion, calls

    def _number_calls(self, calls: tuple[Call, ...]) -> None:
        """A turn that ends becomes the next step."""
        self.client.log.renumber([(self.client.log.step, calls)])

    async def _stop(self, error: Exception | None = None) -> NoReturn:
        if error is not None:
            self.client.log.fail(error)
        self.stopped = True
        if self._task is not None and not self._task.cancelling():
            self._task.cancel()
        await asyncio.sleep(0)
        raise asyncio.CancelledError  # for a caller in another task than the agent's

    def _record(self, turn: Turn, plan: Plan, moves: Sequence[Move]) -> None:
        """A step's state is what came in since the turn before: whole transcripts would grow with the square."""
        last = max((place for place, message in enumerate(turn.messages) if message.role == "assistant"), default=-1)
        news = [replace(message, text=self._storable(message.text)) for message in turn.messages[last + 1 :]]
        choice, escalated = plan.choice, _is_escalation(plan)
        decided = None if escalated else choice
        remark = f"fell back: {plan.cause}" if isinstance(plan, Delegate) and plan.cause else "escalated" * escalated
        for move in moves:
            arguments = self._storable(json.dumps(move.arguments, ensure_ascii=False)) if move.arguments else ""
            said = printable(arguments, _NOTE_LENGTH) or printable(self._storable(move.text), _REPLY_LENGTH)
            step = Step(
                {**self._user_turn, "messages": conversation(news)} if self._user_turn else conversation(news),
                choice.options if choice else options_of(turn),
                decided.key if decided else move.tool or ANSWER,
                self._builder.score,
                by="decision" if decided else "chat",
                probabilities=choice.probabilities if choice else None,
                note="; ".join(filter(None, [remark, said])) or None,
            )
            self._builder.add_step(step)

    def _storable(self, text: str) -> str:
        """A tool may print the environment, keys included, or a file name that is no valid text."""
        return self.client.connection.mask(text).encode(errors="replace").decode()


def _is_escalation(plan: Plan) -> bool:
    return isinstance(plan, Delegate) and plan.purpose == "escalation"


def keep_score(builder: EpisodeBuilder, result: Any) -> None:
    figures = dict(result) if isinstance(result, Mapping) else {"score": result}
    figures = {name: value.item() if hasattr(value, "item") else value for name, value in figures.items()}  # numpy's
    if "score" not in figures or not all(
        isinstance(name, str) and (is_number(value) or isinstance(value, bool)) for name, value in figures.items()
    ):
        raise HarnessError(
            f'score(output) must return a finite number, or a dict of them with one named "score", not {shown(result)}.'
        )
    builder.score = float(figures.pop("score"))
    if taken := sorted(figures.keys() & builder.metrics.keys()):
        raise HarnessError(f'score(output) returns "{taken[0]}", which the runner counts itself. Give it another name.')
    builder.metrics.update(figures)
    if builder.trajectory:
        builder.trajectory[-1] = replace(builder.trajectory[-1], score=builder.score)
