"""The calls that were read, kept so that each further loop over them costs little."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.forms.chat import spelled_message, spelled_settings
from pytest_s1a.audit.logs.joins import scratch_database
from pytest_s1a.audit.logs.parsing import Facts, ParsedCall
from pytest_s1a.core.values import MAX_DEPTH, is_too_deep
from pytest_s1a.wires.wire import Json

# Of the messages that are remembered: enough for hundreds of conversations that go on at the same time.
_CACHE_BYTES = 16 * 2**20
_BYTES_PER_ENTRY = 300  # what Python needs beside an entry's text
_SCHEMA = """
    CREATE TABLE parts (json);
    CREATE TABLE calls (file, position, json, PRIMARY KEY (file, position));
"""


class Part(NamedTuple):
    """A stored message, or a request's settings."""

    row: int
    digest: int


class _Row(msgspec.Struct, array_like=True):
    line: int
    turn: int
    parts: list[int]  # the settings, the messages and the answer
    facts: Facts
    lost: tuple[str, ...]
    omitted: tuple[str, ...]


class StoredCall(NamedTuple):
    call: ParsedCall
    line: int
    turn: int


class CallStore:
    """Keeps calls, in one spelling.

    Each of an agent's calls repeats its tools and its history, so a part that was seen lately is neither spelled nor
    stored again.
    """

    def __init__(self) -> None:
        self._database = scratch_database(self, _SCHEMA)
        self._known: dict[bytes, Part] = {}
        self._known_bytes = 0
        self._messages: list[Json] = []  # of the last call
        self._parts: list[Part] = []

    def parts_of(self, call: ParsedCall) -> list[Part]:
        """Store a call's settings, messages and answer, and return them in that order. Raises `UNREADABLE`."""
        messages = [*call.request["messages"], call.message]
        # Often a call goes on from the one before it, and comparing is quicker than encoding.
        known = self._parts if messages[: len(self._messages)] == self._messages else []
        self._parts = known + [self._part(message, spelled_message) for message in messages[len(known) :]]
        self._messages = messages
        return [self._part(call.request | {"messages": None}, spelled_settings), *self._parts]

    def add(self, call: ParsedCall, parts: list[Part], turn: int, file: int, line: int, position: int) -> None:
        row = _Row(line, turn, [part.row for part in parts], call.facts, call.lost, call.omitted)
        self._database.execute("INSERT INTO calls VALUES (?, ?, ?)", (file, position, msgspec.json.encode(row)))

    def remove(self, file: int, start: int, stop: int) -> int:
        """Remove the calls at a range of positions, and return how many there were."""
        query = "DELETE FROM calls WHERE file = ? AND position >= ? AND position < ?"
        return self._database.execute(query, (file, start, stop)).rowcount

    def calls(self, file: int) -> Iterator[StoredCall]:
        """Yield a file's calls in their order."""
        self._known.clear()  # all is stored by now
        loaded = _Loaded(self)
        for (data,) in self._database.execute("SELECT json FROM calls WHERE file = ? ORDER BY position", (file,)):
            row = msgspec.json.decode(data, type=_Row)
            settings, *messages, answer = map(loaded.__getitem__, row.parts)
            request = settings | {"messages": messages}
            call = ParsedCall(request, answer, row.facts, row.lost, omitted=row.omitted)
            yield StoredCall(call, row.line, row.turn)

    def load(self, row: int) -> bytes:
        [(data,)] = self._database.execute("SELECT json FROM parts WHERE rowid = ?", (row,))
        return bytes(data)

    def _part(self, given: Json, spelled: Callable[[Json], Json]) -> Part:
        key = msgspec.json.encode(given)
        if part := self._known.get(key):
            return part
        value = spelled(given)
        data = msgspec.json.encode(value)
        if data.count(b"[") + data.count(b"{") > MAX_DEPTH and is_too_deep(value):
            raise LeftOut("broken")
        row = self._database.execute("INSERT INTO parts VALUES (?)", (data,)).lastrowid or 0
        part = Part(row, int.from_bytes(blake2b(data, digest_size=7).digest()))
        if self._known_bytes > _CACHE_BYTES:
            self._known.clear()
            self._known_bytes = 0
        self._known[key] = part
        self._known_bytes += len(key) + _BYTES_PER_ENTRY
        return part


class _Loaded(dict[int, Json]):
    """The parts that were loaded lately, by their rows."""

    def __init__(self, store: CallStore) -> None:
        self._store = store
        self._bytes = 0

    def __missing__(self, row: int) -> Json:
        if self._bytes > _CACHE_BYTES:
            self.clear()
            self._bytes = 0
        data = self._store.load(row)
        self._bytes += len(data) + _BYTES_PER_ENTRY
        part: Json = msgspec.json.decode(data)
        self[row] = part
        return part
