"""Fallbacks in an episode.

Whatever the wall clock settles goes into the cassette: that a decision was late, and that it wasn't sent. A replay
follows the cassette and consults no breaker, so it is the same at any speed, in any order and on any worker.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from pytest_s1a.core.episode import Call
from pytest_s1a.core.fallbacks import NOT_SENT
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question, Reply
from pytest_s1a.core.text import digest
from pytest_s1a.http.post import Response
from pytest_s1a.http.transport import DECISION, Request, encode
from pytest_s1a.models.fallback import DecisionTurn, Fallback, Send
from pytest_s1a.models.local.forward import Load
from pytest_s1a.recording import skipping
from pytest_s1a.recording.transport import RecordedTransport


class RecordedFallback(Fallback):
    _transport: RecordedTransport

    def __init__(self, settings: ModelSettings, transport: RecordedTransport) -> None:
        super().__init__(settings, transport)
        self._connection = transport.connection
        self._occurrences: Counter[str] = Counter()

    async def ask_here(
        self, turn: DecisionTurn, state: Any, questions: Mapping[str, Question], send: Send, load: Callable[[], Load]
    ) -> Reply:
        entry = self._cassette_entry(state, questions)
        chat = next(iter(self._transport.models), "chat")
        if entry is not None and self._transport.is_recorded(chat, entry):
            missed = self._record(chat, entry, Response(0.0))
            await skipping.sleep(missed.seconds)
        else:
            replays = self._connection.traffic.replays
            result = await (self._within(turn, send, math.inf) if replays else self._try_here(turn, send, load))
            if isinstance(result, Reply):
                return result
            missed = result if entry is None else self._record(chat, entry, result)
        raise self._failure(turn, self._missed("local", missed))

    def _may_send(self, turn: DecisionTurn, request: Request) -> bool:
        if (
            self._connection.traffic.replays
            or self._transport.is_recorded(DECISION, request.body)
            or self._admits(turn)
        ):
            return True
        self._record(DECISION, request.body, Response(0.0, failure=NOT_SENT))
        return False

    def _is_late(self, call: Call, seconds_left: float) -> bool:
        """Judge a replayed call too, since fallback_after may be lower now. A stand-in's time is not the model's."""
        return super()._is_late(call, seconds_left) and not self._connection.traffic.stand_in

    def _cassette_entry(self, state: Any, questions: Mapping[str, Question]) -> str | None:
        """Return the request under which a late turn of a model in this process stands among the chat model's."""
        if (file := self._connection.traffic.file) is None:
            return None
        with self._transport.clock.paused():
            asked = {"state": state, "questions": {name: one.to_wire() for name, one in questions.items()}}
            self._occurrences[key := digest(file.key(encode(asked)))] += 1
            return encode({"not_decided_in_process": asked, "occurrence": self._occurrences[key]})

    def _record(self, target: str, request: str, response: Response) -> Response:
        """Put `response` into the cassette, unless that has one for the request. Returns the one that counts."""
        with self._transport.clock.paused():
            playback = self._connection.traffic.begin(target, self._transport.mask(request), None)
            playback.keep(response := playback.recorded or response, answered=False)
        return response
