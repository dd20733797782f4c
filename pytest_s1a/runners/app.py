"""The runner behind `run_app`: an agent on any framework, unchanged, with the router at its base URL."""

from __future__ import annotations

import asyncio
import inspect
import os
import re
import sys
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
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
from pytest_s1a.runners.scoring import score_episode
from pytest_s1a.runners.supervision import SupervisedRouter
from pytest_s1a.serve.endpoint import AppServer, AppTurns
from pytest_s1a.wires import RESPONSES

_UNWIND_SECONDS = 2.0  # for an app to end by itself on the endpoint's error, before it is interrupted

_LINGER_SECONDS = 10.0  # after that, for its threads to end
_BUILT_AT_IMPORT = (
    " The usual cause is a client that was built at import: build it inside the app, from OPENAI_BASE_URL."
)
_OF_A_CLIENT = re.compile(r"\w*(API|Authentication|Connect|HTTP|URL)")  # the class of an error that it would meet
_MANY_MODULES = 100
_LOADED_LATE = {
    "pytest_s1a": "openai.resources",
    "langchain_core": "langchain_openai",
    "pydantic_ai": "pydantic_ai.models.openai",
    "anthropic": "anthropic.resources",
}

_endpoint = cache(AppServer)
_thread_loop = cache(ThreadLoop)


@dataclass(frozen=True)
class AppEndpoint:
    """What `app` gets. `env` is the whole environment for a subprocess."""

    base_url: str
    api_key: str = field(repr=False)
    env: Mapping[str, str] = field(repr=False)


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
    router = SupervisedRouter(builder, mapping)
    server = _endpoint()
    loop = loop or _thread_loop()
    output = ""
    await server.start()
    _warm_up()
    turns = server.turns = AppTurns(router)
    server.refusals.clear()
    modules = len(sys.modules)
    try:
        with _pointed_at(server, builder) as endpoint, skipping.serving_app():
            async with builder.playing():
                output = await router.supervise(_until_stopped(builder, turns, partial(_call, loop, app, endpoint)))
            # While the environment still points here: afterwards its calls would be the next episode's, or real.
            if _was_stopped(builder) and not await loop.becomes_idle(_LINGER_SECONDS):
                raise SetupError(
                    f"the app is still running {_LINGER_SECONDS:g} s after its episode was stopped. Let it end on an "
                    "error from the endpoint, and give its tools a timeout."
                )
    finally:
        server.turns = None
        await turns.close()
        builder.metrics.update(router.metrics())

    refused = f" It refused a request: {server.refusals[0]}." if server.refusals else ""
    if not router.turns:
        raised = builder.error
        builder.error = builder.error_kind = None
        cause = f" The app raised {raised}." if raised else ""
        usual = _BUILT_AT_IMPORT if not raised or _OF_A_CLIENT.match(raised) else ""
        raise HarnessError(f"no call reached the endpoint.{cause}{refused or usual}")
    chat = builder.client.chat_settings
    if chat.name != CHAT and not any(map(builder.client.models.speaks_for, router.targets)):
        api = "openai" if chat.api == "anthropic" else "anthropic"
        raise HarnessError(
            f'"{chat.name}" took none of the app\'s calls, since they are for another provider. '
            f'Test a table that has api = "{api}" and a model of that provider.'
        )
    if refused:
        builder.notes.append(printable(f"the endpoint refused a request: {server.refusals[0]}", 300))
    if len(sys.modules) - modules > _MANY_MODULES:
        builder.notes.append("an episode's seconds include imports, which no later model pays for: import at the top")
    was_stopped = _was_stopped(builder)
    scoring = _call(loop, score, "" if was_stopped and output is None else output)
    await score_episode(builder, scoring, may_raise=was_stopped)  # it may well need the app's output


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


@contextmanager
def _pointed_at(server: AppServer, builder: EpisodeBuilder) -> Iterator[AppEndpoint]:
    mask = builder.client.transport.mask
    unproxied = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    changes: dict[str, str | None] = {
        **{
            name: None
            for name, value in os.environ.items()
            if name in builder.client.registry.key_variables or mask(value) != value
        },
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{server.origin}/v1"),  # LangChain prefers the second
        **dict.fromkeys(("NO_PROXY", "no_proxy"), unproxied),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "AZURE_OPENAI_ENDPOINT"), server.origin),
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY"), server.api_key),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",  # it would upload the conversation to OpenAI
    }
    before = {name: os.environ.get(name) for name in changes}
    _set_environment(changes)
    try:
        yield AppEndpoint(f"{server.origin}/v1", server.api_key, dict(os.environ))
    finally:
        _set_environment(before)


def _set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
