"""The way to a hosted model: a request, its retries, and an entry in the ledger for each try."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

from pytest_s1a.core.episode import Call, Role
from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.http import clients, failures
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.endpoints import Endpoint, HostedModel, live_models
from pytest_s1a.http.ledger_entry import enter
from pytest_s1a.http.masking import KeyMask
from pytest_s1a.http.post import CANCELLED, Relay, Response, post
from pytest_s1a.http.prices import Price
from pytest_s1a.wires.wire import Envelope, Wire

T = TypeVar("T")

DECISION = "decision"  # the name of the decision model's endpoint; every other is a chat model's
APART = "@"  # in the name of an endpoint that isn't under test
TOOL_HTTP = f"{APART}http"  # stands for all the servers that an app's tools call
COUNTING = "counting"  # the purpose of a call that only counts tokens, which is free


def role_of(target: str) -> Role:
    return "decision" if target == DECISION else "chat"


def encode(body: Any) -> str:
    text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()


@dataclass(frozen=True)
class Request:
    target: str  # the endpoint's name
    body: str
    purpose: str
    wire: Wire | None = None  # of a chat request
    retries: bool = True
    relay: Relay | None = None
    deadline: float | None = None  # seconds, where it is shorter than the settings'
    has_fallback: bool = False  # its failure is then no reason to stop
    envelope: Envelope = field(default_factory=Envelope)
    other_route: str = ""  # of a request to a chat provider that is no turn

    @property
    def route(self) -> str:
        """The route beside the endpoint's own, if it goes to another."""
        return self.wire.ROUTE if self.wire else self.other_route

    @property
    def role(self) -> Role:
        return role_of(self.target)


@dataclass(frozen=True)
class Answered(Generic[T]):
    value: T  # what was read from the reply
    response: Response
    calls: tuple[Call, ...]  # the ledger's entry for each try


class Attempt(NamedTuple):
    response: Response
    call: Call  # as far as it is known before the reply is read
    settle: Callable[[Call], None] = lambda call: None  # gets the whole entry


class Transport:
    """Calls go out as they are made. `settings` gives those of the model behind an endpoint."""

    def __init__(self, endpoints: Mapping[str, Endpoint], settings: Callable[[str], ModelSettings], log: CallLog):
        self.endpoints = dict(endpoints)
        self.settings = settings
        self.log = log
        self.mask = KeyMask(key for endpoint in endpoints.values() for key in endpoint.keys)
        self._models = live_models(endpoints)

    @property
    def models(self) -> Mapping[str, HostedModel]:
        """The models that can answer, by their endpoints' names."""
        return self._models

    def price(self, target: str) -> Price:
        model = self.models[target]
        return Price.of(self.settings(target), decides=target == DECISION, origin=model.origin, model=model.asked)

    async def connect(self) -> None:
        clients.warm_up(self.endpoints)

    async def request(self, request: Request, read: Callable[[Any], T]) -> Answered[T]:
        """Send a request until `read` takes its reply. That raises ModelError for an invalid one.

        What has failed for good raises RequestFailed, or SetupError if no later request would fare better.
        """
        retries = self.settings(request.target).retries if request.retries else 0
        pause: float | None = 0.0
        calls: list[Call] = []
        while pause is not None:
            attempt = await self._attempt(request, pause, may_retry=retries > 0)
            response = attempt.response
            try:
                if not response.ok or response.json is None or failures.holds_error(response.json):
                    raise ModelError(response.complaint())
                value = read(response.json)
            except ModelError as error:
                calls.append(self.account(request.target, attempt, str(error)))
                may_retry = len(calls) <= retries and not (request.relay and request.relay.has_begun())
                may_retry = may_retry and failures.is_transient(response)
                pause = self._next_pause(request, response, len(calls) - 1) if may_retry else None
            else:
                return Answered(value, response, (*calls, self.account(request.target, attempt, None)))
        raise self._failure(request, response, tuple(calls))

    def account(self, target: str, attempt: Attempt, error: str | None) -> Call:
        """Enter a try in the ledger, with what its reply says that it cost."""
        call = replace(attempt.call, error=error)
        reply = attempt.response.json if attempt.response.ok and error != CANCELLED else None
        if call.purpose == COUNTING or (error and failures.is_free(attempt.response)):
            call = replace(call, input_tokens=0, output_tokens=0, cost_usd=0.0)
            reply = None
        call = enter(self.log, call, reply, self.price(target))
        attempt.settle(call)
        return call

    async def _attempt(self, request: Request, pause: float, *, may_retry: bool) -> Attempt:
        await asyncio.sleep(pause)
        response = await self._post(request, self._deadline(request))
        return Attempt(
            response, Call(request.role, request.purpose, "live", response.seconds, response.seconds + pause)
        )

    async def _post(self, request: Request, deadline: float) -> Response:
        return await post(self.endpoints[request.target], request, deadline)

    def _deadline(self, request: Request) -> float:
        usual = self.settings(request.target).deadline
        return usual if request.deadline is None else min(usual, request.deadline)

    def _next_pause(self, request: Request, response: Response, retries_made: int) -> float | None:
        return response.retry_pause(retries_made)

    def _failure(self, request: Request, response: Response, calls: tuple[Call, ...]) -> Exception:
        target = request.target
        problem = f"{self.settings(target).name} at {printable(self.models[target].origin)}: {calls[-1].error}"
        may_be_fatal = calls[-1].source == "live" and not (request.has_fallback or failures.lacks_route(response))
        if may_be_fatal and (advice := failures.fatal_advice(response, self.endpoints[target])):
            return SetupError(f"{problem.rstrip('.')}. {advice}")
        failure = failures.RequestFailed(problem + (f" (after {len(calls)} tries)" if calls[1:] else ""))
        failure.calls = calls
        failure.response = response
        return failure
