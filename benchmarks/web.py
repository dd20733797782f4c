"""What the browser scenarios share: a site on loopback, the user's own task, and help for their rules."""

from __future__ import annotations

import contextlib
import mimetypes
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pytest_s1a import DataError, Episode, WebTask

if TYPE_CHECKING:
    from playwright.async_api import Page

SITES = Path(__file__).parent.parent / "fixtures" / "sites"
SETTINGS = {"site": "local", "listed-values": True, "url": "", "goal": "", "expect": ""}
RULES = (
    "You operate a web page to reach the goal, one action at a time. Only the listed controls can be used. Deal with "
    "a dialog or cookie notice before anything behind it. After typing into a field that offers suggestions, click "
    "the matching suggestion. Don't retype a field that already holds the right value, and don't repeat an action "
    "that changed nothing. Scroll when what you need isn't in view. Check every condition of the goal. Choose done "
    "only when the page shows that the whole goal is reached, and blocked only when nothing can bring it closer."
)
SHUTDOWN_POLL_SECONDS = 0.01

State = Mapping[str, Any]
Action = tuple[str, ...]


@dataclass(frozen=True)
class Response:
    body: str | bytes
    type: str = "text/html; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


NOT_FOUND = Response("<title>Not found</title>There is no such page.", status=HTTPStatus.NOT_FOUND)
Site = Callable[[str, Mapping[str, str]], Response]  # from a path and its query


def static(folder: Path, path: str) -> Response:
    file = (folder / path.lstrip("/")).resolve()
    if not (file.is_relative_to(folder.resolve()) and file.is_file()):
        return NOT_FOUND
    return Response(file.read_bytes(), mimetypes.guess_type(file)[0] or "application/octet-stream")


@contextlib.contextmanager
def serve(site: Site) -> Iterator[str]:
    """Serve `site` on a free loopback port, and give its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            address = urlsplit(self.path)
            response = site(unquote(address.path), dict(parse_qsl(address.query)))
            body = response.body.encode() if isinstance(response.body, str) else response.body
            with contextlib.suppress(ConnectionError):  # the browser has moved on
                self.send_response(response.status)
                self.send_header("Content-Type", response.type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64  # with the default of 5, one of Chromium's six connections can wait a second

    with Server(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


def is_live(settings: Mapping[str, Any]) -> bool:
    site = settings["site"].strip().lower()
    if site not in ("local", "live"):
        raise DataError(f"The setting site is local or live, not {settings['site']!r}.")
    return bool(site == "live")


def own_task(settings: Mapping[str, Any]) -> WebTask | None:
    """The task that the settings `url`, `goal` and `expect` describe, if any."""
    url, goal, expect = (settings[name].strip() for name in ("url", "goal", "expect"))
    if not (url or goal or expect):
        return None
    if not (url and goal):
        raise DataError("Your own task needs two settings: --s1a-set url=ADDRESS --s1a-set goal=TEXT.")
    if re.match(r"[^/]*//[^/]*@", url):
        raise DataError("The setting url holds a login, and settings are stored with the results. Leave it out.")

    async def shows_expected(page: Page) -> bool:
        return plain(expect) in plain(await page.inner_text("body"))

    async def checked_goal(page: Page) -> str:
        if expect and await shows_expected(page):
            raise DataError(
                f"The start page already shows {expect!r}, so doing nothing would score. Set expect to a text that "
                "only the final page shows."
            )
        return str(goal)

    async def verify(page: Page, answer: str) -> float | None:
        return float(await shows_expected(page)) if expect else None

    try:
        return WebTask(url, checked_goal, verify, live=True)
    except ValueError:
        raise DataError("The setting url must be a whole address, such as https://example.com/shop.") from None


def has_acted(episode: Episode) -> bool:
    return any(step.key not in (None, "done", "blocked") for step in episode.trajectory)


def plain(text: str) -> str:
    return " ".join(text.casefold().split())


def control(state: State, role: str | None = None, name: str = "") -> dict[str, Any] | None:
    """The first control of that role whose name starts with `name`."""
    return next((c for c in state["controls"] if role in (None, c["role"]) and c["name"].startswith(name)), None)


def click(target: Mapping[str, Any] | None) -> Action:
    return ("click", target["id"]) if target else ("blocked",)
