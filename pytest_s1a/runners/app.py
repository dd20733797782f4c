"""The runner behind `run_app`: an agent on any framework, unchanged, with the router at its base URL."""

from __future__ import annotations

import asyncio
import inspect
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

from pytest_s1a.core import runtime
from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.text import printable, shown
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.supervision import SupervisedRouter, keep_score
from pytest_s1a.servers.app_turns import AppTurns
from pytest_s1a.servers.openai_endpoint import OpenAIEndpoint
from pytest_s1a.turns.mapping import Mapper, UserMapping

_UNWIND_SECONDS = 2.0  # for an app to end by itself on the endpoint's error, before it is interrupted

_endpoint = cache(OpenAIEndpoint)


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
) -> None:
    for name, given, of in (("app", app, "the endpoint"), ("score", score, "what the app returns")):
        if not callable(given):
            raise HarnessError(f"run_app's {name} is a function of {of}, not {shown(given)}.")
    builder.require_rule()
    mapper = Mapper(builder.client, mapping, builder.scenario.rule, structured=True, needs_chat=False)
    router, server, output = SupervisedRouter(builder, mapper), _endpoint(), ""
    await server.start()
    _warm_up()
    turns = server.turns = AppTurns(router)
    server.refusals.clear()
    try:
        with _pointed_at(server, builder) as endpoint:
            async with builder.playing():
                output = await router.supervise(_until_stopped(builder, turns, app, endpoint))
    finally:
        server.turns = None
        await turns.close()
        builder.metrics.update(router.metrics())

    refused = f" It refused a request: {server.refusals[0]}." if server.refusals else ""
    if not router.turns:
        cause = f" The app raised {builder.error}" if builder.error else ""
        builder.error = builder.error_kind = None
        usual = " The usual cause is a client that was built at import: build it inside the app, from OPENAI_BASE_URL."
        raise HarnessError(f"no call reached the endpoint.{refused or usual}{cause}")
    if refused:
        builder.notes.append(printable(f"the endpoint refused a request: {server.refusals[0]}", 300))
    was_stopped = builder.status != "done" or bool(builder.client.log.faults)
    try:
        result = await runtime.call(score, "" if was_stopped and output is None else output)
    except Exception:
        if not was_stopped:
            raise
        return  # it needs the app's output, and so the episode keeps the lowest score
    keep_score(builder, result)


async def _until_stopped(
    builder: EpisodeBuilder, turns: AppTurns, app: Callable[[AppEndpoint], Any], endpoint: AppEndpoint
) -> Any:
    task = asyncio.create_task(_call(app, endpoint))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        # An interruption can leave the app's own event loop half way, and the next episode may use that loop.
        with builder.clock.paused():
            await turns.close()
            await asyncio.wait([task], timeout=_UNWIND_SECONDS)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        raise


async def _call(app: Callable[[AppEndpoint], Any], endpoint: AppEndpoint) -> Any:
    """An async app gets a loop of its own: a blocking call to the endpoint would stop the loop that serves it."""
    (result,) = await runtime.call(lambda: (app(endpoint),), waits_for_models=True)
    if not inspect.isawaitable(result):
        return result

    async def finish(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except (SystemExit, KeyboardInterrupt) as error:  # either would end the loop
            return None, error

    output, error = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(finish(result), _app_loop()))
    if error is not None:
        raise HarnessError(f"the app ended with {error!r}.")
    return output


@cache
def _app_loop() -> asyncio.AbstractEventLoop:
    """One for the process, since an async client belongs to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="s1a-app", daemon=True).start()
    return loop


def _warm_up() -> None:
    """OpenAI's SDK loads these at its first call, which would count against whichever model plays first."""
    if "openai" in sys.modules:
        import_module("openai.resources")


@contextmanager
def _pointed_at(server: OpenAIEndpoint, builder: EpisodeBuilder) -> Iterator[AppEndpoint]:
    keys = {key for endpoint in builder.client.connection.endpoints.values() for key in endpoint.keys}
    unproxied = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    changes: dict[str, str | None] = {
        **{name: None for name, value in os.environ.items() if value.split()[-1:] and value.split()[-1] in keys},
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), server.base_url),  # LangChain prefers the second
        **dict.fromkeys(("NO_PROXY", "no_proxy"), unproxied),
        "OPENAI_API_KEY": server.api_key,
        "OPENAI_AGENTS_DISABLE_TRACING": "1",  # it would upload the conversation to OpenAI
    }
    before = {name: os.environ.get(name) for name in changes}
    _set_environment(changes)
    try:
        yield AppEndpoint(server.base_url, server.api_key, dict(os.environ))
    finally:
        _set_environment(before)


def _set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
