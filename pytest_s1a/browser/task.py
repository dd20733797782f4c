"""What a browser benchmark's author writes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from playwright.async_api import Page

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
MAX_VALUES = 32


@dataclass(frozen=True)
class WebTask:
    """A start page, a goal, and a judge of the outcome.

    `verify(page, answer)` gets Playwright's page as the episode left it, and returns the score, or None where there
    is none. `values` are the texts that may have to be typed; with them, a decision model needs no chat model.

    For a page that sets its own task, `goal` may be an async function of the loaded page, and `values` a function of
    the goal. `wants_answer=False` saves the chat model's final answer where `verify` doesn't read it. A `live` task,
    as is any that starts beyond loopback, may reach every host and keeps no cassette.
    """

    url: str
    goal: str | Callable[[Page], Awaitable[str]]
    verify: Callable[[Page, str], Awaitable[float | None]]
    values: Sequence[str] | Callable[[str], Sequence[str]] = ()
    _: KW_ONLY
    wants_answer: bool = True
    live: bool = False
    headed: bool = False

    def __post_init__(self) -> None:
        if not _is_address(self.url):
            raise ValueError("WebTask.url must be a whole address that starts with http://, https:// or file://.")
        if not (callable(self.goal) or (isinstance(self.goal, str) and self.goal.strip())):
            raise ValueError(f"WebTask.goal must be text, or an async function of the page, not {self.goal!r}.")
        if not callable(self.verify):
            raise ValueError(f"WebTask.verify must be an async function of (page, answer), not {self.verify!r}.")
        if not callable(self.values):
            checked_values(self.values)

    @property
    def is_live(self) -> bool:
        parts = urlsplit(self.url)
        return self.live or (parts.scheme != "file" and parts.hostname not in LOOPBACK_HOSTS)


def checked_values(values: object) -> tuple[str, ...]:
    # The values stay out of the message: one may be a password.
    if not isinstance(values, list | tuple) or not all(isinstance(value, str) and value for value in values):
        raise ValueError('WebTask.values must be a list of texts, none of them empty, such as ["Zurich", "London"].')
    if len(values) > MAX_VALUES:
        raise ValueError(f"WebTask.values holds {len(values)} texts; at most {MAX_VALUES} can be offered.")
    return tuple(dict.fromkeys(values))


def _is_address(url: object) -> bool:
    if not isinstance(url, str):
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme == "file" or (
            parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        )
    except ValueError:
        return False
