"""What one entry needs from another: a Batch request its result, and a Responses request the turns before it."""

from __future__ import annotations

import sqlite3
import weakref
from typing import Any

import msgspec

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import digest, printable
from pytest_s1a.wires.responses.requests import input_items

# Each turn repeats all that came before it, so the work grows with the square of this. It also ends a loop of ids.
MAX_CHAIN = 1000


class NotGathered(Exception):
    """An entry needs another. Most logs have none such, and are spared the pass that gathers them."""


def scratch_database(owner: object, schema: str) -> sqlite3.Connection:
    """Open a database that lasts as long as `owner`: 32 MB of it in memory, the rest in a nameless temporary file."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA cache_size = -32000; PRAGMA journal_mode = OFF; {schema}")
    weakref.finalize(owner, database.close)
    return database


class Joins:
    """The entries that others refer to. The methods note them while `is_gathering`, and answer once `is_gathered`."""

    def __init__(self) -> None:
        self.is_gathering = False
        self.is_gathered = False
        self._database = scratch_database(self, "CREATE TABLE parts (kind, id, value, PRIMARY KEY (kind, id));")

    def whole(self, request: dict[str, Any], reply: dict[str, Any]) -> dict[str, Any]:
        """Return a Responses request with what its `previous_response_id` stands for, if all of that is in the logs."""
        previous = request.get("previous_response_id")
        if self.is_gathering:
            if isinstance(reply.get("id"), str) and "output" in reply:
                self._put("turn", reply["id"], [previous, input_items(request) + reply["output"]])
            return request
        turns = [input_items(request)]
        while previous:
            if len(turns) > MAX_CHAIN or not (turn := self._get("turn", previous)):
                return request
            previous, items = turn
            turns.append(items)
        return request | {"previous_response_id": None, "input": [item for items in reversed(turns) for item in items]}

    def result_of(self, custom_id: str, request: Any) -> Any:
        """Return the result of a Batch request: a successful one if there is one."""
        if self.is_gathering:
            self._put_once("request", custom_id, digest(msgspec.json.encode(request, order="sorted")))
        if result := self._get("success", custom_id):
            return result
        raise LeftOut("failed" if self._get("failure", custom_id) else "unpaired")

    def add_result(self, custom_id: str, body: Any) -> None:
        """Note a result, which is None for a failure. It is counted with its request, or else here."""
        if self.is_gathering:
            self._put_once("success" if body else "failure", custom_id, body or True)
        elif not self._get("request", custom_id):
            raise LeftOut("unpaired")

    def _put_once(self, kind: str, custom_id: str, value: Any) -> None:
        if self._get(kind, custom_id) not in (None, value):
            raise DataError(
                f'the custom_id "{printable(custom_id, 60)}" belongs to two different calls, so requests and results '
                "can't be matched. Give one batch at a time."
            )
        self._put(kind, custom_id, value)

    def _put(self, kind: str, id: str, value: Any) -> None:
        self._database.execute("INSERT OR IGNORE INTO parts VALUES (?, ?, ?)", (kind, id, msgspec.json.encode(value)))

    def _get(self, kind: str, id: Any) -> Any:
        if not (self.is_gathering or self.is_gathered):
            raise NotGathered
        row = self._database.execute("SELECT value FROM parts WHERE kind = ? AND id = ?", (kind, str(id))).fetchone()
        return row and msgspec.json.decode(row[0])
