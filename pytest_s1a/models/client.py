"""The models of one episode: the one under test, and the chat model beside it."""

from __future__ import annotations

import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from pytest_s1a.core.clock import Clock
from pytest_s1a.core.episode import Call, Role
from pytest_s1a.core.errors import ModelError, NotApplicable, SetupError
from pytest_s1a.core.model_names import BASELINES, CHAT, JEV, RULE
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import QUESTION_TYPES, Answer, Question, Reply
from pytest_s1a.models.hosted import chat, jev
from pytest_s1a.models.local import forward
from pytest_s1a.models.local.baselines import free_reply, rule_reply
from pytest_s1a.models.registry import Registry
from pytest_s1a.models.validation import read_answers
from pytest_s1a.transport.background import Background, background_call
from pytest_s1a.transport.call_log import CallLog
from pytest_s1a.transport.cassettes.selector import CassetteSelector
from pytest_s1a.transport.cassettes.traffic import CANCELLED
from pytest_s1a.transport.connection import Connection
from pytest_s1a.transport.cost_limit import CostLimit
from pytest_s1a.transport.endpoints import OPENAI, Endpoint
from pytest_s1a.transport.prices import Price
from pytest_s1a.transport.recorded import Answered, RecordedTransport, with_usage

RuleCallback = Callable[[], Awaitable[Mapping[str, Any]]]


class ModelClient:
    """Without a `selector` every call is live."""

    def __init__(
        self,
        registry: Registry,
        name: str,
        *,
        seed: int = 0,
        selector: CassetteSelector | None = None,
        cost_limit: CostLimit | None = None,
        log: CallLog | None = None,
    ) -> None:
        self.settings = settings = registry.settings(name)
        self.chat_settings = registry.chat_settings(settings)
        self.decides, self.is_rule = settings.kind != CHAT, settings.kind == RULE
        self.clock, self.log = Clock(), log or CallLog()
        self.background = Background(self.clock)
        self._registry, self._seed = registry, seed

        endpoints: dict[Role, Endpoint] = {}
        if settings.kind == JEV:
            endpoints["decision"] = jev.endpoint(settings, os.environ)
        needed = tuple(endpoints)
        if not self.decides or settings.escalate_below is not None:
            needed += ("chat",)
        try:
            endpoints["chat"] = chat.endpoint(self.chat_settings, os.environ)
        except SetupError as problem:
            if "chat" in needed:
                raise
            endpoints["chat"] = Endpoint(OPENAI, "", lacks=f"it up anew: {str(problem).rstrip('.')}")
        self.connection = Connection(settings.name, endpoints, needed, selector, settings.stand_in)
        self.transport = RecordedTransport(self.connection, self._settings_of, self.clock, self.log, cost_limit)

    def load(self) -> None:
        """Do what is slow, and what can fail, before the clock starts."""
        _ = self.connection.traffic, self.backend

    @cached_property
    def backend(self) -> Any:
        return None if self.settings.kind in (JEV, CHAT, RULE) else self._registry.backend(self.settings, self._seed)

    def _settings_of(self, role: Role) -> ModelSettings:
        """A stand-in's calls are priced as its own, never as those of the model that it stands in for."""
        stand_in = self.connection.traffic.stand_in
        return (
            self.chat_settings if role == "chat" else self._registry.settings(stand_in) if stand_in else self.settings
        )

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
        state = state if isinstance(state, str | dict | list | tuple) else json.dumps(state)
        if self.settings.kind != JEV:
            return await self._ask_here(state, questions, purpose, rule)
        request = jev.request(self.connection.traffic.models["decision"].asked, state, questions)
        answers, calls = await self.transport.request(
            "decision", request, lambda reply: read_answers(questions, reply), purpose=purpose, retries=retries
        )
        return Reply(answers, calls)

    def escalates(self, answer: Answer) -> bool:
        """Whether a hybrid's decision model is too unsure of `answer`, so that the chat model takes over."""
        return answer.top < (self.settings.escalate_below or 0)

    async def chat(
        self, request: Mapping[str, Any], *, purpose: str, retries: bool = True, forced: bool = False
    ) -> Answered[dict[str, Any]]:
        whole = chat.request(self.chat_model(purpose), self.chat_settings, request)
        return await self.transport.request("chat", whole, chat.read_completion, purpose=purpose, retries=retries)

    async def _ask_here(
        self, state: Any, questions: Mapping[str, Question], purpose: str, rule: RuleCallback | None
    ) -> Reply:
        name, backend = self.settings.name, self.backend
        if self.is_rule and rule is None:
            raise NotApplicable("this scenario has no rule.")
        for question in questions.values():
            if question.type not in getattr(backend, "types", QUESTION_TYPES):
                raise NotApplicable(f'"{name}" answers no {question.type} questions.')
        wire = {name: question.to_wire() for name, question in questions.items()}
        start, step = time.perf_counter(), self.log.step
        reply = free_reply(name, {}) if self.settings.kind in BASELINES else None

        def enter(error: str | None = None) -> tuple[Call]:
            seconds = time.perf_counter() - start
            call = Call("decision", purpose, "local", seconds, 0.0 if background_call.get() else seconds, error=error)
            return (self.log.add(with_usage(replace(call, step=step), reply, Price.of(self.settings, decides=True))),)

        try:
            if rule is not None and self.is_rule:
                reply = rule_reply(questions, await rule())
            elif self.settings.kind in BASELINES:
                reply = backend.decide(state, wire)
            else:
                reply = await forward.decide(backend, state, wire)
            return Reply(read_answers(questions, reply), enter())
        except ModelError as error:
            failure = ModelError(f"{name}: {error}")
            failure.calls = enter(str(error))
            raise failure from error
        except BaseException as error:
            enter(CANCELLED if isinstance(error, asyncio.CancelledError) else type(error).__name__)
            raise

    async def settle(self) -> None:
        """Let the calls in the background end, off the clock: they are billed, so they belong in the ledger."""
        await self.background.finish()
        abandoned = any(call.source == "local" and call.error == CANCELLED for call in self.log.calls)
        if abandoned and not await forward.becomes_free(self.settings.deadline):
            raise SetupError(
                f'"{self.settings.name}" is still busy {self.settings.deadline:g} s after its episode timed out. '
                "If it is merely slow, raise its deadline and the scenario's timeout."
            )
