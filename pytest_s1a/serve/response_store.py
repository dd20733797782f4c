"""What `previous_response_id` and `item_reference` stand for. No provider has seen a decided turn, and the decision
model has to be shown the turns that the provider keeps."""

from __future__ import annotations

import json
from typing import Any

from cachetools import TTLCache

from pytest_s1a.core.text import printable
from pytest_s1a.serve.openai_http import Refusal
from pytest_s1a.wires import ids

Item = dict[str, Any]

DEFAULT_BYTES = 64 * 2**20
KEPT_SECONDS = 3600.0
_ENTRY_BYTES = 500  # its key, and the cache's own links


class ResponseStore:
    """It holds at most `most_bytes`, and forgets first what was used longest ago."""

    def __init__(self, most_bytes: int = DEFAULT_BYTES) -> None:
        self._texts: TTLCache[str, str] = TTLCache(most_bytes, KEPT_SECONDS, getsizeof=_size)

    @property
    def size(self) -> int:
        return int(self._texts.currsize)

    def keep(self, reply: dict[str, Any], history: list[Item]) -> None:
        """`history` is all of the conversation before `reply`."""
        for item in reply["output"]:
            if ids.is_own(item.get("id")):
                self._put(item["id"], item)
        self._put(str(reply.get("id")), [*history, *reply["output"]])

    def conversation(self, response_id: Any) -> list[Item] | None:
        """None if only the provider can know it."""
        found = self._get(response_id, "previous_response_not_found")
        return found if isinstance(found, list) else None

    def resolved(self, item: Item) -> Item:
        """The item itself in place of a reference to one of ours."""
        is_reference = item.get("type") == "item_reference" or set(item) == {"id"}
        found = self._get(item["id"], "item_not_found") if is_reference and ids.is_own(item.get("id")) else None
        return found if isinstance(found, dict) else item

    def _put(self, id: str, value: Any) -> None:
        if _size(text := json.dumps(value, separators=(",", ":"))) <= self._texts.maxsize:
            self._texts[id] = text

    def _get(self, id: Any, code: str) -> Any:
        if isinstance(id, str) and (text := self._texts.get(id)) is not None:
            return json.loads(text)
        if ids.is_own(id):
            raise Refusal(
                400,
                f"{printable(id, 80)} was made by s1a, so the provider doesn't know it, and this process doesn't "
                "hold it: it is over an hour old, had store off or no room, or is from another process. Send the "
                "whole conversation as input, or keep each conversation on one proxy",
                code,
            )
        return None


def _size(text: str) -> int:
    return len(text) + _ENTRY_BYTES
