"""What all the episodes of a run share: the cassettes, the spending so far, and whether to stop.

It lives with the controller. An xdist worker reaches it over a channel, and so needs no folder in common with it.
"""

from __future__ import annotations

import contextlib
import threading
from typing import Any, cast

import pytest

from pytest_s1a.core.errors import CassetteError, SetupError
from pytest_s1a.core.text import printable
from pytest_s1a.plugin.names import DESK_CHANNEL
from pytest_s1a.plugin.options import run_options
from pytest_s1a.transport.cassettes.store import CassetteFolder
from pytest_s1a.transport.cost_limit import CostLimit

_key = pytest.StashKey["Desk"]()
_creation = threading.Lock()


class Desk(CassetteFolder, CostLimit):
    def __init__(self, config: pytest.Config) -> None:
        options = run_options(config)
        ignored = [options.results, options.cassettes] if options.cassettes.is_relative_to(options.results) else []
        CassetteFolder.__init__(self, options.cassettes, shown_from=config.invocation_params.dir, ignored=ignored)
        # The other modes would pay for the finished episodes again.
        way_on = "run the command again" if options.http == "auto" else "give the next seed in --s1a-seed"
        advice = f"What was finished is kept. To go on, {way_on}."
        CostLimit.__init__(self, options.max_cost, flag="--s1a-max-cost", advice=advice, tell=self._print)
        self._config = config
        self._stop: str | None = None

    def check(self) -> None:
        if self._stop is not None:
            raise SetupError(self._stop)
        super().check()

    def _print(self, message: str) -> None:
        plugins = self._config.pluginmanager
        terminal, capture = plugins.get_plugin("terminalreporter"), plugins.get_plugin("capturemanager")
        if terminal is not None:
            with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
                terminal.write_line(f"\ns1a: {printable(message)}", yellow=True)

    def stop(self, reason: str) -> None:
        self._stop = self._stop or reason

    def stopped(self) -> str | None:
        return self._stop


class _RemoteDesk:
    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._lock = threading.Lock()

    def __getattr__(self, method: str) -> Any:
        def call(*args: Any) -> Any:
            with self._lock:
                self._channel.send((method, args))
                outcome, value = self._channel.receive()
            if outcome != "ok":
                raise (CassetteError if outcome == CassetteError.__name__ else SetupError)(value)
            return value

        return call


def desk_of(config: pytest.Config) -> Desk:
    with _creation:
        if _key not in config.stash:
            channel = getattr(config, "workerinput", {}).get(DESK_CHANNEL)
            config.stash[_key] = Desk(config) if channel is None else cast("Desk", _RemoteDesk(channel))
    return config.stash[_key]


def answer(config: pytest.Config, channel: Any, request: tuple[str, tuple[Any, ...]]) -> None:
    """Serve one call of a worker's `_RemoteDesk`."""
    method, args = request
    try:
        reply = "ok", getattr(desk_of(config), method)(*args)
    except Exception as error:  # the worker is waiting, whatever happened
        reply = type(error).__name__, str(error)
    with contextlib.suppress(OSError):  # it has died meanwhile
        channel.send(reply)
