"""The calls that an audit asks about: whole conversations, drawn with a seed, in bounded memory."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from pytest_s1a.audit.logs.call import LoggedCall, turn_of
from pytest_s1a.audit.logs.served import Served
from pytest_s1a.audit.savings import CacheUse
from pytest_s1a.core.text import digest
from pytest_s1a.data.decoding import place
from pytest_s1a.decide.prompts import Prompt
from pytest_s1a.decide.templates import Slots, Template
from pytest_s1a.decide.turn import Turn

# A threshold gains little beyond some thousands of samples, and a cassette holds every request in memory.
MAX_CALLS = 20_000
MAX_BYTES = 100 * 2**20


@dataclass(frozen=True, slots=True)
class SampledCall:
    """The request and the answer are kept as JSON, which takes a fifth of the memory."""

    site: str
    conversation: str  # a digest, since an id may name a person
    request_json: bytes
    message_json: bytes
    place: str
    dollars: float | None
    seconds: float | None
    is_whole: bool  # the log has all of the request
    is_label: bool
    named: str | None  # in the app's header
    template: Template | None = None
    task: str | None = None  # that several conversations may have tried
    model: str | None = None
    cache: CacheUse | None = None
    number: int = 0  # among all that were read
    served: Served | None = None
    is_judged: bool = True  # or only learnt from
    is_earlier: bool = False  # than its site's stop

    @property
    def slots(self) -> Slots | None:
        return self.template.match(Prompt(self.turn)) if self.template else None

    @property
    def request(self) -> dict[str, Any]:
        return msgspec.json.decode(self.request_json, type=dict)

    @property
    def turn(self) -> Turn:
        return turn_of(self.request, self.named)

    @property
    def message(self) -> dict[str, Any]:
        return msgspec.json.decode(self.message_json, type=dict)

    @property
    def size(self) -> int:
        return len(self.request_json) + len(self.message_json)


class Sample:
    """The conversations with the lowest digests that fit the limits, in whatever order their calls come."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._by_rank: dict[int, list[SampledCall]] = {}
        self._highest: list[int] = []
        self._below = 2**64
        self._calls = self._bytes = 0
        self.is_capped = False

    def add(self, call: LoggedCall, site: str, dollars: float | None, cache: CacheUse | None, number: int) -> None:
        rank = int(digest(f"{self._seed} {call.conversation}")[:16], 16)
        if rank >= self._below:
            return
        if rank not in self._by_rank:
            heapq.heappush(self._highest, -rank)
        kept = SampledCall(
            site,
            digest(call.conversation)[:16],
            msgspec.json.encode(call.request),
            msgspec.json.encode(call.message),
            place(Path(call.path.name), call.line),
            dollars,
            call.seconds,
            is_whole=not call.lost,
            is_label=call.is_label,
            named=call.site,
            task=call.task,
            model=call.model,
            cache=cache,
            number=number,
            served=call.served,
        )
        self._by_rank.setdefault(rank, []).append(kept)
        self._calls += 1
        self._bytes += kept.size
        while self._calls > MAX_CALLS or self._bytes > MAX_BYTES:
            self.is_capped = True
            self._below = -heapq.heappop(self._highest)
            dropped = self._by_rank.pop(self._below)
            self._calls -= len(dropped)
            self._bytes -= sum(one.size for one in dropped)

    def calls(self, limit: int | None = None) -> list[SampledCall]:
        """List the calls of all the conversations, or of `limit` of them."""
        kept = set(sorted(self._by_rank)[: limit or None])
        return [call for rank, conversation in self._by_rank.items() if rank in kept for call in conversation]
