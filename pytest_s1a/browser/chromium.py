"""Finding Chromium, and the one browser that serves a process."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pytest_s1a.core.errors import HarnessError, NotApplicable, SetupError
from pytest_s1a.core.files import expand_home
from pytest_s1a.core.text import printable
from pytest_s1a.recording import runtime

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, Playwright

PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
HEADLESS_PROGRAM = "chromium-headless-shell"  # the same engine without a window's machinery, so it opens tabs faster
_DISABLED_FEATURES = (
    # Chromium heeds only the last such flag, so these repeat what matters of Playwright's own.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "HttpsUpgrades", "LensOverlay"),
    *("HttpsFirstBalancedModeAutoEnable", "MediaRouter", "PaintHolding", "ThirdPartyStoragePartitioning"),
    *("OptimizationHints", "NetworkTimeServiceQuerying", "AimEnabled", "PreconnectToSearch", "Translate"),
    # Each context would start processes for its toolbar, which compete with the episode's first steps.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "InitialWebUI", "WebUIReloadButton"),
    *("PreloadTopChromeWebUI", "SpareRendererForSitePerProcess"),
)
FLAGS = (
    f"--disable-features={','.join(_DISABLED_FEATURES)}",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
LOOPBACK_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE ::1",
    "--no-proxy-server",  # a proxy would resolve the names in Chromium's place
)
WIDTH, HEIGHT = 1280, 720


@dataclass(frozen=True)
class Launch:
    program: str = ""  # the setting `chromium`; empty to search
    headed: bool = False
    loopback_only: bool = True


def first_line(error: BaseException) -> str:
    """Playwright's messages go on with a call log."""
    return printable(str(error).strip().partition("\n")[0], 200) or type(error).__name__


class Chromium:
    """Starts on first use, and again after a crash or for other launch options."""

    def __init__(self) -> None:
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._launch: Launch | None = None

    async def new_context(self, launch: Launch) -> BrowserContext:
        """An empty profile that looks the same on every machine."""
        if self._browser is None or not self._browser.is_connected() or launch != self._launch:
            await self.close_browser()
            self._browser, self._launch = await self._start(launch), launch
        return await self._browser.new_context(
            viewport={"width": WIDTH, "height": HEIGHT},
            device_scale_factor=1,
            locale="en-US",
            timezone_id="UTC",
            color_scheme="light",
            reduced_motion="reduce",
            accept_downloads=False,
        )

    async def close_browser(self) -> None:
        browser, self._browser = self._browser, None
        if browser is not None:
            with contextlib.suppress(Exception):  # it may be dead already
                await browser.close()

    async def close(self) -> None:
        await self.close_browser()
        playwright, self._playwright = self._playwright, None
        if playwright is not None:
            await playwright.stop()

    async def _start(self, launch: Launch) -> Browser:
        try:
            from playwright.async_api import Error, async_playwright
        except ImportError:
            raise NotApplicable('Playwright is not installed. Run: pip install "pytest-s1a[browser]"') from None
        self._playwright = self._playwright or await async_playwright().start()
        program = find_program(launch, self._playwright.chromium.executable_path)
        has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if launch.headed and not has_display:
            raise SetupError("This run shows the browser, and there is no display. Run it under `xvfb-run -a`.")
        try:
            return await self._playwright.chromium.launch(
                executable_path=program,
                headless=not launch.headed,
                args=[*FLAGS, *(LOOPBACK_FLAGS if launch.loopback_only else ())],
                handle_sigint=False,  # pytest handles Ctrl-C, and the browser is closed on its way out
            )
        except Error as error:
            raise HarnessError(
                f"{printable(program)} didn't start ({first_line(error)}). Name another with --s1a-set chromium=PATH."
            ) from None


_shared: dict[asyncio.AbstractEventLoop, Chromium] = {}  # by loop, since the runtime replaces one that is stuck


def shared_chromium() -> Chromium:
    """The browser of this process, which is closed when pytest ends."""
    loop = asyncio.get_running_loop()
    if loop not in _shared:
        _shared[loop] = Chromium()
        runtime.at_shutdown(lambda: _shared.pop(loop).close())
    return _shared[loop]


def find_program(launch: Launch, playwrights_own: str = "") -> str:
    if setting := launch.program:
        if program := shutil.which(expand_home(setting)):
            return str(program)
        raise SetupError(f'The setting chromium is "{printable(setting)}", which is not a program. Give its full path.')
    names = (*(() if launch.headed else (HEADLESS_PROGRAM,)), *PROGRAMS, playwrights_own)
    if program := next(filter(None, map(shutil.which, names)), None):
        return program
    raise NotApplicable("Chromium is not installed. Run: playwright install chromium (or: apt-get install chromium)")
