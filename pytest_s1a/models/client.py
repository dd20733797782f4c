"""The models of one episode: the one under test, and the chat model beside it."""

from __future__ import annotations

import asyncio
import json
import math
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, MutableSequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from pytest_s1a.core.clock import Clock
from pytest_s1a.core.episode import Call, Role
from pytest_s1a.core.errors import CassetteError, ModelError, NotApplicable, SetupError
from pytest_s1a.core.model_names import BASELINES, CHAT, JEV, RULE
from pytest_s1a.core.questions import QUESTION_TYPES, Answer, Question, Reply
from pytest_s1a.models.attribution import Attribution, answerers
from pytest_s1a.models.local import forward
from pytest_s1a.models.local.baselines import free_reply, rule_reply
from pytest_s1a.models.registry import Registry
from pytest_s1a.models.validation import read_answers
from pytest_s1a.transport import endpoints, http
from pytest_s1a.transport.background import Background, background_call
from pytest_s1a.transport.cassettes.selector import CassetteSelector, live_models
from pytest_s1a.transport.cassettes.traffic import CANCELLED, Passthrough, Replayer
from pytest_s1a.transport.cost_limit import CostLimit
from pytest_s1a.transport.prices import Price
from pytest_s1a.transport.recorded import RecordedTransport, with_usage

T = TypeVar("T")
RuleCallback = Callable[[], Awaitable[Mapping[str, Any]]]


class ModelClient:
    """Without a `selector` every call is live, and without a `cost_limit` there is no spending limit."""

    def __init__(
        self,
        registry: Registry,
        name: str,
        *,
        seed: int = 0,
        selector: CassetteSelector | None = None,
        cost_limit: CostLimit | None = None,
    ) -> None:
        self.settings = settings = registry.settings(name)
        self.chat_settings = registry.chat_settings(settings)
        self.decides = settings.kind != CHAT
        self.is_rule = settings.kind == RULE
        self.escalate_below = settings.escalate_below
        self.clock = Clock()
        self.background = Background(self.clock)
        self.calls: MutableSequence[Call] = []
        self.step = 0
        self.faults: list[Exception] = []
        self._registry, self._seed, self._selector, self._cost_limit = registry, seed, selector, cost_limit

        self._endpoints: dict[Role, endpoints.Endpoint] = {}
        if settings.kind == JEV:
            self._endpoints["decision"] = endpoints.jev_endpoint(settings, os.environ)
        self._needed = tuple(self._endpoints)
        if not self.decides or self.escalate_below is not None:
            self._needed += ("chat",)
        self._no_chat = "Its cassette was recorded without one; run it with --s1a-http=record."
        try:
            chat = self._endpoints["chat"] = endpoints.chat_endpoint(self.chat_settings, os.environ)
            if chat.lacks:
                self._no_chat = f"Set {chat.lacks}."
        except SetupError as problem:
            if "chat" in self._needed:
                raise
            self._no_chat = str(problem)

    def load(self) -> None:
        """Do what is slow, and what can fail, before the clock starts."""
        _ = self.line, self._backend

    async def keep_no_cassette(self, why: str) -> None:
        """For an episode that can't be repeated, or whose text mustn't be stored. Call it before the first request."""
        if self._selector is not None and self._selector.mode == "replay":
            if self._needed:
                raise NotApplicable(f"{why}, so there is nothing for --s1a-http=replay.")
            self._no_chat = "Choose another mode than --s1a-http=replay."
            if "chat" in self._endpoints:  # it stays, so that its key is still masked
                self._endpoints["chat"] = replace(self._endpoints["chat"], lacks=self._no_chat)
        self._selector = None
        vars(self).pop("line", None)
        await self.connect()

    async def connect(self) -> None:
        if not isinstance(self.line.traffic, Replayer):
            for role in self.line.traffic.models:
                http.client_for(self._endpoints[role].url)

    @cached_property
    def line(self) -> RecordedTransport:
        if self._selector is not None:
            traffic = self._selector.open(self._endpoints, self._needed, self.settings.stand_in)
        elif lacks := next(filter(None, (self._endpoints[role].lacks for role in self._needed)), None):
            raise SetupError(f'"{self.settings.name}" can\'t be called. Set {lacks}.')
        else:
            traffic = Passthrough(live_models(self._endpoints))
        # A stand-in's calls are priced as its own, never as those of the model that it stands in for.
        decision = self._registry.settings(traffic.stand_in) if traffic.stand_in else self.settings
        settings: dict[Role, Any] = {"decision": decision, "chat": self.chat_settings}
        return RecordedTransport(
            traffic, self._endpoints, settings, self.clock, self._cost_limit, lambda call: self.calls.append(call)
        )

    @cached_property
    def _backend(self) -> Any:
        return None if self.settings.kind in (JEV, CHAT, RULE) else self._registry.backend(self.settings, self._seed)

    @property
    def has_chat(self) -> bool:
        return "chat" in self.line.traffic.models

    def chat_model(self, purpose: str) -> str:
        """The id to ask for. Without a chat model, raises NotApplicable with what to set."""
        if self.has_chat:
            return self.line.traffic.models["chat"].asked
        raise NotApplicable(f'"{self.settings.name}" needs a chat model for this turn ({purpose}). {self._no_chat}')

    async def ask(
        self,
        state: Any,
        questions: Mapping[str, Question],
        *,
        purpose: str = "decision",
        rule: RuleCallback | None = None,
        retries: bool = True,
    ) -> Reply:
        """Put `questions` to the decision model in one request. `rule` gives the keys if that model is the rule."""
        if not self.decides:
            raise NotApplicable(f'"{self.settings.name}" is a chat model, and this needs a decision model.')
        wire = {name: question.to_wire() for name, question in questions.items()}
        state = state if isinstance(state, str | dict | list | tuple) else json.dumps(state)
        if self.settings.kind != JEV:
            return await self._ask_here(state, questions, wire, purpose, rule)
        with self._watching():
            request = {"model": self.line.traffic.models["decision"].asked, "state": state, "questions": wire}
            body = json.dumps(request, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
            answers, seconds = await self.line.request(
                "decision",
                body.encode(errors="replace").decode(),
                lambda reply: read_answers(questions, reply),
                purpose=purpose,
                step=self.step,
                retries=retries,
            )
        return Reply(answers, seconds)

    def escalates(self, answer: Answer) -> bool:
        """Whether a hybrid's decision model is too unsure of `answer`, so that the chat model takes over."""
        return self.escalate_below is not None and answer.top < self.escalate_below

    async def chat(self, body: str, read: Callable[[Any], T], *, purpose: str, retries: bool = True) -> T:
        """Send a chat completion request that openJiuwen has built."""
        with self._watching():
            return (await self.line.request("chat", body, read, purpose=purpose, step=self.step, retries=retries))[0]

    async def _ask_here(
        self, state: Any, questions: Mapping[str, Question], wire: Any, purpose: str, rule: RuleCallback | None
    ) -> Reply:
        name, backend = self.settings.name, self._backend
        if self.is_rule and rule is None:
            raise NotApplicable("this scenario has no rule.")
        for question in questions.values():
            if question.type not in getattr(backend, "types", QUESTION_TYPES):
                raise NotApplicable(f'"{name}" answers no {question.type} questions.')
        call = Call("decision", purpose, "local", 0.0, 0.0, step=self.step)
        start, reply, problem = time.perf_counter(), None, None
        try:
            if rule is not None and self.is_rule:
                reply = rule_reply(questions, await rule())
            elif self.settings.kind in BASELINES:
                reply = backend.decide(state, wire)
            else:
                reply = await forward.decide(backend, state, wire)
            seconds = time.perf_counter() - start
            return Reply(read_answers(questions, reply), seconds)
        except ModelError as error:
            problem = str(error)
            raise ModelError(f"{name}: {error}") from error
        except BaseException as error:
            problem = CANCELLED if isinstance(error, asyncio.CancelledError) else type(error).__name__
            raise
        finally:
            seconds = time.perf_counter() - start
            call = replace(call, seconds=seconds, waited=0.0 if background_call.get() else seconds, error=problem)
            if reply is None and self.settings.kind in BASELINES:
                reply = free_reply(name, {})
            self.calls.append(with_usage(call, reply, Price.of(self.settings, decides=True)))

    async def settle(self) -> None:
        """Let the calls in the background end, off the clock: they are billed, so they belong in the ledger."""
        await self.background.finish()
        abandoned = any(call.source == "local" and call.error == CANCELLED for call in self.calls)
        if abandoned and not await forward.becomes_free(self.settings.deadline):
            raise SetupError(
                f'"{self.settings.name}" is still busy {self.settings.deadline:g} s after its episode timed out. '
                "If it is merely slow, raise its deadline and the scenario's timeout."
            )

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except (SetupError, CassetteError) as error:
            self.fail(error)
            raise

    def fail(self, error: Exception) -> None:
        """Keep an error for the episode, where openJiuwen would swallow it: in a tool or a rail. The first of each
        kind is enough."""
        if type(error) not in map(type, self.faults):
            self.faults.append(error)

    @property
    def has_keys(self) -> bool:
        return any(endpoint.key for endpoint in self._endpoints.values())

    def mask(self, text: str) -> str:
        for endpoint in self._endpoints.values():
            text = endpoint.mask(text, thoroughly=False)
        return text

    @property
    def _opened_line(self) -> RecordedTransport | None:
        """None if the cassette couldn't be opened."""
        return self.line if "line" in vars(self) else None

    def attribution(self) -> Attribution:
        return Attribution(self.settings, self.calls, self._opened_line, vars(self).get("_backend"))

    def seal(self, status: str) -> str | None:
        """The episode is over. Returns the digest of its cassette, if it has one."""
        if (line := self._opened_line) is None:
            return None
        timeout = self.clock.limit if math.isfinite(self.clock.limit) else None
        return line.traffic.seal(status, timeout, {role: answerers(self.calls, role) for role in line.traffic.models})
