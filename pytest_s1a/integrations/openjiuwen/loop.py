"""A real DeepAgent around a runner's tools. Both arms run through here, so they differ in the model alone."""

from __future__ import annotations

import asyncio
import functools
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from pytest_s1a.core.errors import HarnessError, ModelError
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import Tool
from pytest_s1a.integrations.openjiuwen import bookkeeping, jiuwen, registries
from pytest_s1a.integrations.openjiuwen.slot import SlotModel
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.wires.message import parse_arguments, text_of

# openJiuwen copies the whole transcript on every turn. A decision model reads only the last view, so it needs no more.
_MESSAGE_CAP = 4
_OVER = {"output": "", "result_type": "answer"}


@dataclass
class _Run:
    slot: Any
    tools: Mapping[str, Tool]
    is_over: Callable[[], bool]
    error: BaseException | None = None
    invalid_calls: int = 0
    malformed: int = 0  # of this turn's calls; openJiuwen repairs some, and then it is for the tool to judge them


@dataclass(frozen=True)
class _Shape:
    """All that an agent is built from, apart from its rails."""

    system: str
    tools: str
    turns: int
    capped: bool


class _Agent:
    """Building a DeepAgent takes as long as a short episode, so one serves episode after episode, each a `_Run`."""

    def __init__(self, shape: _Shape, rails: Sequence[Any] = ()) -> None:
        self.shape = shape
        self.run: _Run
        tools = [
            jiuwen.DirectFunction(
                jiuwen.ToolCard(name=name, description=description, input_params=parameters),
                functools.partial(self._use, name),
            )
            for name, description, parameters in json.loads(shape.tools)
        ]
        cap = jiuwen.ContextEngineConfig(max_context_message_num=_MESSAGE_CAP) if shape.capped else None
        self.deep = jiuwen.create_deep_agent(
            _Relay(self),
            tools=tools,
            rails=[*rails, _Finisher(self)],
            system_prompt=shape.system,
            max_iterations=shape.turns,
            context_engine_config=cap,
            # The defaults add a Chinese prompt, a probing model call, retries, and sixteen files in the working folder.
            language="en",
            prompt_mode="none",
            enable_read_image_multimodal=False,
            enable_sys_operation=False,
            auto_create_workspace=False,
            enable_security_rail=False,
            enable_model_anomaly_detection_rail=False,
            enable_tool_resilience_rail=False,
            parallel_tool_calls=False,
        )

    async def _use(self, name: str, arguments: Any) -> str:
        run = self.run
        handler = run.tools[name].run
        if run.malformed:
            run.malformed -= 1
            run.invalid_calls -= 1
        if handler is None or run.error is not None or run.is_over():
            return "The episode is over."
        try:
            return await handler(arguments if isinstance(arguments, Mapping) else {})
        except Exception as error:  # openJiuwen would tell the model, and go on
            run.error = error
            return "The episode is over."


class _Relay(jiuwen.ClientlessModel):
    def __init__(self, agent: _Agent) -> None:
        super().__init__()
        self._agent = agent

    async def invoke(self, messages: Any, **options: Any) -> Any:
        await asyncio.sleep(0)  # an instant model and environment would give a timeout or Ctrl-C no turn
        run = self._agent.run
        if run.error is not None or run.is_over():
            return jiuwen.AssistantMessage(content="")
        answer = await run.slot.invoke(messages, **options)
        if not (calls := answer.tool_calls or ()) and not text_of(vars(answer)).strip():
            run.error = ModelError("the chat model's reply is empty")
        run.malformed = sum(call.name in run.tools and parse_arguments(call.arguments) is None for call in calls)
        run.invalid_calls += run.malformed + sum(call.name not in run.tools for call in calls)
        return answer


class _Finisher(jiuwen.AgentRail):
    """Ends the agent with the last act, so that no arm pays for a turn that only says goodbye."""

    def __init__(self, agent: _Agent) -> None:
        super().__init__()
        self._agent = agent

    async def after_tool_call(self, ctx: Any) -> None:
        if self._agent.run.error is not None or self._agent.run.is_over():
            ctx.request_force_finish(dict(_OVER))


_idle: _Agent | None = None
_warm = False
_warm_models: set[str] = set()


async def run_loop(
    router: Router,
    *,
    tools: Sequence[Tool],
    system: str,
    query: str,
    turns: int,
    is_over: Callable[[], bool],
    rails: Sequence[Any],
    count_invalid: Callable[[int], None],
) -> str | None:
    """Run the agent until `is_over()` or until it stops. Its last text, or None if it ran out of turns."""
    global _idle
    client = router.client
    assert isinstance(client, RecordedClient)
    specs = json.dumps([(tool.name, tool.description, tool.parameters) for tool in tools])
    # A rail may read the transcript or add to it, and an escalation or a fallback sends all of it.
    shape = _Shape(system, specs, turns, not rails and client.decides and not client.settings.is_hybrid)
    run = _Run(SlotModel(router), {tool.name: tool for tool in tools}, is_over)
    conversation = uuid4().hex

    with ExitStack() as stack:
        with client.clock.paused():
            for rail in rails:
                stack.enter_context(_errors_kept(rail, run))
            if not rails and _idle is not None and _idle.shape == shape:
                agent, _idle = _idle, None
            else:
                with nullcontext() if rails else registries.lasting():  # only one without rails is used again
                    agent = _Agent(shape, rails)
                    await agent.deep.ensure_initialized()
                    if not rails:
                        bookkeeping.drop(agent.deep)
            agent.run = run
        reusable = False
        try:
            session = None if rails else await jiuwen.untraced_session(agent.deep, conversation)
            result = await agent.deep.invoke({"query": query, "conversation_id": conversation}, session)
            reusable = not rails
        finally:
            with client.clock.paused():
                count_invalid(run.invalid_calls)
                await jiuwen.forget(agent.deep, conversation)
                spare, _idle = (_idle, agent) if reusable else (agent, _idle)
                if spare is not None:
                    with registries.lasting():
                        await jiuwen.dismantle(spare.deep)

    if run.error is not None:
        raise run.error
    return None if result.get("result_type") == "error" and not is_over() else str(result.get("output") or "")


async def warm_up(client: RecordedClient) -> None:
    """The first run of a DeepAgent in a process imports and builds more, which no episode should be charged for."""
    global _warm
    if client.has_chat and (model := client.chat_model("")) not in _warm_models:

        async def answer(request: Any) -> Any:
            call = {"id": "0", "type": "function", "function": {"name": "f", "arguments": "{}"}}
            return {"choices": [{"message": {"tool_calls": [call]}}], "usage": {"prompt_tokens": 0}}

        await jiuwen.through_chat_client(model, answer, "warm", {})
        _warm_models.add(model)
    if _warm:
        return
    used = []

    async def use(arguments: Mapping[str, Any]) -> str:
        used.append(True)
        return ""

    class Caller:
        async def invoke(self, messages: Any, **options: Any) -> Any:
            call = jiuwen.ToolCall(id="0", type="function", name="use", arguments="{}")
            return jiuwen.AssistantMessage(content="", tool_calls=[call])

    agent = _Agent(_Shape("warm", json.dumps([("use", "", {"type": "object", "properties": {}})]), 2, capped=True))
    await agent.deep.ensure_initialized()
    bookkeeping.drop(agent.deep)
    agent.run = _Run(Caller(), {"use": Tool("use", "", {}, use)}, lambda: bool(used))
    await agent.deep.invoke({"query": "warm", "conversation_id": "warm"})
    await jiuwen.forget(agent.deep, "warm")
    await jiuwen.dismantle(agent.deep)
    _warm = True


@contextmanager
def _errors_kept(rail: Any, run: _Run) -> Iterator[None]:
    """openJiuwen logs what a rail raises and goes on without it, which would measure another agent than was meant."""
    if not isinstance(rail, jiuwen.AgentRail):
        raise HarnessError(f"rails= takes instances of openJiuwen's AgentRail, not {rail!r}.")

    def watched(callback: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], Awaitable[Any]]:
        @functools.wraps(callback)
        async def call(ctx: Any) -> Any:
            try:
                return await callback(ctx)
            except Exception as error:
                run.error = run.error or error
                raise

        return call

    callbacks = {event: watched(callback) for event, callback in rail.get_callbacks().items()}
    rail.get_callbacks = lambda: callbacks
    try:
        yield
    finally:
        del rail.get_callbacks
