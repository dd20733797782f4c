"""The runner behind `run_app`: an agent on any framework, unchanged, with the router at its base URL."""

from __future__ import annotations

import asyncio
import inspect
import re
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any

from pytest_s1a.core.errors import HarnessError, SetupError
from pytest_s1a.core.model_names import CHAT
from pytest_s1a.core.text import printable, shown
from pytest_s1a.decide.mapping import UserMapping
from pytest_s1a.recording import runtime, skipping
from pytest_s1a.runners.app_loop import AppLoop, ThreadLoop
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.roles import SCORE, RoleRouter
from pytest_s1a.runners.scoring import score_episode
from pytest_s1a.runners.serving import AppEndpoint, serving
from pytest_s1a.runners.supervision import SupervisedRouter
from pytest_s1a.serve.endpoint import AppTurns
from pytest_s1a.wires import RESPONSES

_UNWIND_SECONDS = 2.0  # for an app to end by itself on the endpoint's error, before it is interrupted

_LINGER_SECONDS = 10.0  # after that, for its threads to end
_BUILT_AT_IMPORT = (
    " The usual cause is a client that was built at import: build it inside the app, from OPENAI_BASE_URL."
)
_OF_A_CLIENT = re.compile(r"\w*(API|Authentication|Connect|HTTP|URL)")  # the class of an error that it would meet
_MANY_MODULES = 100
_IMPORTS = "an episode's seconds include imports, which no later model pays for: import at the top"
_LOADED_LATE = {
    "pytest_s1a": "openai.resources",
    "langchain_core": "langchain_openai",
    "pydantic_ai": "pydantic_ai.models.openai",
    "anthropic": "anthropic.resources",
}

_thread_loop = cache(ThreadLoop)


async def run_app(
    builder: EpisodeBuilder,
    app: Callable[[AppEndpoint], Any],
    *,
    score: Callable[[Any], Any],
    mapping: UserMapping | None = None,
    loop: AppLoop | None = None,
) -> None:
    """`loop` is that of an async test or fixture."""
    for name, given, of in (("app", app, "the endpoint"), ("score", score, "what the app returns")):
        if not callable(given):
            raise HarnessError(f"run_app's {name} is a function of {of}, not {shown(given)}.")
    agent = SupervisedRouter(builder, mapping)
    router = RoleRouter(builder, agent)
    loop = loop or _thread_loop()
    output = ""
    _warm_up()
    async with serving(builder, router) as served:
        modules = len(sys.modules)
        with skipping.serving_app():
            try:
                async with builder.playing():
                    running = partial(_call, loop, app, served.endpoint)
                    output = await agent.supervise(_until_stopped(builder, served.turns, running))
                # While the environment still points here: afterwards its calls would be the next episode's, or real.
                if _was_stopped(builder) and not await loop.becomes_idle(_LINGER_SECONDS):
                    raise SetupError(
                        f"the app is still running {_LINGER_SECONDS:g} s after its episode was stopped. Let it end on "
                        "an error from the endpoint, and give its tools a timeout."
                    )
            finally:
                await served.turns.close()
                builder.metrics.update(agent.metrics())
            _check_calls(builder, agent, router, served.refusals)
            if len(sys.modules) - modules > _MANY_MODULES:
                builder.notes.append(_IMPORTS)
            was_stopped = _was_stopped(builder)
            with router.calls_of(SCORE):
                scoring = _call(loop, score, "" if was_stopped and output is None else output)
                await score_episode(builder, scoring, may_raise=was_stopped)  # it may well need the app's output


def _check_calls(builder: EpisodeBuilder, agent: SupervisedRouter, router: RoleRouter, refusals: list[str]) -> None:
    """Fail an episode in which the model under test had no part, and note what else a reader should know."""
    client = builder.client
    if not agent.turns and client.log.faults:
        raise client.log.faults[0]
    if not agent.turns:
        raised = builder.error
        builder.error = builder.error_kind = None
        cause = f" The app raised {raised}." if raised else ""
        if router.turns:
            raise HarnessError(f"every call named a role, so none was under test.{cause} Check the Scenario's roles.")
        usual = _BUILT_AT_IMPORT if not raised or _OF_A_CLIENT.match(raised) else ""
        refused = f" It refused a request: {refusals[0]}." if refusals else ""
        raise HarnessError(f"no call reached the endpoint.{cause}{refused or usual}")
    if client.chat_settings.name != CHAT and not any(map(client.models.speaks_for, agent.targets)):
        api = "openai" if client.chat_settings.api == "anthropic" else "anthropic"
        raise HarnessError(
            f'"{client.chat_settings.name}" took none of the app\'s calls, since they are for another provider. '
            f'Test a table that has api = "{api}" and a model of that provider.'
        )
    if refusals:
        builder.notes.append(printable(f"the endpoint refused a request: {refusals[0]}", 300))
    if len(router.named) > 1 and not router.named.keys() <= builder.scenario.roles.keys():
        names = printable(", ".join(sorted(router.named)), 200)
        builder.notes.append(f"the calls to {names} all count as the agent's; the Scenario's roles set one apart")


def _was_stopped(builder: EpisodeBuilder) -> bool:
    return builder.status != "done" or bool(builder.client.log.faults)


async def _until_stopped(builder: EpisodeBuilder, turns: AppTurns, app: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    task = asyncio.create_task(app())
    try:
        output = await asyncio.shield(task)
        with builder.clock.paused():
            await turns.finish()  # the calls that it has walked away from are billed all the same
        return output
    except asyncio.CancelledError:
        # An interruption can leave the app's own event loop half way, and the next episode may use that loop.
        with builder.clock.paused():
            await turns.close()
            await asyncio.wait([task], timeout=_UNWIND_SECONDS)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        raise


async def _call(loop: AppLoop, function: Callable[[Any], Any], argument: Any) -> Any:
    """Call the app or its scorer on the test's thread, and await what it returns on the app's loop."""
    (result,) = await runtime.call(lambda: (function(argument),), waits_for_models=True)
    return await loop.run(result) if inspect.isawaitable(result) else result


def _warm_up() -> None:
    """Frameworks load these at their first call, which would count against whichever model plays first."""
    for loaded, module in _LOADED_LATE.items():
        if loaded in sys.modules:
            with suppress(ImportError):
                import_module(module)
    _warm_up_sdk()


@cache
def _warm_up_sdk() -> None:
    """OpenAI's SDK loads its HTTP stack with its first client, and builds a reply's classes at its first reply."""
    import openai
    from openai.types.chat import ChatCompletion
    from openai.types.responses import Response

    with suppress(ImportError), openai.OpenAI(api_key="unused") as client:  # a SOCKS proxy needs another package
        _ = client.chat.completions, client.responses
    call = {"id": "1", "type": "function", "function": {"name": "tool", "arguments": "{}"}}
    message = {"role": "assistant", "content": "text", "tool_calls": [call]}
    completion = {"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]}
    ChatCompletion.construct(**completion)
    Response.construct(**RESPONSES.from_completion(completion, {}, ""))
