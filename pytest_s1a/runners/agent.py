"""The runner behind `run_agent`: somebody's own agent, unchanged, with our model in its slot."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.text import printable, shown
from pytest_s1a.decide.mapping import UserMapping
from pytest_s1a.integrations.openjiuwen import jiuwen, registries
from pytest_s1a.integrations.openjiuwen.slot import SlotModel
from pytest_s1a.recording import runtime, skipping
from pytest_s1a.runners.conversation import Conversation, Query, message_of
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.roles import QUERY, SCORE, TOOLS, RoleRouter
from pytest_s1a.runners.scoring import score_episode
from pytest_s1a.runners.serving import serving
from pytest_s1a.runners.supervision import SupervisedRouter

_OUT_OF_ITERATIONS = "Max iterations reached"  # how openJiuwen's result begins when the agent's own limit ends it


async def run_agent(
    builder: EpisodeBuilder,
    build: Callable[[SlotModel], Any],
    query: Query,
    *,
    score: Callable[[str], Any],
    mapping: UserMapping | None = None,
) -> None:
    """`score` gets the answer to the last user turn, which is empty if the episode was cut short."""
    _check(build, score)
    router = SupervisedRouter(builder, mapping)
    others = RoleRouter(builder, router, TOOLS)
    conversation = Conversation(builder, query, partial(_calling_as, others, QUERY))
    if mapping is None and not builder.client.is_rule:  # only the chat model can end the conversation
        builder.client.chat_model("answer")
    async with serving(builder, others):
        output = await _play(builder, router, build, conversation)
        await score_episode(builder, _calling_as(others, SCORE, score, output))


async def _calling_as(router: RoleRouter, role: str, function: Callable[[Any], Any], argument: Any) -> Any:
    """Call one of the test's own functions, whose calls to models are never under test."""
    with router.calls_of(role), skipping.serving_app():
        return await runtime.call(function, argument, waits_for_models=True)


async def _play(
    builder: EpisodeBuilder, router: SupervisedRouter, build: Callable[[SlotModel], Any], conversation: Conversation
) -> str:
    model = SlotModel(router)
    jiuwen.skip_image_probe(model)

    agent = await runtime.call(build, model)
    if not callable(getattr(agent, "invoke", None)):
        raise HarnessError(f"build(model) must return an agent, which has a method invoke, not {shown(agent)}.")
    is_deep = hasattr(agent, "react_agent")
    output = ""
    try:
        if is_deep:
            await agent.ensure_initialized()
        async with builder.playing():
            output = await router.supervise(_converse(builder, router, agent, conversation)) or ""
    finally:
        builder.metrics.update(router.metrics())
        if not conversation.is_single:
            builder.metrics["user_turns"] = conversation.turns
        builder.notes += registries.notes()
        await jiuwen.stop_message_bus(agent)
        if is_deep:
            await jiuwen.forget(agent, conversation.id)
            await jiuwen.dismantle(agent)

    # A rail may end an agent before its first turn. Otherwise another model has answered in this one's name.
    if not router.turns and builder.status == "done" and not (is_deep and agent.deep_config.model is model):
        raise HarnessError("the agent never called the model under test. In build(model), give it that model.")
    return output


async def _converse(builder: EpisodeBuilder, router: SupervisedRouter, agent: Any, conversation: Conversation) -> str:
    answer = ""
    while inputs := await conversation.next_inputs():
        if not conversation.is_single:
            router.begin_user_turn(conversation.turns, message_of(inputs))
        await jiuwen.free_topics(agent)
        result = await runtime.call(agent.invoke, inputs)
        if router.stopped:  # the agent has swallowed its cancellation
            return ""
        answer = _read_result(builder, result)
        if builder.status != "done":
            return answer
        conversation.hear(answer)
    return answer if builder.status == "done" else ""


def _check(build: Any, score: Any) -> None:
    if not callable(build):
        raise HarnessError(f"run_agent's build is a function from a model to the agent, not {shown(build)}.")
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
