"""Keeps what a test registers with openJiuwen from reaching the next episode."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import Any

import pytest

_PLUGIN = "s1a-isolation"
_REGISTRIES = "pytest_s1a.integrations.openjiuwen.registries"
_isolated = pytest.StashKey[bool]()


def install(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(_PLUGIN):
        config.pluginmanager.register(_Isolation(), _PLUGIN)


class _Isolation:
    """A test's scope opens after the fixtures that outlive it, and closes after the teardown of its own."""

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
        if request.scope == "function":
            _isolate(request.node)
        elif registries := sys.modules.get(_REGISTRIES):
            with registries.lasting():  # getfixturevalue can set one up in the middle of a test
                return (yield)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        _isolate(item)


def _isolate(item: pytest.Item) -> None:
    if _isolated in item.stash or item.get_closest_marker("s1a") is None:
        return
    # openJiuwen takes seconds to import. Only for the user's own agent is that done ahead of the user's fixtures.
    if "run_agent" in getattr(item, "fixturenames", ()) or "pytest_s1a.integrations.openjiuwen.jiuwen" in sys.modules:
        from pytest_s1a.integrations.openjiuwen.registries import Scope

        scope = Scope()
        item.stash[_isolated] = True

        def close() -> None:
            del item.stash[_isolated]  # a rerun sets the same item up again
            scope.close()

        item.addfinalizer(close)
