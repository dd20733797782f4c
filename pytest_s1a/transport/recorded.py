"""The way to an episode's HTTP models: through its cassette, with retries, into its ledger and onto its clock."""

from __future__ import annotations

import asyncio
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeGuard, TypeVar

from pytest_s1a.core.clock import Clock
from pytest_s1a.core.episode import Call, Role
from pytest_s1a.core.errors import CassetteError, ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import is_number
from pytest_s1a.transport import http
from pytest_s1a.transport.background import background_call
from pytest_s1a.transport.call_log import CallLog
from pytest_s1a.transport.cassettes.traffic import CANCELLED
from pytest_s1a.transport.connection import Connection
from pytest_s1a.transport.cost_limit import CostLimit
from pytest_s1a.transport.endpoints import OPENROUTER, Endpoint, origin_of
from pytest_s1a.transport.prices import Price, Usage

T = TypeVar("T")
Answered = tuple[T, tuple[Call, ...]]  # what was read from a reply, and the ledger's entry for each try

# As TypeSafe, OpenRouter and OpenAI's kin put it.
_UNKNOWN_MODEL = re.compile(r"api_usage_error|(unknown|invalid|not a valid) model|model_not_found", re.IGNORECASE)


@dataclass
class RecordedTransport:
    connection: Connection
    settings: Callable[[Role], ModelSettings]
    clock: Clock
    log: CallLog
    cost_limit: CostLimit | None

    def price(self, role: Role) -> Price:
        model = self.connection.traffic.models[role]
        return Price.of(self.settings(role), decides=role == "decision", origin=model.origin, model=model.asked)

    async def request(
        self, role: Role, request: Any, read: Callable[[Any], T], *, purpose: str, retries: bool = True
    ) -> Answered[T]:
        """What `read` makes of the reply, and each try's entry. `read` raises ModelError for an invalid reply."""
        body = json.dumps(request, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        try:
            return await self._retrying(role, body.encode(errors="replace").decode(), read, purpose, retries)
        except (SetupError, CassetteError) as error:
            self.log.fail(error)
            raise

    async def _retrying(
        self, role: Role, body: str, read: Callable[[Any], T], purpose: str, retries: bool
    ) -> Answered[T]:
        model, settings = self.connection.traffic.models[role], self.settings(role)
        blank = Call(role, purpose, "live", 0.0, 0.0, step=self.log.step)
        pause, calls = 0.0, list[Call]()
        while True:
            response, call = await self._exchange(body, blank, pause)
            reply = response.json() if response.ok else None
            try:
                if reply is None or (isinstance(reply, dict) and reply.get("error")):
                    raise ModelError(response.complaint())
                return read(reply), (*calls, self._account(body, response, call, reply))
            except ModelError as error:
                calls.append(self._account(body, response, replace(call, error=str(error)), reply))
                problem = f"{settings.name} at {printable(model.origin)}: {error}"
            next_pause = response.retry_pause(len(calls) - 1)
            if next_pause is None or not retries or len(calls) > settings.retries:
                if call.source == "live" and (advice := _hopeless(response, self.connection.endpoints[role])):
                    raise SetupError(f"{problem.rstrip('.')}. {advice}")
                failure = ModelError(problem + (f" (after {len(calls)} tries)" if calls[1:] else ""))
                failure.calls = tuple(calls)
                raise failure
            pause = next_pause

    async def _exchange(self, body: str, blank: Call, pause: float) -> tuple[http.Response, Call]:
        role, background = blank.role, background_call.get()
        masked = self.connection.mask(body)
        before = self.clock.now()

        def waited() -> float:
            return 0.0 if background else self.clock.now() - before

        with self.clock.paused():
            recorded = self.connection.traffic.look_up(role, masked, self.clock.limit)
        if recorded is not None:
            call = replace(blank, source="replay", seconds=recorded.seconds)
            try:
                if background:
                    background.replayed_seconds += recorded.pause + recorded.seconds
                elif recorded.failure == CANCELLED:
                    await self.clock.run_out()
                else:
                    await self.clock.skip(recorded.pause + recorded.seconds)
            except asyncio.CancelledError:
                if recorded.seconds:
                    self.log.add(replace(call, waited=waited(), error=CANCELLED))
                raise
            return recorded, replace(call, waited=waited())

        self._check_cost_limit(role)
        if pause:
            await asyncio.sleep(pause)
        start = time.perf_counter()
        try:
            response = await http.post(self.connection.endpoints[role], body, self.settings(role).deadline)
        except asyncio.CancelledError:
            response = http.Response(time.perf_counter() - start, failure=CANCELLED, pause=pause)
            self._account(
                body, response, replace(blank, seconds=response.seconds, waited=waited(), error=CANCELLED), None
            )
            raise
        return replace(response, pause=pause), replace(blank, seconds=response.seconds, waited=waited())

    def _check_cost_limit(self, role: Role) -> None:
        if self.cost_limit is None:
            return
        with self.clock.paused():
            self.cost_limit.check()
            if not self.price(role).known and self.connection.endpoints[role].origin != origin_of(OPENROUTER):
                self.cost_limit.warn_unpriced(self.settings(role).name)

    def _account(self, body: str, response: http.Response, call: Call, reply: Any) -> Call:
        call = self.log.add(with_usage(call, reply, self.price(call.role)))
        with self.clock.paused():
            if self.cost_limit is not None and call.source == "live":
                if call.cost_usd:
                    self.cost_limit.spend(call.cost_usd)
                elif call.cost_usd is None and call.error is None and self.price(call.role).known:
                    self.cost_limit.warn_uncounted(self.settings(call.role).name)
            self.connection.traffic.keep(call.role, self.connection.mask(body), response, answered=call.error is None)
        return call


def _hopeless(response: http.Response, endpoint: Endpoint) -> str | None:
    """What to do, if no later request would fare better. The run then stops."""
    key = endpoint.key_name or "a variable that the model's key_env names"
    if response.status in (401, 403):
        return f"Check the key in {key}."
    if response.status == 402:
        return f"Add credit to the account of {key}."
    if response.status == 404 or (response.status == 400 and _UNKNOWN_MODEL.search(response.body)):
        return "Check the URL and the model's id."
    if (response.failure or "").startswith("ConnectError") and not http.has_answered(endpoint.origin):
        return "Check the URL, and that the server is running."
    return None


def with_usage(call: Call, reply: Any, price: Price) -> Call:
    """`call` with what the body of its reply says about who answered, at what cost, and what was cut."""
    if not isinstance(reply, Mapping):
        return call
    usage, model, cut = Usage.of(reply), reply.get("model"), reply.get("cut", reply.get("x_cut"))
    counts = cut.items() if isinstance(cut, Mapping) else ()
    dropped = {printable(str(part), 40): count for part, count in counts if _is_count(count)}
    # Laya's own server reports this one cut, in its usage.
    lost = reply["usage"].get("state_tokens_dropped") if isinstance(reply.get("usage"), Mapping) else None
    if _is_count(lost):
        dropped.setdefault("state_tokens", lost)
    return replace(
        call,
        answered_by=printable(model, 200) if isinstance(model, str) and model else None,
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=price.cost(usage),
        cut=dropped,
    )


def _is_count(value: Any) -> TypeGuard[int]:
    return type(value) is int and is_number(value) and value > 0
