"""What `previous_response_id` and `item_reference` stand for.

No provider has seen a decided turn, and the decision model has to be shown the turns that the provider keeps.
"""

from __future__ import annotations

import json
from collections import Counter
from typing import Any
from weakref import WeakValueDictionary

from cachetools import TTLCache

from pytest_s1a.core.text import printable
from pytest_s1a.serve.protocol import Refusal
from pytest_s1a.wires import ids
from pytest_s1a.wires.responses.requests import input_items

Json = dict[str, Any]

DEFAULT_BYTES = 64 * 2**20
KEPT_SECONDS = 3600.0
_LINK_BYTES = 600  # beside its text: the object, and its entries in the tables
_PREVIOUS = "previous_response_id"


class _Link:
    """An item of a conversation. It holds those before it, so conversations share whatever they begin with."""

    __slots__ = ("__weakref__", "_held", "before", "size", "text")

    def __init__(self, before: _Link | None, text: str, held: Counter[str]) -> None:
        self.before = before
        self.text = text
        self.size: int = len(text) + _LINK_BYTES + (before.size if before else 0)  # of the conversation up to here
        self._held = held
        held["bytes"] += len(text) + _LINK_BYTES

    def __del__(self) -> None:
        self._held["bytes"] -= len(self.text) + _LINK_BYTES


class ResponseStore:
    """It holds at most `most_bytes`. The provider's replies are forgotten first: a turn that rests on one of those is
    merely passed on, and a turn that rests on one of ours is lost."""

    def __init__(self, most_bytes: int = DEFAULT_BYTES) -> None:
        self._most = most_bytes
        self._held: Counter[str] = Counter()
        self._providers: TTLCache[str, _Link] = TTLCache(most_bytes // _LINK_BYTES + 1, KEPT_SECONDS)
        self._ours: TTLCache[str, _Link] = TTLCache(most_bytes // _LINK_BYTES + 1, KEPT_SECONDS)
        self._links: WeakValueDictionary[tuple[int, str], _Link] = WeakValueDictionary()
        self._items: WeakValueDictionary[str, _Link] = WeakValueDictionary()  # of replies, by their ids

    @property
    def size(self) -> int:
        return self._held["bytes"]

    def resolve(self, body: Json) -> tuple[Json, Json]:
        """Return a request without the ids that the provider doesn't know, and with all that is known here put in."""
        previous = body.get(_PREVIOUS)
        given = input_items(body)
        items = list(map(self._resolved, given))
        whole = body if items == given else {**body, "input": items}
        if (link := self._find(previous)) is not None:
            whole = {key: value for key, value in body.items() if key != _PREVIOUS} | {"input": _listed(link) + items}
        if ids.is_own(previous):
            return whole | {"input": list(map(_without_own_id, whole["input"]))}, whole
        sent = [
            _without_own_id(item) if ids.is_own(one.get("id")) else one for one, item in zip(given, items, strict=True)
        ]
        return body if sent == given else {**body, "input": sent}, whole

    def keep(self, whole: Json, reply: Json) -> None:
        """Keep a reply to a request that `resolve` made whole, unless a part of the conversation is missing."""
        if whole.get(_PREVIOUS) or whole.get("conversation") or whole.get("store") is False:
            return
        if reply.get("status") in ("completed", "incomplete"):
            self._add(input_items(whole), reply)
        for cache in (self._providers, self._ours):
            cache.expire()
            while self.size > self._most and cache:
                cache.popitem()

    def _add(self, given: list[Json], reply: Json) -> None:
        link = None
        for place, item in enumerate([*given, *reply["output"]]):
            key = id(link), json.dumps(item, separators=(",", ":"))
            link = self._links.get(key) or self._links.setdefault(key, _Link(link, key[1], self._held))
            if place >= len(given) and isinstance(item.get("id"), str):
                self._items[item["id"]] = link
        if link is not None and link.size <= self._most:
            (self._ours if ids.is_own(reply.get("id")) else self._providers)[str(reply.get("id"))] = link

    def _find(self, previous: Any) -> _Link | None:
        if not ids.is_own(previous):
            return self._providers.get(previous) if isinstance(previous, str) else None
        if (link := self._ours.get(previous)) is None:
            raise _forgotten(previous, "previous_response_not_found")
        return link

    def _resolved(self, item: Json) -> Json:
        """Return the item itself in place of a reference to it."""
        if item.get("type") != "item_reference" and set(item) != {"id"}:
            return item
        if (link := self._items.get(str(item.get("id")))) is None and ids.is_own(item.get("id")):
            raise _forgotten(item["id"], "item_not_found")
        return item if link is None else dict(json.loads(link.text))


def _listed(link: _Link | None) -> list[Json]:
    items = []
    while link is not None:
        items.append(json.loads(link.text))
        link = link.before
    return items[::-1]


def _without_own_id(item: Json) -> Json:
    """Drop an id of ours, which the provider would look up and not find."""
    return {key: value for key, value in item.items() if key != "id" or not ids.is_own(value)}


def _forgotten(id: str, code: str) -> Refusal:
    return Refusal(
        400,
        f"{printable(id, 80)} was made by s1a, so the provider doesn't know it, and this process doesn't hold it: it "
        "is over an hour old, had store off or no room, or is from another process. Send the whole conversation as "
        "input, or keep each conversation on one proxy",
        code,
    )
