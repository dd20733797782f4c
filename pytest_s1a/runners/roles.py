"""Which of the calls at an episode's endpoint are the agent's, and what becomes of the others."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Any

from pytest_s1a.core.errors import HarnessError, ModelError, SetupError
from pytest_s1a.core.text import printable
from pytest_s1a.decide.router import Router, Taken
from pytest_s1a.decide.turn import Delegate, Move, Plan
from pytest_s1a.http.post import Relay, Response
from pytest_s1a.http.transport import COUNTING, Request, encode
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.hosted.roles import target_of
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.supervision import SupervisedRouter
from pytest_s1a.serve.endpoint import COMPACTION, EMBEDDINGS
from pytest_s1a.serve.routes import Route
from pytest_s1a.wires.wire import ChatRequest

MAX_CALLS = 1000  # off the clock, where no timeout would end a simulated user that talks to itself
SCORE = "score"  # the roles of those functions' calls that name none
QUERY = "query"
TOOLS = "tools"  # the role of an openJiuwen agent's own clients: the model under test is the one in its slot


class _Apart(Delegate):
    """The plan for a call that isn't under test. Its `purpose` is its role."""


class RoleRouter(Router):
    """It hands the agent's turns to `agent`, and sends every other call to its own model, with a ledger of its own.

    A role's time is off the episode's clock, unless a turn of the agent's is under way beside it.
    """

    def __init__(self, builder: EpisodeBuilder, agent: SupervisedRouter, default_role: str | None = None) -> None:
        super().__init__(builder.client.apart)
        self.named: dict[str, None] = {}  # the ids in the agent's requests
        self._builder = builder
        self._agent = agent
        self._roles = builder.scenario.roles
        self._default_role = default_role
        self._replaced: dict[str, None] = {}
        self._in_flight = {"agent": 0, "roles": 0}
        self._pause: ExitStack | None = None

    @contextmanager
    def calls_of(self, role: str) -> Iterator[None]:
        """Take every call in the block for one that isn't under test, whatever it names."""
        before = self._default_role
        self._default_role = role
        try:
            yield
        finally:
            self._default_role = before

    async def plan(self, request: ChatRequest) -> Plan:
        model = str(request.body.get("model"))
        if role := self._role_of(model):
            return _Apart(role)
        with self._flying("agent"):
            plan = await self._agent.plan(request)
        self.named[model] = None
        is_pinned = (found := self._agent.client.transport.models.get(request.target)) and found.asked
        if is_pinned or plan.calls or isinstance(plan, Move):
            await self._note_replaced(model)
        return plan

    async def reply(self, plan: Plan, request: ChatRequest, relay: Relay | None = None) -> Taken:
        if not isinstance(plan, _Apart):
            with self._flying("agent"):
                return await self._agent.reply(plan, request, relay)
        envelope = replace(request.envelope, target=self._target(request.body, request.target))
        async with self._as_role(plan.purpose, envelope.target):
            return await super().reply(plan, replace(request, envelope=envelope), relay)

    async def send(self, route: Route, body: dict[str, Any]) -> Response:
        """Pass on a request that is no turn. Only a compaction is paid for by the model under test."""
        role = self._role_of(str(body.get("model")))
        provider = route.envelope.target
        if route.path == COMPACTION and role is None:
            with self._flying("agent"):
                try:
                    return await _send(self._agent.client, route, body, provider, "compaction")
                except Exception as error:
                    await self._agent.stop(error)
        if route.path != COMPACTION and role in (None, TOOLS):
            role = "embeddings" if route.path == EMBEDDINGS else COUNTING
        assert role is not None
        purpose = role if route.path in (COMPACTION, EMBEDDINGS) else COUNTING
        async with self._as_role(role, target := self._target(body, provider)):
            return await _send(self.client, route, body, target, purpose)

    def _role_of(self, model: str) -> str | None:
        return model if self._roles.get(model) else self._default_role

    def _target(self, body: dict[str, Any], provider: str) -> str:
        model = str(body.get("model"))
        return target_of(model if self._roles.get(model) else "", provider)

    async def _note_replaced(self, model: str) -> None:
        """Refuse to stand in for two of the app's models, unless the scenario says that both are under test."""
        self._replaced[model] = None
        if len(self._replaced) < 2 or all(name in self._roles and not self._roles[name] for name in self._replaced):
            return
        names = [json.dumps(printable(name, 80), ensure_ascii=False) for name in self._replaced]
        await self._agent.stop(
            SetupError(
                f'{self._builder.scenario.name}: "{self._builder.row.model}" would replace both {names[0]} and '
                f"{names[-1]}, which the app names. Give the Scenario roles={{ID: ID}} for the one that isn't under "
                f"test, such as a simulated user's, or roles={{{', '.join(f'{name}: None' for name in names)}}} to "
                "test both."
            )
        )

    @asynccontextmanager
    async def _as_role(self, role: str, target: str) -> AsyncIterator[None]:
        """Make a role's call. If that fails the episode ends, and its score says nothing of the agent."""
        if self._agent.stopped and self._default_role != SCORE:
            await self._agent.stop()
        is_tool = role in (TOOLS, "embeddings", COUNTING)  # its time is the agent's, as any tool's is
        try:
            self.client.chat_model(role, target)
            self.turns += not is_tool
            if self.turns > MAX_CALLS:
                raise ModelError(f"the roles have made {MAX_CALLS:,} calls in one episode, which is the limit")
            with self._flying(None if is_tool else "roles"):
                yield
        except ModelError as error:
            self._builder.unanswered = [str(self._builder.seed)]
            await self._agent.stop(HarnessError(f'the role "{printable(role, 80)}" failed: {error}'))
        except Exception as error:
            await self._agent.stop(error)

    @contextmanager
    def _flying(self, who: str | None) -> Iterator[None]:
        self._count(who, 1)
        try:
            yield
        finally:
            self._count(who, -1)

    def _count(self, who: str | None, more: int) -> None:
        if who is not None:
            self._in_flight[who] += more
        is_off = self._in_flight["roles"] > 0 and not self._in_flight["agent"]
        if is_off and self._pause is None:
            self._pause = ExitStack()
            self._pause.enter_context(self._builder.clock.paused())
        elif not is_off and self._pause is not None:
            self._pause.close()
            self._pause = None


async def _send(client: ModelClient, route: Route, body: dict[str, Any], target: str, purpose: str) -> Response:
    model = client.chat_model(purpose, target)
    text = encode(body | {"model": model} if model else body)
    request = Request(target, text, purpose, envelope=route.envelope, other_route=route.path)
    return (await client.transport.request(request, lambda reply: reply)).response
