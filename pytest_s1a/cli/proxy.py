"""Serve the router in front of the chat provider."""

from __future__ import annotations

import argparse
import asyncio
import logging
import os
import signal
import socket
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pytest_s1a.cli import listening
from pytest_s1a.cli.arguments import UsageError
from pytest_s1a.cli.benchmarks import check_model
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_names import CHAT, RULE
from pytest_s1a.core.text import printable
from pytest_s1a.plugin.flags import at_least

if TYPE_CHECKING:
    from pytest_s1a.decide.serving import ServingRouter
    from pytest_s1a.models.client import Models
    from pytest_s1a.models.registry import Registry
    from pytest_s1a.serve.proxy.server import ProxyOptions

DEFAULT_PORT = 8138
DEFAULT_CHECK = 0.02


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="the decision model, or llm to pass everything on")
    add("--project", type=Path, default=Path(), metavar="DIR", help="where its pyproject.toml is (default: here)")
    listening.add_address(parser, DEFAULT_PORT)
    add("--shadow", action="store_true", help="the chat model answers everything; the decision model is only asked")
    add("--log", type=Path, metavar="FILE", help="append each turn, with its text, for s1a audit")
    add(
        "--check",
        type=_share,
        metavar="SHARE",
        help=f"the share of turns for which the chat model's answer is got too (default: {DEFAULT_CHECK} with --log)",
    )
    add(
        "--drain",
        type=at_least(float, 0),
        default=30.0,
        metavar="SECONDS",
        help="how long calls in flight may take after SIGTERM (default: %(default)g)",
    )
    add(
        "--response-memory",
        type=at_least(int, 0),
        default=64,
        metavar="MB",
        help="for what previous_response_id refers to (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    from pytest_s1a.models.registry import Registry
    from pytest_s1a.serve.proxy.access import KEY_VARIABLE, read_client_key
    from pytest_s1a.serve.proxy.connections import room_for_calls
    from pytest_s1a.serve.proxy.server import ProxyOptions

    if not args.project.is_dir():
        raise UsageError(f"--project: {printable(str(args.project))} is no folder. Name the one with pyproject.toml.")
    registry = Registry.load(args.project.resolve())
    _check_usage(args, registry)
    key = read_client_key(os.environ, registry.key_variables)
    check = args.check if args.check is not None else DEFAULT_CHECK if args.log else 0.0
    options = ProxyOptions(
        key, args.shadow, args.log, check, args.drain, args.response_memory * 2**20, room_for_calls()
    )
    with listening.bind(args.host, args.port) as listener:
        if key is None and not listening.is_loopback(listener):
            raise SetupError(
                f"whoever reaches {printable(args.host)} could spend your provider's key. Set {KEY_VARIABLE} to a key "
                "for the proxy's clients, or leave out --host."
            )
        logging.basicConfig(format="%(asctime)s s1a: %(message)s")
        router = _open_router(registry, args.model, listener)
        cut_off = asyncio.run(_serve(router, options, listener))
    if cut_off:
        raise SetupError(f"calls were cut off: {cut_off} in flight at the end. Raise --drain to let them finish.")
    return 0


def _check_usage(args: argparse.Namespace, registry: Registry) -> None:
    check_model(args.model, registry.names)
    kind = registry.settings(args.model).kind
    if kind == RULE:
        raise UsageError(
            f'"{args.model}" is a scenario\'s own rule, and there is no scenario here. Name another model.'
        )
    if kind == CHAT and (args.shadow or args.check is not None):
        raise UsageError(f'--shadow and --check need a decision model, and "{args.model}" is a chat model. Name one.')
    if args.shadow and args.check is not None:
        raise UsageError("with --shadow the chat model answers every turn, so there is none to check. Drop --check.")


def _open_router(registry: Registry, model: str, listener: socket.socket) -> ServingRouter:
    from pytest_s1a.decide.serving import ServingRouter
    from pytest_s1a.http.endpoints import is_loopback
    from pytest_s1a.models.hosted.providers import first_of

    models = proxy_models(registry, model)
    if lacks := models.endpoints[first_of(models.chat_settings, models.endpoints)].lacks:
        raise SetupError(f"the proxy has no chat provider to pass turns to. Set {lacks}.")
    host, port = listener.getsockname()[:2]
    for origin in _providers(models):
        parts = urlsplit(origin)
        is_here = is_loopback(origin) and (host in (parts.hostname, "0.0.0.0", "::") or parts.hostname == "localhost")
        if is_here and parts.port == port:
            raise SetupError(
                f"the chat provider, {origin}, is this proxy itself. Point OPENAI_BASE_URL and ANTHROPIC_BASE_URL at "
                "the proxy only in the app's environment."
            )
    return ServingRouter(models)


def _providers(models: Models) -> list[str]:
    """List the origins that requests can be passed on to."""
    from pytest_s1a.http.transport import DECISION

    found = (one.origin for name, one in models.endpoints.items() if name != DECISION and not one.lacks)
    return list(dict.fromkeys(found))


def proxy_models(registry: Registry, model: str) -> Models:
    """Look up a model as the proxy serves it: it falls back, and only the settings may change a request's model."""
    from pytest_s1a.models.client import Models

    settings = registry.settings(model)
    environ = {name: value for name, value in os.environ.items() if name != "S1A_CHAT_MODEL"}
    return Models.find(registry, replace(settings, on_error=settings.on_error or "chat"), environ, app_names_model=True)


async def _serve(router: ServingRouter, options: ProxyOptions, listener: socket.socket) -> int:
    from pytest_s1a.serve.proxy.server import Proxy

    proxy, loop, client = Proxy(router, options), asyncio.get_running_loop(), router.client
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(proxy.stop))
    lines = [
        f"Serving {client.settings.name} at {listening.origin(listener)}/v1",
        f"The chat provider is {', or by the route '.join(_providers(client.models))}.",
    ]
    if options.shadow:
        lines.append("Shadow: it answers every turn.")
    elif client.decides:
        if not client.settings.sites and client.settings.escalate_below is None:
            lines.append("No threshold is set, so every decision is served, however unsure. s1a audit finds one.")
        if options.check:
            lines.append(f"{options.check * 100:g}% of decided turns are also put to it, at its price.")
    return await proxy.serve(listener, lambda: print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True))


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (share := float(text)) <= 1:
            return share
    raise argparse.ArgumentTypeError(f"give a share from 0 to 1, such as 0.02, not {text!r}")
