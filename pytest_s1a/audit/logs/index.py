"""Which calls repeat another, and which extend one another, in any order and in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import msgspec

from pytest_s1a.audit.logs.exchange import Exchange
from pytest_s1a.audit.logs.joins import scratch_database
from pytest_s1a.decide.prompts import masked
from pytest_s1a.wires.message import SYSTEM_ROLES, text_of

# A turn that is retried or edited goes on in a few ways. One that goes on in more is an opening that strangers
# share, such as "Hi" and its answer, or a prompt's worked example.
MAX_BRANCHES = 4

_SCHEMA = """
    CREATE TABLE seen (mark INTEGER PRIMARY KEY);
    CREATE TABLE calls (turn INTEGER PRIMARY KEY);
    CREATE TABLE follows (before, turn, PRIMARY KEY (before, turn)) WITHOUT ROWID;
    CREATE TABLE transcripts (turn, file, line, start, stop);
"""


class CallIndex:
    """`add` every call, and then ask for each one's `conversation`.

    A turn is a digest of the messages up to one of the assistant's. System prompts are left out of it, because they
    change within a conversation, with the time or with a hand-off.
    """

    def __init__(self) -> None:
        self._database = scratch_database(self, _SCHEMA)
        self._messages: list[dict[str, Any]] = []
        self._digests: list[int] = []

    def add(self, call: Exchange, file: int, line: int, position: int) -> bool:
        """False for a call that was added before: one with the same messages, and an id in common or the same span.

        `position` counts what the file gave before this call, left out or not.
        """
        turns, parent = self._turns(call), call.facts.parent
        if call.closes:
            row = (turns[-1], file, line, position + 1 - call.closes, position + 1)
            self._database.execute("INSERT INTO transcripts VALUES (?, ?, ?, ?, ?)", row)
        ids = [id for id in call.facts.ids if id]
        marks = ids + ([f"inside {parent}"] if parent else [])
        signs = ids + [f"inside {id}" for id in ids] + ([parent] if parent else [])
        content = marks and _digest(turns[-1], call.request["messages"][0])
        is_new = not any(self._count("seen WHERE mark", _digest(content, sign)) for sign in signs)
        self._database.executemany("INSERT OR IGNORE INTO seen VALUES (?)", [(_digest(content, m),) for m in marks])
        self._database.execute("INSERT OR IGNORE INTO calls VALUES (?)", turns[-1:])
        # Back to the first link that is known, since the calls in between may be missing from the log.
        for link in reversed(list(pairwise(turns))):
            if not self._database.execute("INSERT OR IGNORE INTO follows VALUES (?, ?)", link).rowcount:
                break
        return is_new

    def snapshots(self) -> Iterator[tuple[int, int, int, int]]:
        """The file, line and range of positions of each whole conversation that is only the start of another.

        Some programs log all of a conversation after each turn.
        """
        query = "SELECT file, line, start, stop FROM transcripts WHERE turn IN (SELECT before FROM follows)"
        return iter(self._database.execute(query))

    def has_stock_opening(self) -> bool:
        """Whether most of the conversations that are logged whole go on from one and the same call."""
        [(lines,)] = self._database.execute("SELECT count(*) FROM transcripts")
        query = "SELECT 1 FROM follows WHERE before IN calls GROUP BY before HAVING count(*) > ? LIMIT 1"
        return bool(lines and self._database.execute(query, (max(MAX_BRANCHES, lines / 2),)).fetchall())

    def conversation(self, call: Exchange) -> str:
        """Named for its earliest logged call after any shared opening."""
        turns = self._turns(call)
        first = turns[-1]
        for turn in reversed(turns[:-1]):
            if self._count("follows WHERE before", turn) > MAX_BRANCHES:
                break
            if self._count("calls WHERE turn", turn):
                first = turn
        if first == turns[-1] and not self._count("follows WHERE before", first):
            # A call on its own may have its whole question in the system prompt.
            first = _digest(
                first, [masked(text_of(one)) for one in call.request["messages"] if one["role"] in SYSTEM_ROLES]
            )
        return f"{first % 2**64:016x}"

    def _count(self, rows: str, key: int) -> int:
        return len(self._database.execute(f"SELECT 1 FROM {rows} = ? LIMIT {MAX_BRANCHES + 1}", (key,)).fetchall())

    def _turns(self, call: Exchange) -> list[int]:
        history = [one for one in (*call.request["messages"], call.message) if one["role"] not in SYSTEM_ROLES]
        # The calls of a conversation that is logged whole come in a row, and share their messages.
        known = len(self._messages)
        if not (0 < known <= len(history) and history[known - 1] is self._messages[-1]):
            self._digests = []
        for message in history[len(self._digests) :]:
            self._digests.append(_digest(self._digests[-1:], message))
        self._messages = history
        return [digest for digest, one in zip(self._digests, history, strict=True) if one["role"] == "assistant"]


def _digest(*parts: Any) -> int:
    return int.from_bytes(blake2b(msgspec.json.encode(parts), digest_size=8).digest(), signed=True)
