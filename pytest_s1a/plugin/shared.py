"""What all the episodes of a run share: the cassettes, the spending so far, and what the run has learnt.

It lives with the controller. An xdist worker reaches it over a channel, and so needs no folder in common with it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pytest

from pytest_s1a.core.errors import CassetteError, SetupError
from pytest_s1a.core.text import printable
from pytest_s1a.plugin.names import SHARED_CHANNEL
from pytest_s1a.plugin.options import run_options
from pytest_s1a.recording.cassettes.store import CassetteStore
from pytest_s1a.recording.cassettes.unused import CassetteUse
from pytest_s1a.recording.cost_limit import CostLimit
from pytest_s1a.recording.run_state import RunState


class Notices:
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show, self._told = show, set[str]()

    def tell(self, message: str) -> None:
        """Once a run, whichever workers say it."""
        if message not in self._told:
            self._told.add(message)
            self._show(message)


class Shared(NamedTuple):
    cassettes: CassetteStore
    use: CassetteUse
    cost_limit: CostLimit
    run: RunState
    notices: Notices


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
    options = run_options(config)
    ignored = [options.results, options.cassettes] if options.cassettes.is_relative_to(options.results) else []
    store = CassetteStore(options.cassettes, shown_from=config.invocation_params.dir, ignored=ignored)
    # A live run keeps nothing, and would pay for the finished episodes again.
    way_on = "give the next seed in --s1a-seed" if options.http == "live" else "run the command again"
    advice = f"What was finished is kept. To go on, {way_on}."
    notices = Notices(partial(_print, config))
    limit = CostLimit(options.max_cost, flag="--s1a-max-cost", advice=advice, tell=notices.tell)
    return Shared(store, CassetteUse(store), limit, RunState(stops=True), notices)


def stopped_by(session: pytest.Session) -> str | None:
    workers = session.config.pluginmanager.get_plugin("dsession")
    if cause := session.shouldfail or session.shouldstop or getattr(workers, "shouldstop", None):
        # A saved table has nothing else that tells why. The advice after the first sentence has been printed.
        return (shared_of(session.config).run.stop_reason() or str(cause)).partition(". ")[0]
    return "it was interrupted" if session.exitstatus == pytest.ExitCode.INTERRUPTED else None


def finish(session: pytest.Session) -> list[str]:
    """Clean up after a run that came to its end. Returns what there is to say."""
    config = session.config
    if hasattr(config, "workerinput") or stopped_by(session) is not None:
        return []
    store, use, *_ = shared_of(config)
    unused, prunes = use.unused(), run_options(config).prune
    for name in [*store.to_remove, *(unused if prunes else ())]:
        store.remove(name)
    counts = {"cassette": len(unused), "recorded call": use.calls}
    found = " and ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items() if count)
    if prunes:
        return [f"Removed {found} that no sample uses." if found else "--s1a-prune found nothing to remove."]
    example = f", such as {store.show(unused[0])}" if unused else ""
    return [f"Found {found} that no sample uses{example}. Add --s1a-prune to remove them."] if found else []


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
