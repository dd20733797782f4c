"""The verbs: where each one's code is, and the settings that it brings."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from importlib import import_module
from typing import Any

from pytest_s1a.analysis.accuracy import DEFAULT_PRECISION
from pytest_s1a.analysis.tradeoff import DEFAULT_MARGIN

_HOMES = {
    "play": "runners.play",
    "browse": "browser.runner",
    "evaluate": "runners.evaluate",
    "run_agent": "runners.agent",
    "run_app": "runners.app",
    "audit": "audit.runner",
}
# The share of right answers wanted above the reported threshold, and the accuracy that a hybrid may lose.
_ANALYSIS = {"precision": DEFAULT_PRECISION, "margin": DEFAULT_MARGIN}
_SETTINGS: dict[str, dict[str, Any]] = {
    "play": {"rethink": False, **_ANALYSIS},
    "browse": {"rethink": False, "batch": True, "prefetch": True, "goal-values": False, "chromium": ""},
    "evaluate": {"protocol": "auto", **_ANALYSIS},
    "run_agent": {},
    "run_app": {},
    "audit": {"margin": DEFAULT_MARGIN, "limit": 0, "chat": False},
}
# Their one episode is many independent requests, with a progress bar, and several may be in flight.
OF_MANY_SAMPLES = ("evaluate", "audit")


def load(verb: str) -> Callable[..., Awaitable[None]]:
    runner: Callable[..., Awaitable[None]] = getattr(import_module(f"pytest_s1a.{_HOMES[verb]}"), verb)
    return runner


def runs_agent(verb: str) -> bool:
    """Whether it needs openJiuwen."""
    return verb not in (*OF_MANY_SAMPLES, "run_app")


def verbs_among(fixtures: Iterable[str]) -> list[str]:
    return [name for name in fixtures if name in _HOMES]


def settings_of(verbs: Iterable[str]) -> dict[str, Any]:
    return {key: default for verb in verbs for key, default in _SETTINGS[verb].items()}
