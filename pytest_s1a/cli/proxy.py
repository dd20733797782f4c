"""Serve the router in front of the chat provider."""

from __future__ import annotations

import argparse
import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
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
from pytest_s1a.serve.proxy.drift import CLOSER, DEFAULT_CHECK

if TYPE_CHECKING:
    from pytest_s1a.decide.serving import ServingRouter
    from pytest_s1a.models.client import Models
    from pytest_s1a.models.registry import Registry
    from pytest_s1a.serve.proxy.server import ProxyOptions
    from pytest_s1a.serve.proxy.watch import Watches

DEFAULT_PORT = 8138
_RELOAD = getattr(signal, "SIGHUP", None)  # Windows has none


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
        help=f"of decided turns that the chat model answers too (default: {DEFAULT_CHECK} if audited, or with --log)",
    )
    add("--share", type=_share, default=1.0, metavar="SHARE", help="decide only in this share of conversations")
    add("--dry-run", action="store_true", help="load the settings and the decision model, and exit")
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
    # Until the proxy listens. Python's default would end the process, and a handler isn't inherited as SIG_IGN is.
    before = signal.signal(_RELOAD, lambda *_: None) if _RELOAD else None
    try:
        _start(args)
    finally:
        if _RELOAD:
            signal.signal(_RELOAD, before)
    return 0


def _start(args: argparse.Namespace) -> None:
    from pytest_s1a.models.client import ModelClient
    from pytest_s1a.serve.proxy.access import KEY_VARIABLE, read_client_key
    from pytest_s1a.serve.proxy.connections import room_for_calls
    from pytest_s1a.serve.proxy.server import ProxyOptions

    project = args.project.absolute()  # not resolved: by the next reload, a link or a name may lead to another folder
    registry = _read_settings(args, project)
    if args.dry_run:
        client = ModelClient(proxy_models(registry, args.model))
        _ = client.backend, client.heads
        return _tell(*client.settings.notes, f"{client.settings.name} loads.")
    key = read_client_key(os.environ, registry.key_variables)
    memory = args.response_memory * 2**20
    options = ProxyOptions(key, args.shadow, args.log, args.check, args.share, args.drain, memory, room_for_calls())
    with listening.bind(args.host, args.port) as listener:
        if key is None and not listening.is_loopback(listener):
            raise SetupError(
                f"whoever reaches {printable(args.host)} could spend your provider's key. Set {KEY_VARIABLE} to a key "
                "for the proxy's clients, or leave out --host."
            )

        had_sites = bool(registry.settings(args.model).sites)

        def load() -> ServingRouter:
            registry = _read_settings(args, project)
            if had_sites and not registry.settings(args.model).sites:  # as when the file is half written
                raise SetupError(
                    "they have no sites, so any prompt would be decided. To switch one off, set share = 0."
                )
            read_client_key(os.environ, registry.key_variables)
            return _open_router(registry, args.model, listener)

        logging.basicConfig(format="%(asctime)s s1a: %(message)s")
        cut_off = asyncio.run(_serve(load(), load, options, listener))
    if cut_off:
        raise SetupError(f"calls were cut off: {cut_off} in flight at the end. Raise --drain to let them finish.")
    return None


def _read_settings(args: argparse.Namespace, project: Path) -> Registry:
    from pytest_s1a.models.registry import Registry

    if not project.is_dir():
        raise UsageError(f"--project: {printable(str(args.project))} is no folder. Name the one with pyproject.toml.")
    registry = Registry.load(project.resolve())
    check_model(args.model, registry.names)
    kind = registry.settings(args.model).kind
    if kind == RULE:
        raise UsageError(
            f'"{args.model}" is a scenario\'s own rule, and there is no scenario here. Name another model.'
        )
    if kind == CHAT and (args.shadow or args.check is not None or args.share < 1):
        raise UsageError(f'--shadow, --check and --share need a decision model, and "{args.model}" is none. Name one.')
    if args.shadow and args.check is not None:
        raise UsageError("with --shadow the chat model answers every turn, so there is none to check. Drop --check.")
    if args.shadow and args.share < 1:
        raise UsageError("with --shadow no turn is decided, in any conversation. Drop --share or --shadow.")
    return registry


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


async def _serve(
    router: ServingRouter, load: Callable[[], ServingRouter], options: ProxyOptions, listener: socket.socket
) -> int:
    from pytest_s1a.serve.proxy.server import Proxy

    proxy = Proxy(router, options)
    loop = asyncio.get_running_loop()

    async def reload() -> None:
        if router := await proxy.reload(load):
            _tell("Read the settings again.", *_terms(router, options, proxy.watches))

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(proxy.stop))
    if _RELOAD:
        signal.signal(_RELOAD, lambda *_: asyncio.run_coroutine_threadsafe(reload(), loop))
    lines = [f"Serving {router.client.settings.name} at {listening.origin(listener)}/v1"]
    lines += _terms(router, options, proxy.watches)
    return await proxy.serve(listener, lambda: _tell(*lines))


def _terms(router: ServingRouter, options: ProxyOptions, watches: Watches) -> Iterator[str]:
    """Say where turns go, and what is paid for beside them."""
    client = router.client
    yield f"The chat provider is {', or by the route '.join(_providers(client.models))}."
    if options.shadow:
        yield "Shadow: it answers every turn."
    if options.shadow or not client.decides:
        return
    if not client.settings.sites and client.settings.escalate_below is None:
        yield "No threshold is set, so every decision is served, however unsure. s1a audit finds one."
    if options.share < 1:
        yield f"Turns are decided in {options.share * 100:g}% of conversations."
    sites = watches.by_key.values()
    for site in (site for site in sites if site.share < options.share):
        yield f"{site.name} is {f'decided in {site.share * 100:g}% of conversations' if site.share else 'off'}."
    if any(site.detector for site in sites):
        yield (
            f"To stop a site that drifts, {watches.check * 100:g}% of decided turns are also put to the chat model, at "
            f"its price, and {min(watches.check * CLOSER, 1) * 100:g}% while new or in doubt. --check 0 ends that."
        )
    elif watches.check_elsewhere:
        yield f"{watches.check_elsewhere * 100:g}% of decided turns are also put to it, at its price."
    if unwatched := ", ".join(site.name for site in sites if not site.detector):
        yield f"With no {'margin' if watches.check else 'checks'}, drift won't stop {unwatched}."


def _tell(*lines: str) -> None:
    with suppress(OSError):  # a terminal that has hung up
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (share := float(text)) <= 1:
            return share
    raise argparse.ArgumentTypeError(f"give a share from 0 to 1, such as 0.02, not {text!r}")
