"""The models of one episode: the client of an application, with a cassette, a clock and a cost limit around it."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.fallbacks import LATE
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.post import CANCELLED
from pytest_s1a.http.transport import DECISION, encode
from pytest_s1a.models.client import ModelClient, Models, as_state
from pytest_s1a.models.hosted import quirks
from pytest_s1a.models.hosted.forms import Form, Forms
from pytest_s1a.models.local import forward
from pytest_s1a.recording.background import Background
from pytest_s1a.recording.cassettes.selector import CassetteSelector
from pytest_s1a.recording.cassettes.traffic import Replayer
from pytest_s1a.recording.connection import Connection
from pytest_s1a.recording.cost_limit import CostLimit
from pytest_s1a.recording.fallback import RecordedFallback
from pytest_s1a.recording.run_state import RunState
from pytest_s1a.recording.transport import RecordedTransport
from pytest_s1a.wires.wire import ChatRequest


class RecordedClient(ModelClient):
    """Without a `selector` every call is live."""

    transport: RecordedTransport

    def __init__(
        self,
        models: Models,
        *,
        seed: int = 0,
        selector: CassetteSelector | None = None,
        cost_limit: CostLimit | None = None,
        run: RunState | None = None,
    ) -> None:
        settings = models.settings
        is_hosted = DECISION in models.endpoints or settings is models.chat_settings
        stand_in = settings.stand_in if is_hosted else None
        self.connection = Connection(settings.name, models.endpoints, models.needed, selector, stand_in)
        transport = RecordedTransport(
            self.connection, cache(self._settings_of), CallLog(), cost_limit, run or RunState()
        )
        super().__init__(models, transport, seed)
        self.clock = transport.clock
        self.background = Background()
        self.fallback = self.fallback and RecordedFallback(settings, transport)

    @cached_property
    def apart(self) -> RecordedClient:
        """The client for the calls that aren't under test. Only its ledger and its clock are its own."""
        twin = copy.copy(self)
        twin.transport = self.transport.with_own_ledger()
        twin.log = twin.transport.log
        twin.clock = twin.transport.clock
        return twin

    def _check_callable(self) -> None:
        _ = self.connection.traffic  # a cassette needs no key

    def _settings_of(self, target: str) -> ModelSettings:
        """Return the settings for an endpoint. A stand-in's calls are made and priced as its own."""
        if not (stand_in := self.connection.traffic.stand_in):
            return self.models.settings_of(target)
        own = self.registry.settings(stand_in)
        return replace(self.models, settings=own, chat_settings=self.registry.chat_settings(own)).settings_of(target)

    def chat_model(self, purpose: str, target: str = "chat") -> str:
        traffic = self.connection.traffic
        is_demanded = target in self.models.apart or not self.decides
        if isinstance(traffic, Replayer) and target not in traffic.models and is_demanded:
            raise traffic.lacks_call(target)
        return super().chat_model(purpose, target)

    def decision_body(self, state: Any, questions: Mapping[str, Question]) -> str:
        assert self._api is not None
        with self.clock.paused():
            self.connection.locate(self._api.request("", as_state(state), questions))
        return super().decision_body(state, questions)

    def forms(self, request: ChatRequest, purpose: str, *, forced: bool = False) -> _RecordedForms:
        with self.clock.paused():
            self.connection.locate(request.chat)
        self.chat_model(purpose, request.target)
        return _RecordedForms(request, self.transport, forced=forced)

    def has_recorded(self, state: Any, questions: Mapping[str, Question], request: ChatRequest) -> bool:
        """Tell whether the cassette holds a question, as it is put to a decision model or in `request`."""
        if self._api and self.transport.is_recorded(DECISION, self.decision_body(state, questions)):
            return True
        return self.has_chat and any(self.forms(request, "", forced=True).recorded())

    async def settle(self) -> None:
        """Let the calls in the background end, off the clock: they are billed, so they belong in the ledger."""
        await self.background.finish()
        errors = {call.error for call in self.log.calls if call.source == "local"}
        if LATE in errors:
            await forward.becomes_free(self.settings.fallback_after)
        if CANCELLED in errors and not await forward.becomes_free(self.settings.deadline):
            raise SetupError(
                f'"{self.settings.name}" is still busy {self.settings.deadline:g} s after its episode timed out. '
                "If it is merely slow, raise its deadline and the scenario's timeout."
            )


class _RecordedForms(Forms):
    """A server's quirk is learnt once a run, so a cassette may begin at any of a request's forms."""

    def __init__(self, request: ChatRequest, transport: RecordedTransport, *, forced: bool) -> None:
        super().__init__(request, transport, transport.run, forced=forced)
        self._transport = transport

    def recorded(self) -> Iterator[tuple[set[str], Form]]:
        """Yield the untried forms that the cassette holds, each with its quirks."""
        for met in quirks.combinations(forced=self._forced) if self._transport.connection.traffic.holds_answers else ():
            form = self.form(met)
            if form not in self._tried and self._transport.is_recorded(self.target, encode(form.body)):
                yield met, form

    def taken(self) -> None:
        with self._transport.clock.paused():
            super().taken()

    def _next(self) -> Form | None:
        for met, form in self.recorded():
            self._met |= met
            return form
        if self._transport.connection.traffic.replays:
            return None  # for a first form, the replayer says how it differs
        with self._transport.clock.paused():
            return super()._next()
