"""What all the episodes of a run share: the cassettes, the spending so far, and whether to stop.

It lives with the controller. An xdist worker reaches it over a channel, and so needs no folder in common with it.
"""

from __future__ import annotations

import contextlib
import threading
from functools import partial
from typing import Any, NamedTuple

import pytest

from pytest_s1a.core.errors import CassetteError, SetupError
from pytest_s1a.core.text import printable
from pytest_s1a.plugin.names import SHARED_CHANNEL
from pytest_s1a.plugin.options import run_options
from pytest_s1a.transport.cassettes.store import CassetteStore
from pytest_s1a.transport.cost_limit import CostLimit, StopFlag


class Shared(NamedTuple):
    cassettes: CassetteStore
    cost_limit: CostLimit
    stop: StopFlag


_key = pytest.StashKey[Shared]()
_creation = threading.Lock()


def shared_of(config: pytest.Config) -> Shared:
    with _creation:
        if _key not in config.stash:
            channel, lock = getattr(config, "workerinput", {}).get(SHARED_CHANNEL), threading.Lock()
            remote: list[Any] = [_Remote(channel, lock, part) for part in Shared._fields]
            config.stash[_key] = _create(config) if channel is None else Shared(*remote)
    return config.stash[_key]


def _create(config: pytest.Config) -> Shared:
    options, stop = run_options(config), StopFlag()
    ignored = [options.results, options.cassettes] if options.cassettes.is_relative_to(options.results) else []
    # The other modes would pay for the finished episodes again.
    way_on = "run the command again" if options.http == "auto" else "give the next seed in --s1a-seed"
    advice = f"What was finished is kept. To go on, {way_on}."
    return Shared(
        CassetteStore(options.cassettes, shown_from=config.invocation_params.dir, ignored=ignored),
        CostLimit(options.max_cost, flag="--s1a-max-cost", advice=advice, tell=partial(_print, config), stop=stop),
        stop,
    )


def _print(config: pytest.Config, message: str) -> None:
    terminal, capture = map(config.pluginmanager.get_plugin, ("terminalreporter", "capturemanager"))
    if terminal is not None:
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            terminal.write_line(f"\ns1a: {printable(message)}", yellow=True)


class _Remote:
    def __init__(self, channel: Any, lock: threading.Lock, part: str) -> None:
        self._channel, self._lock, self._part = channel, lock, part

    def __getattr__(self, method: str) -> Any:
        def call(*args: Any) -> Any:
            with self._lock:
                self._channel.send((self._part, method, args))
                outcome, value = self._channel.receive()
            if outcome != "ok":
                raise (CassetteError if outcome == CassetteError.__name__ else SetupError)(value)
            return value

        return call


def answer(config: pytest.Config, channel: Any, request: tuple[str, str, tuple[Any, ...]]) -> None:
    """Serve one call of a worker's `_Remote`."""
    part, method, args = request
    try:
        reply = "ok", getattr(getattr(shared_of(config), part), method)(*args)
    except Exception as error:  # the worker is waiting, whatever happened
        reply = type(error).__name__, str(error)
    with contextlib.suppress(OSError):  # it has died meanwhile
        channel.send(reply)
