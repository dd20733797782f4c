"""The text of a chat model's reply as it arrives, for a caller that gets everything else from the whole reply."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from pytest_s1a.wires import sse
from pytest_s1a.wires.errors import WireError


class Piece(NamedTuple):
    content: str
    reasoning: str


class TextStream:
    """A `Relay` for Chat Completions that keeps the text. Tool calls come with the whole reply."""

    def __init__(self) -> None:
        self._waiting: asyncio.Queue[Piece | None] = asyncio.Queue()
        self._pieces: list[Piece] = []

    def relay(self, event: str) -> None:
        # What is wrong with an event is reported when the stream is read as a whole.
        with contextlib.suppress(WireError, AttributeError, TypeError, RecursionError):
            for chunk in filter(None, sse.read_events(event)):
                for choice in chunk.get("choices") or ():
                    delta = {} if choice.get("index") else choice.get("delta") or {}
                    texts = delta.get("content"), delta.get("reasoning_content") or delta.get("reasoning")
                    if any(piece := Piece(*(text if isinstance(text, str) else "" for text in texts))):
                        self._pieces.append(piece)
                        self._waiting.put_nowait(piece)

    def has_begun(self) -> bool:
        return bool(self._pieces)

    def end(self) -> None:
        self._waiting.put_nowait(None)

    async def __aiter__(self) -> AsyncIterator[Piece]:
        while (piece := await self._waiting.get()) is not None:
            yield piece

    def rest_of(self, whole: Piece) -> Piece:
        """Return what the reply holds beyond its pieces: all of it, if the server didn't stream."""
        return Piece(*(_rest(text, "".join(piece[part] for piece in self._pieces)) for part, text in enumerate(whole)))


def _rest(whole: str, sent: str) -> str:
    if whole.startswith(sent):
        return whole[len(sent) :]
    return "" if sent.strip() else whole
