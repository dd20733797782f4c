"""MiniWoB's pages, served from the `miniwob` package, as tasks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.web import SITES, Response, static
from pytest_s1a import WebTask

if TYPE_CHECKING:
    from playwright.async_api import Page

PAGES = ("book-flight", "click-button", "login-user", "choose-list", "use-autocomplete", "search-engine")
ADDITIONS = SITES / "miniwob"
# For each page with text fields, where its goal names what may be typed.
VALUES = {
    "book-flight": r"from: (.+) to: (.+) on ",
    "login-user": r'username "(.+)" and the password "(.+)" into',
    "use-autocomplete": r'starts with "(.+?)"',
    "search-engine": r'enter "(.+?)"',
}


def package_pages() -> Path | None:
    """Found without importing the package, which would import Selenium."""
    spec = find_spec("miniwob")
    return Path(spec.origin).parent / "html" if spec and spec.origin else None


class MiniwobSite:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, path: str, query: Mapping[str, str]) -> Response:
        return static(self.folder, path)


def page_task(url: str, name: str, seed: int) -> WebTask:
    async def start(page: Page) -> str:
        await page.add_style_tag(path=ADDITIONS / "layout.css")
        return str(await page.evaluate((ADDITIONS / "start.js").read_text(encoding="utf-8"), seed))

    def values(goal: str) -> list[str]:
        found = re.search(VALUES[name], goal) if name in VALUES else None
        # click-button has fields that no one needs. Without any value they would call for a chat model.
        return sorted(found.groups()) if found else re.findall(r'"(.+?)"', goal)

    async def verify(page: Page, answer: str) -> float:
        # The other reward shrinks with time.
        return float(await page.evaluate("WOB_DONE_GLOBAL && WOB_RAW_REWARD_GLOBAL === 1"))

    return WebTask(f"{url}/miniwob/{name}.html", start, verify, values, wants_answer=False)
