"""When an episode that gets nowhere is ended."""

from __future__ import annotations

DEFAULT_STALL_AFTER = 3
_CIRCLE_FACTOR = 2  # going back to a list and scrolling on revisits a few pages, and is no circle yet


class Stalls:
    def __init__(self, stall_after: int, first_page: str) -> None:
        self._limit = stall_after
        self._seen = {first_page}
        self._without_effect = 0
        self._without_news = 0

    def after(self, operation: str, page: str, *, changed: bool) -> str | None:
        """Why the episode is blocked, if it is. `page` is the fingerprint of what the action led to."""
        self._without_effect = 0 if changed else self._without_effect + 1
        self._without_news = self._without_news + 1 if page in self._seen else 0
        self._seen.add(page)
        if operation == "wait" and not changed:
            return "waiting changed nothing"
        if self._without_effect >= self._limit:
            return f"{self._without_effect} actions without effect"
        if self._without_news >= self._limit * _CIRCLE_FACTOR:
            return f"{self._without_news} actions led only to pages seen before"
        return None
