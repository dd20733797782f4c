"""One episode's tabs: acting on them, and probing them once they have settled."""

from __future__ import annotations

import asyncio
import base64
import contextlib
from collections.abc import AsyncIterator
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from pytest_s1a.browser.chromium import first_line
from pytest_s1a.browser.report import PageControl, PageReport
from pytest_s1a.core.errors import HarnessError

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Dialog, ElementHandle, Page

SCRIPTS = ("watch.js", "deferred.js", "names.js", "probe.js", "act.js")
ACTION_TIMEOUT_MS = 2000
PATIENCE_MS = 1000  # for a page that an action left as it was
WAIT_MS = 3000
NEW_TAB_SECONDS = 10.0
RESPONSE_SECONDS = 30.0  # far beyond every cap in act.js: only a hung page or server takes this long
MAX_REDIRECTS = 10
JPEG_QUALITY = 60

_COMMAND = "([name, argument]) => window.__s1a ? window.__s1a.commands[name](argument) : 'missing'"
_GONE = "the control is gone or covered"


class ActionFailed(Exception):
    """The action could not be carried out, and the episode goes on."""


@cache
def page_script() -> str:
    body = "\n".join(files(__package__).joinpath(name).read_text(encoding="utf-8") for name in SCRIPTS)
    return f"(() => {{\nif (window.__s1a) return;\n{body}\n}})()"


class PageDriver:
    """With `batch`, an action is one call into the page and one input event, and settling and probing are one more.
    Without it, actions are Playwright's own, with their checks, the window of quiet is never cut short, and the probe
    is a call of its own."""

    def __init__(self, context: BrowserContext, *, batch: bool = True) -> None:
        self._context = context
        self._batch = batch
        self._tabs: list[Page] = []
        self._unwatched: asyncio.Queue[Page] = asyncio.Queue()
        self._tab_announced = asyncio.Event()
        self._crashed: list[Page] = []
        self._alerts: list[str] = []
        self._suggestions_due = False
        self._has_used_network = False  # since the latest action began

    @property
    def page(self) -> Page:
        """The newest tab that is still open."""
        return next((tab for tab in reversed(self._tabs) if not tab.is_closed()), self._tabs[0])

    async def start(self) -> None:
        async with self._guarded():
            await self._context.add_init_script(page_script())
            self._context.on("dialog", self._answer)
            await self._adopt(await self._context.new_page())
            self._context.on("page", lambda tab: self._unwatched.put_nowait(tab))

    async def visit(self, url: str) -> None:
        from playwright.async_api import Error

        async with self._guarded():
            try:
                await self.page.goto(url, wait_until="domcontentloaded", timeout=0)
            except Error as error:
                if "net::" not in error.message:
                    raise
                reason = error.message.partition("net::")[2].split()[0]
                raise HarnessError(
                    f"The start page didn't load ({reason}). Check its address and its server."
                ) from None

    async def act(self, operation: str, control: PageControl, argument: str | int | None = None) -> None:
        """Click, type, enter or select."""
        from playwright.async_api import Error

        async with self._guarded():
            page, self._has_used_network = self.page, False
            try:
                await (self._act_directly if self._batch else self._act_checked)(operation, control, argument)
            except Error as error:
                if self._is_broken():
                    raise
                if not page.is_closed():  # else the action closed its own tab
                    raise ActionFailed(_GONE if _navigated(error) else "the control didn't take it") from None
            self._suggestions_due = operation == "type" and control.role == "combobox"

    async def scroll(self, direction: int) -> None:
        async with self._guarded():
            await self._command("scroll", direction)

    async def look(self, patience_ms: int = PATIENCE_MS) -> PageReport:
        """Let the page settle, follow it to a new document or tab, and probe it."""
        plan = {"suggestions": self._suggestions_due, "patience": patience_ms}
        self._suggestions_due = False
        async with self._guarded():
            report = await self._settled(plan)
            while report is None or not self._unwatched.empty():
                await self._follow_new_tab()
                report = await self._settled({**plan, "suggestions": False})
            return PageReport.from_json(report)

    async def probe(self) -> PageReport:
        """The page as it is this instant."""
        async with self._guarded():
            return PageReport.from_json(await self._command("probe"))

    async def whole_text(self, limit: int) -> str:
        async with self._guarded():
            return str(await self._command("wholeText", limit))

    async def picture(self) -> str:
        async with self._guarded():
            # Hiding the caret would change the DOM under the watcher's eyes.
            image = await self.page.screenshot(type="jpeg", quality=JPEG_QUALITY, caret="initial", timeout=0)
        return "data:image/jpeg;base64," + base64.b64encode(image).decode()

    def take_alerts(self) -> list[str]:
        alerts, self._alerts = self._alerts, []
        return alerts

    async def _act_directly(self, operation: str, control: PageControl, argument: str | int | None) -> None:
        request = {"stamp": control.stamp, "operation": operation, "argument": argument}
        rest = await self.page.evaluate(_COMMAND, ["prepare", request])
        if not isinstance(rest, dict):
            raise ActionFailed(_GONE)
        if "point" in rest:
            await self.page.mouse.click(rest["point"]["x"], rest["point"]["y"])
        elif "text" in rest:
            await self.page.keyboard.insert_text(rest["text"])
        elif "key" in rest:
            await self.page.keyboard.press(rest["key"])

    async def _act_checked(self, operation: str, control: PageControl, argument: str | int | None) -> None:
        from playwright.async_api import Error

        # The element can be drawn anew between finding it and Playwright's checks.
        for is_last_try in (False, True):
            element = await self._element(control)
            try:
                if operation == "click":
                    await element.click(timeout=ACTION_TIMEOUT_MS, no_wait_after=True)
                elif operation == "type":
                    await element.fill(str(argument), timeout=ACTION_TIMEOUT_MS)
                elif operation == "select":
                    await element.select_option(index=int(argument or 0), timeout=ACTION_TIMEOUT_MS)
                else:
                    await element.press("Enter", timeout=ACTION_TIMEOUT_MS, no_wait_after=True)
                return
            except Error as error:
                if is_last_try or "not attached" not in error.message:
                    raise

    async def _element(self, control: PageControl) -> ElementHandle:
        element = (await self.page.evaluate_handle(_COMMAND, ["element", control.stamp])).as_element()
        frame = element and await element.owner_frame()
        if frame is not None and frame is not self.page.main_frame:  # Playwright checks it in the handle's own frame
            element = (await frame.evaluate_handle("element => element", element)).as_element()
        if element is None:
            raise ActionFailed(_GONE)
        return element

    async def _settled(self, plan: dict[str, Any]) -> str | None:
        """The probe's report, or None as soon as the page opens another tab."""
        settling = asyncio.ensure_future(self._settle_and_probe(plan))
        opening = asyncio.ensure_future(self._tab_announced.wait())
        try:
            await asyncio.wait((settling, opening), return_when=asyncio.FIRST_COMPLETED)
            return None if self._tab_announced.is_set() else settling.result()
        finally:
            settling.cancel()
            opening.cancel()

    async def _settle_and_probe(self, plan: dict[str, Any]) -> str:
        if self._batch:
            report, is_early = await self._command("settleAndProbe", plan)
            if is_early and self._has_used_network:  # such as for import(), an image or another origin
                report, _ = await self._command("settleAndProbe", {**plan, "retract": True})
            return str(report)
        await self._command("settle", plan)
        return str(await self._command("probe"))

    async def _follow_new_tab(self) -> None:
        self._tab_announced.clear()
        with contextlib.suppress(TimeoutError):  # what was announced turned out to be a download
            await self._adopt(await asyncio.wait_for(self._unwatched.get(), NEW_TAB_SECONDS))

    async def _adopt(self, tab: Page) -> None:
        from playwright.async_api import Error

        self._tabs.append(tab)
        tab.on("crash", lambda crashed: self._crashed.append(crashed))
        try:
            # Playwright reports a tab once it has begun to load. This event comes with the click that opens it.
            session = await self._context.new_cdp_session(tab)
            session.on("Page.windowOpen", lambda _: self._tab_announced.set())
            for event in ("Network.requestWillBeSent", "Network.webSocketCreated"):
                session.on(event, self._note_network_use)
            await session.send("Page.enable")
            await session.send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})
        except Error:
            if self._is_broken() or not tab.is_closed():
                raise

    def _note_network_use(self, event: object) -> None:
        self._has_used_network = True

    async def _command(self, name: str, argument: Any = None) -> Any:
        """Run one of act.js's commands, again in the next document if this one goes away under it."""
        from playwright.async_api import Error

        for _ in range(MAX_REDIRECTS):
            page = self.page
            try:
                result = await page.evaluate(_COMMAND, [name, argument])
                if result != "missing":
                    return result
                await page.evaluate(page_script())  # a new tab's first, empty document
            except Error as error:
                if self._is_broken() or not (_navigated(error) or page is not self.page):
                    raise
        raise HarnessError(f"The page went on to {MAX_REDIRECTS} other pages by itself, and never stood still.")

    async def _answer(self, dialog: Dialog) -> None:
        self._alerts.append(dialog.message)
        with contextlib.suppress(Exception):  # its tab is closing
            await dialog.accept(dialog.default_value)

    def _is_broken(self) -> bool:
        browser = self._context.browser
        return bool(self._crashed) or (browser is not None and not browser.is_connected())

    @contextlib.asynccontextmanager
    async def _guarded(self) -> AsyncIterator[None]:
        """Nothing waits for ever, and whatever breaks is told in one line."""
        from playwright.async_api import Error

        try:
            async with asyncio.timeout(RESPONSE_SECONDS):
                yield
        except TimeoutError:
            raise HarnessError(f"The page didn't respond for {RESPONSE_SECONDS:g} s: it or its server hangs.") from None
        except Error as error:
            if self._is_broken() or "crashed" in error.message or "has been closed" in error.message:
                raise HarnessError("Chromium crashed or was closed. The next episode starts it again.") from None
            raise HarnessError(f"The browser failed: {first_line(error)}") from None


def _navigated(error: Exception) -> bool:
    return any(sign in str(error) for sign in ("context was destroyed", "navigat", "Cannot find context"))
