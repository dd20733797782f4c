"""The runner behind `run_agent`: somebody's own agent, unchanged, with our model in its slot."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NoReturn
from uuid import uuid4

from pytest_s1a.core.episode import Step
from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.scenario import turn_budget
from pytest_s1a.core.text import printable, shown
from pytest_s1a.core.values import is_number
from pytest_s1a.integrations.openjiuwen import jiuwen
from pytest_s1a.integrations.openjiuwen.slot import SlotModel
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.turns.mapping import ANSWER, Mapper, UserMapping, conversation, options_of
from pytest_s1a.turns.messages import read_move, read_turn
from pytest_s1a.turns.turn import Delegate, Move, Turn

_OUT_OF_ITERATIONS = "Max iterations reached"  # how openJiuwen's result begins when the agent's own limit ends it
_NOTE_LENGTH = 300


async def run_agent(
    builder: EpisodeBuilder,
    slot: SlotModel,
    build: Callable[[SlotModel], Any],
    query: str | Mapping[str, Any],
    *,
    score: Callable[[str], Any],
    mapping: UserMapping | None = None,
) -> None:
    """`query` is the user's message, or all the inputs of the agent's `invoke`."""
    _check(build, query, score)
    builder.require_rule()
    mapper = Mapper(builder.client, mapping, builder.scenario.rule)
    mapper.check_chat()
    inputs = {"conversation_id": uuid4().hex, **({"query": query} if isinstance(query, str) else query)}
    model = _Supervised(builder, mapper)
    jiuwen.skip_image_probe(model)

    agent = await builder.call(build, model)
    if not callable(getattr(agent, "invoke", None)):
        raise HarnessError(f"build(model) must return an agent, which has a method invoke, not {shown(agent)}.")
    is_deep, output = hasattr(agent, "react_agent"), ""
    try:
        if is_deep:
            await agent.ensure_initialized()
        async with builder.playing():
            output = _read_result(builder, await model.supervise(agent, inputs))
    finally:
        builder.metrics.update(model.metrics())
        if is_deep:
            await jiuwen.forget(agent, inputs["conversation_id"])
            await jiuwen.dismantle(agent)

    # A rail may end an agent before its first turn. Otherwise another model has answered in this one's name.
    if not model.turns and builder.status == "done" and not (is_deep and agent.deep_config.model is model):
        raise HarnessError("the agent never called the model under test. In build(model), give it that model.")
    _keep_score(builder, await builder.call(score, output))


class _Supervised(SlotModel):
    """The slot as the agent gets it: it keeps the budget and the trajectory, whichever model answers.

    An agent may catch an error and try again, or go on after an empty reply, so it is stopped by cancellation.
    """

    def __init__(self, builder: EpisodeBuilder, mapper: Mapper) -> None:
        super().__init__(builder.client)
        self.policy = mapper
        self._builder = builder
        self._task: asyncio.Task[Any] | None = None
        self._stopped = False
        self._decided = self._escalated = 0

    async def supervise(self, agent: Any, inputs: Mapping[str, Any]) -> Any:
        """The agent's result, or None if it was stopped."""
        task = self._task = asyncio.create_task(self._builder.call(agent.invoke, inputs))
        try:
            await asyncio.wait([task])
            return None if self._stopped else task.result()
        finally:
            self._stopped = True
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def invoke(self, messages: Any, *, tools: Any = None, **options: Any) -> Any:
        builder = self._builder
        if self._stopped:
            await self._stop()
        if builder.status == "budget" or self.turns >= turn_budget(builder.scenario):
            builder.status = "budget"
            await self._stop()
        try:
            plan, answer = await self.take_turn(messages, tools, options)
        except Exception as error:
            self.client.fail(error)
            await self._stop()

        self._decided += plan.choice is not None and not _is_escalation(plan)
        self._escalated += _is_escalation(plan)
        calls, room = answer.tool_calls or [], builder.scenario.max_steps - builder.steps
        if len(calls) > room:
            builder.status = "budget"
            if not room:
                await self._stop()
            calls = answer.tool_calls = calls[:room]
        builder.steps += len(calls)
        if tools or calls:
            self._record(read_turn(messages, tools), plan, [read_move(call) for call in calls] or [Move()])
        return answer

    def metrics(self) -> dict[str, float | None]:
        counts = {"decided_share": self._decided, "escalated_share": self._escalated, "chat_share": self.chat_turns}
        return {"turns": self.turns, **{name: n / self.turns if self.turns else None for name, n in counts.items()}}

    async def _stop(self) -> NoReturn:
        self._stopped = True
        if self._task is not None and not self._task.cancelling():
            self._task.cancel()
        await asyncio.sleep(0)
        raise asyncio.CancelledError  # for a caller in another task than the agent's

    def _record(self, turn: Turn, plan: Move | Delegate, moves: list[Move]) -> None:
        """A step's state is what came in since the turn before: whole transcripts would grow with the square."""
        last = max((place for place, message in enumerate(turn.messages) if message.role == "assistant"), default=-1)
        news = [replace(message, text=self._storable(message.text)) for message in turn.messages[last + 1 :]]
        choice, escalated = plan.choice, _is_escalation(plan)
        decided = None if escalated else choice
        for move in moves:
            arguments = self._storable(json.dumps(move.arguments, ensure_ascii=False)) if move.arguments else ""
            step = Step(
                conversation(news),
                choice.options if choice else options_of(turn),
                decided.key if decided else move.tool or ANSWER,
                self._builder.score,
                by="decision" if decided else "chat",
                probabilities=choice.probabilities if choice else None,
                note="; ".join(filter(None, ["escalated" * escalated, printable(arguments, _NOTE_LENGTH)])) or None,
            )
            self._builder.add_step(step)

    def _storable(self, text: str) -> str:
        """A tool may print the environment, keys included, or a file name that is no valid text."""
        return self.client.mask(text).encode(errors="replace").decode()


def _is_escalation(plan: Move | Delegate) -> bool:
    return isinstance(plan, Delegate) and plan.purpose == "escalation"


def _check(build: Any, query: Any, score: Any) -> None:
    if not callable(build):
        raise HarnessError(f"run_agent's build is a function from a model to the agent, not {shown(build)}.")
    if not query or not isinstance(query, str | Mapping):
        raise HarnessError(f"run_agent's query is the user's message, or a dict of inputs, not {shown(query)}.")
    if not callable(score):
        raise HarnessError(f"run_agent's score is a function of the agent's answer, not {shown(score)}.")


def _read_result(builder: EpisodeBuilder, result: Any) -> str:
    """The agent's answer, which is empty if it gave none."""
    if not isinstance(result, Mapping):
        return "" if result is None else str(result)
    kind, output = result.get("result_type"), str(result.get("output") or "")
    if kind == "interrupt":
        builder.status = "blocked"
        builder.notes.append("the agent stopped to wait for a person")
    elif kind == "error" and output.startswith(_OUT_OF_ITERATIONS):
        builder.status = "budget"
        builder.notes.append("the agent reached its own max_iterations")
    elif kind == "error":
        raise HarnessError(f"the agent ended with an error: {printable(output, 300)}")
    else:
        return output
    return ""


def _keep_score(builder: EpisodeBuilder, result: Any) -> None:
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
        raise HarnessError(f'score(output) returns "{taken[0]}", which run_agent counts itself. Give it another name.')
    builder.metrics.update(figures)
    if builder.trajectory:
        builder.trajectory[-1] = replace(builder.trajectory[-1], score=builder.score)
