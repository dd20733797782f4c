"""An episode's endpoint: the environment that points at it, and what is done about calls that go elsewhere."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from pytest_s1a.core.errors import SetupError
from pytest_s1a.http.transport import TOOL_HTTP
from pytest_s1a.recording.credentials import mask_environment
from pytest_s1a.recording.guard import Guard
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.roles import RoleRouter
from pytest_s1a.serve.endpoint import AppServer, AppTurns

if TYPE_CHECKING:
    from pytest_s1a.recording.tool_http import ToolHttp

_server = cache(AppServer)


@dataclass(frozen=True)
class AppEndpoint:
    """What `app` gets. `env` is the whole environment for a subprocess."""

    base_url: str
    api_key: str = field(repr=False)
    env: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class Served:
    endpoint: AppEndpoint
    turns: AppTurns
    refusals: list[str]


@asynccontextmanager
async def serving(builder: EpisodeBuilder, router: RoleRouter) -> AsyncIterator[Served]:
    """Serve `router` to all that the block runs. A call that was stopped fails the episode, whatever came of it."""
    server = _server()
    await server.start()
    transport = builder.client.transport
    tables = [one.url for one in builder.client.registry.chat_models() if one.url]
    guard = Guard(
        server.origin, [*(one.url for name, one in transport.endpoints.items() if name != TOOL_HTTP), *tables]
    )
    tool_http = None
    turns = server.turns = AppTurns(router, router.send)
    server.refusals.clear()
    try:
        with ExitStack() as stack:
            if builder.scenario.record_http:
                tool_http = _tool_http(builder, guard)
                stack.enter_context(tool_http.recording())
            stack.enter_context(guard.watching())
            endpoint = stack.enter_context(_pointed_at(server, builder))
            mask_environment(transport.mask)  # only now, or these would be hidden from the tools too
            yield Served(endpoint, turns, server.refusals)
    finally:
        server.turns = None
        await turns.close()
        if fault := guard.stopped or (tool_http and tool_http.failure):
            builder.error = builder.error_kind = None  # such as the error that a client made of ours
            builder.unanswered = [str(builder.seed)]
            raise fault


def _tool_http(builder: EpisodeBuilder, guard: Guard) -> ToolHttp:
    try:
        from pytest_s1a.recording.tool_http import ToolHttp
    except ImportError:
        raise SetupError("record_http needs vcrpy. Run: pip install 'pytest-s1a[http]'") from None
    return ToolHttp(builder.client.transport, guard)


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
