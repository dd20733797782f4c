"""Lends the event loop of an async test or fixture to `run_app`, so that the app can use what they have opened."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_s1a.runners.app_loop import BorrowedLoop


class AsyncTests:
    def __init__(self) -> None:
        self._loops: dict[str, asyncio.AbstractEventLoop] = {}  # of each async fixture that is set up, by its name
        self._is_async = False
        self._wanted: set[str] = set()  # the fixtures of the tests that run an app

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        used = (getattr(item, "fixturenames", ()) for item in session.items)
        self._wanted = {name for names in used if "run_app" in names for name in names}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.argname not in self._wanted:
            return (yield)
        function = inspect.unwrap(fixturedef.func)
        value = yield
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            with suppress(RuntimeError):  # it ran under another library than asyncio
                self._loops[fixturedef.argname] = asyncio.get_event_loop()
        return value

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        self._loops.pop(fixturedef.argname, None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not (
            isinstance(item, pytest.Function)
            and "run_app" in item.fixturenames
            and inspect.iscoroutinefunction(item.obj)
        ):
            return (yield)
        test = item.obj
        item.obj = self._reentrant(test)
        try:
            return (yield)
        finally:
            item.obj = test

    def loop_of(self, item: pytest.Item) -> BorrowedLoop | None:
        """Call it on the test's thread, while the test runs."""
        from pytest_s1a.runners.app_loop import BorrowedLoop

        try:
            running = asyncio.get_running_loop()
        except RuntimeError:
            loops = [self._loops[name] for name in getattr(item, "fixturenames", ()) if name in self._loops]
            return BorrowedLoop(loops[-1], loops[-1].run_until_complete) if loops and not self._is_async else None
        if not self._is_async:  # the loop of Playwright's sync API, say
            return None
        import greenback

        return BorrowedLoop(running, greenback.await_)

    def _reentrant(self, test: Callable[..., Any]) -> Callable[..., Any]:
        """`run_app` is a plain call, which would hold up the test's loop. Under greenback it can wait on that loop."""
        import greenback

        @functools.wraps(test)
        async def run(*args: Any, **kwargs: Any) -> Any:
            self._is_async = True
            try:
                return await greenback.with_portal_run(test, *args, **kwargs)
            finally:
                self._is_async = False

        return run
