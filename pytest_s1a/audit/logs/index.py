"""Which calls repeat another, and which extend one another, in any order and in bounded memory."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgspec

from pytest_s1a.audit.logs.joins import scratch_database
from pytest_s1a.audit.logs.parsing import Facts, ParsedCall
from pytest_s1a.decide.prompts import masked
from pytest_s1a.wires.message import SYSTEM_ROLES, text_of
from pytest_s1a.wires.wire import Json

# A turn that is retried or edited goes on in a few ways. One that goes on in more is an opening that strangers
# share, such as "Hi" and its answer, or a prompt's worked example.
MAX_BRANCHES = 4

# A turn is a polynomial of its messages' digests, which is far quicker than hashing each step again.
_BASE = 0x0DE0_B6B3_A764_0003
_MODULUS = 2**61 - 1
_NUMBERED_WORD = re.compile(r"\b\w*\d\w*")
_SCHEMA = """
    CREATE TABLE seen (mark INTEGER PRIMARY KEY);
    CREATE TABLE turns (turn INTEGER PRIMARY KEY, before INTEGER, is_call);
    CREATE TABLE transcripts (turn INTEGER, file, line, start, stop);
"""
# Each turn's conversation is named for its earliest logged call after any shared opening.
_CONVERSATIONS = f"""
    CREATE INDEX turns_after ON turns (before);
    CREATE TABLE branches (turn INTEGER PRIMARY KEY, count);
    INSERT INTO branches SELECT before, count(*) FROM turns WHERE before NOT NULL GROUP BY before;
    CREATE TABLE conversations (turn INTEGER PRIMARY KEY, first INTEGER);
    INSERT INTO conversations WITH RECURSIVE walk (turn, first) AS (
        SELECT turn, CASE WHEN is_call THEN turn END FROM turns WHERE before IS NULL
        UNION ALL
        SELECT turns.turn, coalesce(
            CASE WHEN count <= {MAX_BRANCHES} THEN walk.first END, CASE WHEN is_call THEN turns.turn END
        )
        FROM walk JOIN branches USING (turn) JOIN turns ON before = walk.turn
    ) SELECT * FROM walk;
"""


class CallIndex:
    """The relations between a log's calls. `add` every call, `finish`, and then ask.

    A turn is a digest of the messages up to one of the assistant's. System prompts are left out of it, because they
    change within a conversation, with the time or with a hand-off.
    """

    def __init__(self) -> None:
        self._database = scratch_database(self, _SCHEMA)

    def add(self, call: ParsedCall, digests: Sequence[int], file: int, line: int, position: int) -> int | None:
        """Add a call, and return its turn. Return None if it repeats one, with an id in common or in the same span.

        `digests` are those of its messages and its answer. `position` counts what the file gave before it.
        """
        turns = _turns([*call.request["messages"], call.message], digests)
        turn = turns[-1]
        if call.closes:
            row = (turn, file, line, position + 1 - call.closes, position + 1)
            self._database.execute("INSERT INTO transcripts VALUES (?, ?, ?, ?, ?)", row)
        link = (turn, turns[-2] if len(turns) > 1 else None)
        self._database.execute("INSERT OR REPLACE INTO turns VALUES (?, ?, 1)", link)
        # Back to the first turn that is known, since the calls in between may be missing from the log.
        for at in reversed(range(len(turns) - 1)):
            link = (turns[at], turns[at - 1] if at else None)
            if not self._database.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, 0)", link).rowcount:
                break
        return None if self._is_repeated(call.facts, (turn, digests[0])) else turn

    def note(self, *fact: Hashable) -> bool:
        """Remember something that one call shows, and that holds for others. Return whether it is news."""
        return bool(self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (hash(fact),)).rowcount)

    def has_noted(self, *fact: Hashable) -> bool:
        return self._has("SELECT 1 FROM seen WHERE mark = ?", hash(fact))

    def finish(self) -> None:
        self._database.executescript(_CONVERSATIONS)

    def snapshots(self) -> Iterator[tuple[int, int, int, int]]:
        """Yield the file, line and range of positions of each whole conversation that is only the start of another.

        Some programs log all of a conversation after each turn.
        """
        query = "SELECT file, line, start, stop FROM transcripts WHERE turn IN (SELECT turn FROM branches)"
        return iter(self._database.execute(query))

    def has_stock_opening(self) -> bool:
        """Tell whether most of the conversations that are logged whole go on from one and the same call."""
        [(lines,)] = self._database.execute("SELECT count(*) FROM transcripts")
        query = "SELECT 1 FROM branches JOIN turns USING (turn) WHERE is_call AND count > ?"
        return bool(lines) and self._has(query, max(MAX_BRANCHES, lines / 2))

    def conversation(self, request: Json, turn: int) -> str:
        """Return the id of the conversation that a call belongs to."""
        query = "SELECT first, count FROM conversations LEFT JOIN branches USING (turn) WHERE turn = ?"
        first, branches = self._database.execute(query, (turn,)).fetchone()
        if first == turn and not branches:  # a call on its own may have its whole question in the system prompt
            first = _digest(first, prompt_digest(request))
        return f"{first:016x}"

    def _is_repeated(self, facts: Facts, content: Hashable) -> bool:
        """Tell whether a call with this content had one of these ids, or was logged inside this span or around it."""
        signs = []
        for id in set(filter(None, facts.ids)):
            signs += [not self.note(content, id), self.has_noted(content, "inside", id)]
        if facts.parent:
            signs.append(self.has_noted(content, facts.parent))
            self.note(content, "inside", facts.parent)
        return any(signs)

    def _has(self, query: str, value: float) -> bool:
        return self._database.execute(query, (value,)).fetchone() is not None


def _turns(messages: list[Json], digests: Sequence[int]) -> list[int]:
    turns = []
    turn = 0
    for message, digest in zip(messages, digests, strict=True):
        if message["role"] not in SYSTEM_ROLES:
            turn = (turn * _BASE + digest) % _MODULUS
            if message["role"] == "assistant":
                turns.append(turn)
    return turns


def prompt_digest(request: Json) -> int:
    """Return a digest of a request's system prompt, without its dates, numbers and ids."""
    return _digest([_masked_digest(text_of(one)) for one in request["messages"] if one["role"] in SYSTEM_ROLES])


@lru_cache(maxsize=16)
def _masked_digest(text: str) -> int:
    return _digest(_NUMBERED_WORD.sub("#", masked(text)))


def _digest(*parts: Any) -> int:
    return int.from_bytes(blake2b(msgspec.json.encode(parts), digest_size=8).digest()) >> 1
