"""What `previous_response_id` and `item_reference` stand for.

No provider has seen a decided turn, and the decision model has to be shown the turns that the provider keeps.
"""

from __future__ import annotations

import json
import math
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
_DECIDED_SHARE = 0.75  # of the room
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


class _Replies:
    """Replies by their ids, each as the last link of its conversation, for an hour. `size` is their bytes."""

    def __init__(self) -> None:
        self.by_id: TTLCache[str, _Link] = TTLCache(math.inf, KEPT_SECONDS)
        self.items: WeakValueDictionary[str, _Link] = WeakValueDictionary()  # of their output, by their ids
        self._links: WeakValueDictionary[tuple[int, str], _Link] = WeakValueDictionary()
        self._held: Counter[str] = Counter()

    @property
    def size(self) -> int:
        self.by_id.expire()
        return self._held["bytes"]

    def add(self, given: list[Json], reply: Json, most_bytes: float) -> None:
        link = None
        for place, item in enumerate([*given, *reply["output"]]):
            key = id(link), _encoded(item)
            link = self._links.get(key) or self._links.setdefault(key, _Link(link, key[1], self._held))
            if place >= len(given) and isinstance(item.get("id"), str):
                self.items[item["id"]] = link
        if link is not None and link.size <= most_bytes:
            self.by_id[str(reply.get("id"))] = link


class ResponseStore:
    """It holds about `most_bytes`.

    A decided turn is never forgotten to make room, since no request could go on from it: `has_room` says when to
    decide no more. The chat model's replies have the rest of the room, and the oldest of them go first.
    """

    def __init__(self, most_bytes: int = DEFAULT_BYTES) -> None:
        self._most = most_bytes
        self._decided = _Replies()
        self._others = _Replies()

    @property
    def size(self) -> int:
        return self._decided.size + self._others.size

    def has_room(self, whole: Json) -> bool:
        """Tell whether a decided reply to a request can be kept, or needn't be."""
        if not _is_kept(whole) or not self._most:
            return True
        needed = sum(len(_encoded(item)) + _LINK_BYTES for item in input_items(whole))
        return self._decided.size + needed <= self._most * _DECIDED_SHARE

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
        if not (self._most and _is_kept(whole)) or reply.get("status") not in ("completed", "incomplete"):
            return
        if ids.is_decided(reply.get("id")):
            self._decided.add(input_items(whole), reply, math.inf)
        else:
            self._others.add(input_items(whole), reply, self._most - self._decided.size)
        while self.size > self._most and self._others.by_id:
            self._others.by_id.popitem()

    def _holder(self, id: Any) -> _Replies:
        return self._decided if ids.is_decided(id) else self._others

    def _find(self, previous: Any) -> _Link | None:
        link = self._holder(previous).by_id.get(previous) if isinstance(previous, str) else None
        if link is None and ids.is_own(previous):
            raise _forgotten(previous, "previous_response_not_found")
        return link

    def _resolved(self, item: Json) -> Json:
        """Return the item itself in place of a reference to it."""
        if item.get("type") != "item_reference" and set(item) != {"id"}:
            return item
        id = str(item.get("id"))
        if (link := self._holder(id).items.get(id)) is None and ids.is_own(id):
            raise _forgotten(id, "item_not_found")
        return item if link is None else dict(json.loads(link.text))


def _is_kept(whole: Json) -> bool:
    return not (whole.get(_PREVIOUS) or whole.get("conversation") or whole.get("store") is False)


def _encoded(item: Json) -> str:
    return json.dumps(item, separators=(",", ":"))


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
        "is over an hour old, had store off, or is from another process. Send the whole conversation as "
        "input, or keep each conversation on one proxy",
        code,
    )
