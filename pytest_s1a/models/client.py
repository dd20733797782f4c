"""The models of one episode: the one under test, and the chat model beside it."""

from __future__ import annotations

import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol

from pytest_s1a.core.episode import Call, Role
from pytest_s1a.core.errors import ModelError, NotApplicable, SetupError
from pytest_s1a.core.fallbacks import LATE
from pytest_s1a.core.model_names import BASELINES, CHAT, EMBED, JEV, OPENAI_DECISIONS, RULE
from pytest_s1a.core.model_settings import ModelSettings, OnError
from pytest_s1a.core.questions import QUESTION_TYPES, Answer, Question, Reply
from pytest_s1a.core.values import merged
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.endpoints import OPENAI, Endpoint
from pytest_s1a.http.ledger_entry import enter
from pytest_s1a.http.post import CANCELLED
from pytest_s1a.http.prices import Price
from pytest_s1a.models.fallback import DecisionTurn, Fallback
from pytest_s1a.models.hosted import chat, jev, openai_decisions, quirks
from pytest_s1a.models.hosted.app_request import AppRequest, app_request, chat_form
from pytest_s1a.models.hosted.chat_requests import ChatSender
from pytest_s1a.models.local import forward
from pytest_s1a.models.local.baselines import free_reply, rule_reply
from pytest_s1a.models.registry import Registry
from pytest_s1a.models.validation import read_answers
from pytest_s1a.recording.background import Background, background_call
from pytest_s1a.recording.cassettes.selector import CassetteSelector
from pytest_s1a.recording.clock import Clock
from pytest_s1a.recording.connection import Connection
from pytest_s1a.recording.cost_limit import CostLimit
from pytest_s1a.recording.recorded import Answered, RecordedTransport, encode
from pytest_s1a.recording.run_state import RunState

if TYPE_CHECKING:
    from pytest_s1a.models.local.heads import Heads, SiteHeads

_DECISION_WIRES = {JEV: jev, OPENAI_DECISIONS: openai_decisions}
RuleCallback = Callable[[], Awaitable[Mapping[str, Any]]]

_turn: ContextVar[DecisionTurn | None] = ContextVar("turn", default=None)


class Stream(Protocol):
    """It gets each event of a chat reply as it arrives. Once it has begun, the request isn't tried again."""

    def relay(self, event: str) -> None: ...

    def has_begun(self) -> bool: ...


class ModelClient:
    """Without a `selector` every call is live. `on_error` holds for a model whose settings name none."""

    def __init__(
        self,
        registry: Registry,
        name: str,
        *,
        seed: int = 0,
        selector: CassetteSelector | None = None,
        cost_limit: CostLimit | None = None,
        run: RunState | None = None,
        log: CallLog | None = None,
        app_names_model: bool = False,
        on_error: OnError = "raise",
    ) -> None:
        self.settings = settings = registry.settings(name)
        self.chat_settings = registry.chat_settings(settings)
        self.decides, self.is_rule = settings.kind != CHAT, settings.kind == RULE
        falls_back = self.decides and settings.kind not in BASELINES and (settings.on_error or on_error) == "chat"
        self.is_hybrid = falls_back or settings.escalate_below is not None  # any turn may become the chat model's
        self.clock, self.log = Clock(), log or CallLog()
        self.background = Background()
        self.registry, self._seed, self.key_variables = registry, seed, registry.key_variables

        self._wire = _DECISION_WIRES.get(settings.kind) if registry.is_hosted(settings) else None

        endpoints: dict[Role, Endpoint] = {}
        if self._wire is not None:
            endpoints["decision"] = self._wire.endpoint(settings, os.environ).with_headers(settings, os.environ)
        needed = tuple(endpoints)
        if not self.decides or self.is_hybrid:
            needed += ("chat",)
        try:
            endpoint = chat.endpoint(self.chat_settings, os.environ, needs_model=not app_names_model)
            endpoints["chat"] = endpoint.with_headers(self.chat_settings, os.environ)
        except SetupError as problem:
            if "chat" in needed:
                raise
            endpoints["chat"] = Endpoint(OPENAI, "", lacks=f"it up anew: {str(problem).rstrip('.')}")
        stand_in = settings.stand_in if registry.is_hosted(settings) else None
        self.connection = Connection(settings.name, endpoints, needed, selector, stand_in)
        self.transport = RecordedTransport(
            self.connection, cache(self._settings_of), self.clock, self.log, cost_limit, run or RunState()
        )
        self.fallback = Fallback(settings, self.transport) if falls_back else None

    def load(self) -> None:
        """Do what is slow, and what can fail, before the clock starts."""
        _ = [self.transport.price(role) for role in self.connection.traffic.models], self.backend, self.heads

    @cached_property
    def backend(self) -> Any:
        in_process = self.decides and not self.is_rule and self._wire is None
        return self.registry.backend(self.settings, self._seed) if in_process else None

    @cached_property
    def heads(self) -> Heads | None:
        if self.settings.heads is None or self.settings.kind != EMBED:
            return None
        from pytest_s1a.models.local.heads import read_heads

        path = self.registry.path_of(self.settings.heads)
        return read_heads(path, self.backend.identity, self.backend.encoder.dimensions)

    def _settings_of(self, role: Role) -> ModelSettings:
        """A stand-in's calls are made and priced as its own, never as those of the model that it stands in for."""
        stand_in = self.connection.traffic.stand_in
        own = self.registry.settings(stand_in) if stand_in else self.settings
        return self.registry.chat_settings(own) if role == "chat" else own

    @property
    def has_chat(self) -> bool:
        return "chat" in self.connection.traffic.models

    def chat_model(self, purpose: str) -> str:
        """The id to ask for. Without a chat model, raises NotApplicable with what to set."""
        if self.has_chat:
            return self.connection.traffic.models["chat"].asked
        lacks = self.connection.endpoints["chat"].lacks
        advice = f"Set {lacks}." if lacks else "Its cassette was recorded without one; run it with --s1a-http=record."
        raise NotApplicable(f'"{self.settings.name}" needs a chat model for this turn ({purpose}). {advice}')

    @contextmanager
    def turn(self, *, may_fall_back: bool = True) -> Iterator[DecisionTurn]:
        """Gathers what `ask` does in the block. There, and only there, it raises FellBack under `on_error = "chat"`."""
        turn = DecisionTurn(self, self.fallback if may_fall_back else None)
        token, is_whole = _turn.set(turn), False
        try:
            yield turn
            is_whole = True
        finally:
            _turn.reset(token)
            if turn.fallback is not None:
                turn.fallback.end(turn, is_whole=is_whole)

    async def ask(
        self,
        state: Any,
        questions: Mapping[str, Question],
        *,
        purpose: str = "decision",
        rule: RuleCallback | None = None,
        retries: bool = True,
        heads: SiteHeads | None = None,
    ) -> Reply:
        """Put `questions` to the decision model in one request. `rule` gives the keys if that model is the rule."""
        if not self.decides:
            raise NotApplicable(f'"{self.settings.name}" is a chat model, and this needs a decision model.')
        state, turn = _as_state(state), _turn.get()
        if turn is None or turn.owner is not self:
            turn = DecisionTurn(self, None)
        try:
            if self._wire is not None:
                reply = await self._ask_hosted(turn, state, questions, purpose, retries)
            elif turn.fallback is None:
                reply = await self._ask_here(state, questions, purpose, rule, heads, self.log)
            else:
                asked = {"state": state, "questions": {name: one.to_wire() for name, one in questions.items()}}
                send = partial(self._ask_here, state, questions, purpose, rule, heads)
                reply = await turn.fallback.ask_here(turn, asked, send, forward.busy_seconds(self.backend))
        except ModelError as error:
            turn.calls += error.calls
            raise
        turn.calls += reply.calls
        turn.certainty = min([turn.certainty, *(answer.top for answer in reply.answers.values())])
        return reply

    async def _ask_hosted(
        self, turn: DecisionTurn, state: Any, questions: Mapping[str, Question], purpose: str, retries: bool
    ) -> Reply:
        assert self._wire is not None
        body, read = self._decision_body(state, questions), partial(self._wire.read_answers, questions)
        retries = retries and turn.fallback is None

        async def send(transport: RecordedTransport) -> Reply:
            return Reply(*await transport.request("decision", body, read, purpose=purpose, retries=retries))

        return await (turn.fallback.ask_hosted(turn, body, send) if turn.fallback else send(self.transport))

    def has_recorded(self, state: Any, questions: Mapping[str, Question], chat_request: Mapping[str, Any]) -> bool:
        """Whether the cassette holds this question, as it is put to a decision model or to a chat model."""
        if self._wire and self.transport.is_recorded("decision", self._decision_body(_as_state(state), questions)):
            return True
        forms = quirks.forms(self._chat_request(chat_request, ""), forced=True) if self.has_chat else ()
        return any(self.transport.is_recorded("chat", encode(form)) for _, form in forms)

    def _decision_body(self, state: Any, questions: Mapping[str, Question]) -> str:
        assert self._wire is not None
        with self.clock.paused():
            self.connection.locate(self._wire.request("", state, questions))
        request = self._wire.request(self.connection.traffic.models["decision"].asked, state, questions)
        return encode(merged(request, self.transport.settings("decision").body))

    def _chat_request(self, request: Mapping[str, Any], purpose: str) -> dict[str, Any]:
        with self.clock.paused():
            self.connection.locate(request)
        model, settings = self.chat_model(purpose), self.transport.settings("chat")
        return chat_form(request, model, settings) if app_request.get() else chat.request(model, settings, request)

    def escalates(self, answer: Answer) -> bool:
        """Whether a hybrid's decision model is too unsure of `answer`, so that the chat model takes over."""
        return answer.top < (self.settings.escalate_below or 0)

    async def chat(
        self,
        request: Mapping[str, Any],
        *,
        purpose: str,
        retries: bool = True,
        forced: bool = False,
        stream: Stream | None = None,
    ) -> Answered[dict[str, Any]]:
        """`forced` says that the request's tool_choice is ours, and may be stepped down to what the server takes."""
        app = app_request.get()
        if stream is not None:
            request = {**request, "stream": True, "stream_options": {"include_usage": True}}
            app = AppRequest(relay=stream.relay, has_relayed=stream.has_begun)
        form = self._chat_request(request, purpose)
        sender = ChatSender(self.transport, form, forced=forced, app=app, relays_forced=stream is not None)
        return await sender.send(purpose=purpose, retries=retries)

    async def _ask_here(
        self,
        state: Any,
        questions: Mapping[str, Question],
        purpose: str,
        rule: RuleCallback | None,
        heads: SiteHeads | None,
        log: CallLog,
    ) -> Reply:
        name, backend = self.settings.name, self.backend.with_heads(heads) if heads else self.backend
        if self.is_rule and rule is None:
            raise NotApplicable("this scenario has no rule.")
        for question in questions.values():
            if question.type not in getattr(backend, "types", QUESTION_TYPES):
                raise NotApplicable(f'"{name}" answers no {question.type} questions.')
        wire = {name: question.to_wire() for name, question in questions.items()}
        start, step = time.perf_counter(), log.step
        reply = free_reply(name, {}) if self.settings.kind in BASELINES else None

        def entry(error: str | None = None) -> tuple[Call]:
            seconds = time.perf_counter() - start
            call = Call("decision", purpose, "local", seconds, 0.0 if background_call.get() else seconds, error=error)
            return (enter(log, replace(call, step=step), reply, Price.of(self.settings, decides=True)),)

        try:
            if rule is not None and self.is_rule:
                reply = rule_reply(questions, await rule())
            elif self.settings.kind in BASELINES:
                reply = backend.decide(state, wire)
            else:
                reply = await forward.decide(backend, state, wire)
            return Reply(read_answers(questions, reply), entry())
        except ModelError as error:
            failure = ModelError(f"{name}: {error}")
            failure.calls = entry(str(error))
            raise failure from error
        except BaseException as error:
            entry(CANCELLED if isinstance(error, asyncio.CancelledError) else type(error).__name__)
            raise

    async def settle(self) -> None:
        """Let the calls in the background end, off the clock: they are billed, so they belong in the ledger."""
        await self.background.finish()
        if any(call.source == "local" and call.error == LATE for call in self.log.calls):
            await forward.becomes_free(self.settings.fallback_after)
        abandoned = any(call.source == "local" and call.error == CANCELLED for call in self.log.calls)
        if abandoned and not await forward.becomes_free(self.settings.deadline):
            raise SetupError(
                f'"{self.settings.name}" is still busy {self.settings.deadline:g} s after its episode timed out. '
                "If it is merely slow, raise its deadline and the scenario's timeout."
            )


def _as_state(state: Any) -> Any:
    return state if isinstance(state, str | dict | list | tuple) else json.dumps(state)
