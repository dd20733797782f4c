"""A decision model and the chat model beside it, or a chat model alone."""

from __future__ import annotations

import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import ModelError, NotApplicable, SetupError
from pytest_s1a.core.model_names import BASELINES, CHAT, EMBED, JEV, OPENAI_DECISIONS, RULE
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import QUESTION_TYPES, Answer, Question, Reply
from pytest_s1a.core.text import digest
from pytest_s1a.core.values import merged
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.endpoints import Endpoint, check_callable
from pytest_s1a.http.failures import RequestFailed
from pytest_s1a.http.ledger_entry import enter
from pytest_s1a.http.post import CANCELLED, Relay
from pytest_s1a.http.prices import Price
from pytest_s1a.http.transport import APART, DECISION, Answered, Request, Transport, encode, role_of
from pytest_s1a.models.fallback import DecisionTurn, Fallback
from pytest_s1a.models.hosted import chat, jev, openai_decisions, providers, quirks, roles
from pytest_s1a.models.hosted.forms import Forms
from pytest_s1a.models.local import forward
from pytest_s1a.models.local.baselines import free_reply, rule_reply
from pytest_s1a.models.registry import Registry
from pytest_s1a.models.validation import read_answers
from pytest_s1a.wires.wire import ChatRequest

if TYPE_CHECKING:
    from pytest_s1a.models.learnt.file import SiteModel

_DECISION_APIS = {JEV: jev, OPENAI_DECISIONS: openai_decisions}
RECENT_CALLS = 1000  # what the ledger of an application keeps; each turn has its own in its record
RuleCallback = Callable[[], Awaitable[Mapping[str, Any]]]

_turn: ContextVar[DecisionTurn | None] = ContextVar("turn", default=None)


@dataclass(frozen=True)
class Models:
    """What a client is made from: both models' settings, and where the hosted ones are."""

    registry: Registry
    settings: ModelSettings
    chat_settings: ModelSettings
    endpoints: Mapping[str, Endpoint]
    needed: tuple[str, ...]  # the endpoints without which no turn can be taken, the named model's own first
    serves_app: bool = False  # each request then brings its model's id, and its route says which provider it is for
    apart: Mapping[str, ModelSettings] = field(default_factory=dict)  # of the endpoints that aren't under test

    @classmethod
    def find(
        cls,
        registry: Registry,
        model: str | ModelSettings,
        environ: Mapping[str, str] = os.environ,
        *,
        app_names_model: bool = False,
    ) -> Models:
        """Look up a model. With `app_names_model`, each request brings the chat model's id, so none need be set."""
        settings = registry.settings(model) if isinstance(model, str) else model
        chat_settings = registry.chat_settings(settings)
        endpoints = {}
        if api := _DECISION_APIS.get(settings.kind):
            endpoints[DECISION] = api.endpoint(settings, environ).with_headers(settings, environ)
        needed = tuple(endpoints)
        needs_chat = settings.kind == CHAT or settings.is_hybrid
        if app_names_model:
            endpoints |= providers.for_app(chat_settings, environ)
            first = providers.first_of(chat_settings, endpoints)
        else:
            first = providers.OPENAIS
            find = partial(providers.for_own_requests, chat_settings, environ)
            endpoints[first] = find() if needs_chat else providers.or_lacking(find)
        needed += (first,) if needs_chat else ()
        return cls(registry, settings, chat_settings, endpoints, needed, app_names_model)

    def with_roles(self, named: Mapping[str, str | None], environ: Mapping[str, str] = os.environ) -> Models:
        """Add the endpoints for the calls that aren't under test."""
        found = list(roles.find(self.registry, named, environ))
        endpoints = {**self.endpoints, **{name: endpoint for name, _, endpoint in found}}
        return replace(self, endpoints=endpoints, apart={name: settings for name, settings, _ in found})

    def speaks_for(self, target: str) -> bool:
        """Tell whether the chat model's table holds for an endpoint."""
        return target not in self.apart and (not self.serves_app or providers.speaks_for(self.chat_settings, target))

    def settings_of(self, target: str) -> ModelSettings:
        if target == DECISION:
            return self.settings
        if target in self.apart:
            return self.apart[target]
        return self.chat_settings if self.speaks_for(target) else providers.bare(self.chat_settings)


class ModelClient:
    """It puts questions to the decision model and requests to the chat model, and checks what comes back."""

    def __init__(self, models: Models, transport: Transport | None = None, seed: int = 0) -> None:
        self.models = models
        self.registry = models.registry
        self.settings = settings = models.settings
        self.chat_settings = models.chat_settings
        self.decides = settings.kind != CHAT
        self.is_rule = settings.kind == RULE
        self.transport = transport or Transport(models.endpoints, models.settings_of, CallLog(RECENT_CALLS))
        self.log = self.transport.log
        self.fallback = Fallback(settings, self.transport) if settings.falls_back else None
        self._quirks = quirks.KnownQuirks()
        self._api = _DECISION_APIS.get(settings.kind)
        self._seed = seed
        self.passes_at_once = 1  # of a model in this process

    def load(self) -> None:
        """Do what is slow, and what can fail, before the first request."""
        self._check_callable()
        _ = (
            [self.transport.price(target) for target in self.transport.models if APART not in target],
            self.backend,
            self.heads,
        )

    def _check_callable(self) -> None:
        check_callable(self.settings.name, self.models.endpoints, self.models.needed)

    @cached_property
    def backend(self) -> Any:
        in_process = self.decides and not self.is_rule and self._api is None and not self.settings.outdated
        return self.registry.backend(self.settings, self._seed) if in_process else None

    @cached_property
    def heads(self) -> Mapping[str, SiteModel]:
        """What was learnt for each site, by its key."""
        settings = self.settings
        if not (settings.heads or any("checksum" in site for site in settings.sites.values())):
            return {}
        from pytest_s1a.models.learnt import file

        if settings.heads and settings.kind == EMBED:
            return file.load(settings, self.registry.path_of(settings.heads), self.backend.identity)
        return file.load(settings, None, {})

    @property
    def has_chat(self) -> bool:
        return "chat" in self.transport.models

    def chat_model(self, purpose: str, target: str = "chat") -> str:
        """Return the id to ask for. Without a chat model, raises NotApplicable with what to set."""
        if target in self.transport.models:
            return self.transport.models[target].asked
        lacks = self.transport.endpoints[target].lacks
        advice = f"Set {lacks}." if lacks else "Its cassette was recorded without one; run it with --s1a-http=record."
        if target in self.models.apart:
            error = SetupError if self.models.needed else NotApplicable
            raise error(f'the role "{purpose}" can\'t be called. {advice}')
        if "chat" in map(role_of, self.models.needed):  # it has another provider, and no row could do without this one
            raise SetupError(f'"{self.settings.name}" has no provider for one of the app\'s requests. {advice}')
        raise NotApplicable(f'"{self.settings.name}" needs a chat model for this turn ({purpose}). {advice}')

    def escalates(self, answer: Answer) -> bool:
        """Tell whether a hybrid's decision model is too unsure of `answer`, so that the chat model takes over."""
        return answer.top < (self.settings.escalate_below or 0)

    @contextmanager
    def turn(self) -> Iterator[DecisionTurn]:
        """Gather what `ask` does in the block. There, and only there, it raises FellBack under `on_error = "chat"`."""
        turn = DecisionTurn(self, self.fallback)
        token = _turn.set(turn)
        is_whole = False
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
        heads: SiteModel | None = None,
    ) -> Reply:
        """Put `questions` to the decision model in one request. `rule` gives the keys if that model is the rule."""
        if not self.decides:
            raise NotApplicable(f'"{self.settings.name}" is a chat model, and this needs a decision model.')
        state = as_state(state)
        if (turn := _turn.get()) is None or turn.owner is not self:
            turn = DecisionTurn(self, None)
        send = partial(self._ask_here, state, questions, purpose, rule, heads)
        try:
            if self._api is not None:
                request = Request(DECISION, self.decision_body(state, questions), purpose, retries=retries)
                read = partial(self._api.read_answers, questions)
                hosted = partial(turn.fallback.ask_hosted, turn) if turn.fallback else self.transport.request
                answered = await hosted(request, read)
                reply = Reply(answered.value, answered.calls)
            elif turn.fallback is None:
                reply = await send(self.log)
            else:
                load = partial(forward.load, self.backend, self.passes_at_once)
                reply = await turn.fallback.ask_here(turn, state, questions, send, load)
        except ModelError as error:
            turn.calls += error.calls
            raise
        turn.calls += reply.calls
        turn.certainty = min([turn.certainty, *(answer.top for answer in reply.answers.values())])
        return reply

    def decision_body(self, state: Any, questions: Mapping[str, Question]) -> str:
        """Return the request to a hosted decision model."""
        assert self._api is not None
        body = self._api.request(self.transport.models[DECISION].asked, as_state(state), questions)
        return encode(merged(body, self.transport.settings(DECISION).body))

    def forms(self, request: ChatRequest, purpose: str, *, forced: bool = False) -> Forms:
        self.chat_model(purpose, request.target)
        return Forms(request, self.transport, self._quirks, forced=forced)

    async def chat(
        self,
        request: ChatRequest,
        *,
        purpose: str,
        retries: bool = True,
        forced: bool = False,
        relay: Relay | None = None,
    ) -> Answered[dict[str, Any]]:
        """Get the chat model's completion. `forced` says that the request and its tool_choice are our own."""
        forms = self.forms(request, purpose, forced=forced)
        form = forms.first()
        calls: tuple[Call, ...] = ()
        while True:
            body = encode(form.body)
            heard = relay if form.wire is request.wire else None
            sent = Request(forms.target, body, purpose, form.wire, retries, heard, envelope=request.envelope)
            try:
                answered = await self.transport.request(sent, partial(chat.read_completion, form.wire, request))
            except RequestFailed as failure:
                calls = failure.calls = calls + failure.calls
                if (following := forms.after_refusal(failure.response)) is None:
                    advice = quirks.advice(failure.response, form.body, self.transport.settings(forms.target))
                    if advice and self.models.speaks_for(forms.target):
                        failure.args = (f"{failure.args[0].rstrip('.')}. {advice}",)
                    raise
            else:
                calls += answered.calls
                if quirks.is_schema_form(form.body):
                    quirks.as_tool_call(
                        answered.value, request.body["tool_choice"]["function"]["name"], digest(body)[:9]
                    )
                if (following := forms.after_reply(answered.value)) is None:
                    if calls[-1].source == "live":
                        forms.taken()
                    return replace(answered, calls=calls)
            form = following

    async def _ask_here(
        self,
        state: Any,
        questions: Mapping[str, Question],
        purpose: str,
        rule: RuleCallback | None,
        heads: SiteModel | None,
        log: CallLog,
    ) -> Reply:
        name = self.settings.name
        backend = self.backend.with_heads(heads) if heads else self.backend
        if self.is_rule and rule is None:
            raise NotApplicable("this scenario has no rule.")
        for question in questions.values():
            if question.type not in getattr(backend, "types", QUESTION_TYPES):
                raise NotApplicable(f'"{name}" answers no {question.type} questions.')
        wire = {name: question.to_wire() for name, question in questions.items()}
        start = time.perf_counter()
        step = log.step
        reply = free_reply(name, {}) if self.settings.kind in BASELINES else None

        def entry(error: str | None = None) -> tuple[Call]:
            seconds = time.perf_counter() - start
            call = Call("decision", purpose, "local", seconds, seconds, error=error, step=step)
            return (enter(log, call, reply, Price.of(self.settings, decides=True)),)

        try:
            if rule is not None and self.is_rule:
                reply = rule_reply(questions, await rule())
            elif self.settings.kind in BASELINES:
                reply = backend.decide(state, wire)
            else:
                reply = await forward.decide(backend, state, wire, self.passes_at_once)
            if heads and reply and "abstained" in reply:
                return Reply({}, entry(), reply["abstained"])
            return Reply(read_answers(questions, reply), entry())
        except ModelError as error:
            failure = ModelError(f"{name}: {error}")
            failure.calls = entry(str(error))
            raise failure from error
        except BaseException as error:
            entry(CANCELLED if isinstance(error, asyncio.CancelledError) else type(error).__name__)
            raise


def as_state(state: Any) -> Any:
    return state if isinstance(state, str | dict | list | tuple) else json.dumps(state)
