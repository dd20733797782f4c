import contextlib
import os

import pytest

from benchmarks.web import serve
from pytest_s1a.browser.chromium import Launch, shared_chromium
from pytest_s1a.browser.driver import PageDriver
from pytest_s1a.browser.screen import Reader
from pytest_s1a.core.errors import NotApplicable
from pytest_s1a.recording import runtime
from tests.browser.browsing import pages


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("TYPESAFE_", "OPENROUTER_", "OPENAI_", "S1A_")):
            monkeypatch.delenv(name)


@pytest.fixture
def site():
    """site(START_HTML, name=HTML...) serves the pages and returns their address."""
    with contextlib.ExitStack() as stack:
        yield lambda start, **others: stack.enter_context(serve(pages(start, **others)))


class Tab:
    """The driver, called from a plain test, with controls by name."""

    def __init__(self, driver):
        self.driver, self.reader = driver, Reader()

    def look(self, patience=0):
        self.report = runtime.run(self.driver.look(patience))
        self.screen = self.reader.read(self.report)
        return self.screen.page

    def act(self, operation, name, argument=None, place=0):
        control = [control for control in self.screen.controls.values() if control.name == name][place]
        runtime.run(self.driver.act(operation, control, argument))
        return self.look()

    def scroll(self, direction):
        runtime.run(self.driver.scroll(direction))
        return self.look()

    def evaluate(self, code):
        return runtime.run(self.driver.page.evaluate(code))


@pytest.fixture
def open_tab(site):
    contexts = []

    def open_tab(start, batch=True, **others):
        async def open_():
            contexts.append(await shared_chromium().new_context(Launch()))
            driver = PageDriver(contexts[-1], batch=batch)
            await driver.start()
            await driver.visit(site(start, **others))
            return driver

        tab = Tab(runtime.run(open_()))
        tab.first = tab.look()
        return tab

    yield open_tab
    for context in contexts:
        runtime.run(context.close())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Without Playwright or Chromium, these tests skip as the benchmarks do."""
    try:
        return (yield)
    except NotApplicable as reason:
        pytest.skip(str(reason))
