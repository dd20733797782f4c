"""The router as an application gets it, in a process that runs for months."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from pytest_s1a.core.fallbacks import FALLBACK
from pytest_s1a.core.model_names import EMBED
from pytest_s1a.decide.mapping import UserMapping
from pytest_s1a.decide.policy import AgentPolicy
from pytest_s1a.decide.record import ModelUse, TurnRecord
from pytest_s1a.decide.router import ID_LENGTH, Router, error_name
from pytest_s1a.decide.sites import ConfiguredSites
from pytest_s1a.decide.turn import Delegate, Move, Plan, SiteSettings, Turn
from pytest_s1a.http.price_list import PROVIDERS
from pytest_s1a.http.transport import DECISION
from pytest_s1a.models.client import ModelClient, Models
from pytest_s1a.models.fallback import DecisionTurn

# OpenTelemetry's names
_IN_CONVENTIONS = {
    "chat": "openai",
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}
_RECORD = "turn_record"
_ENCODER_PASSES = 2  # at once; the second uses the cores while the first is in a step that has one thread

in_shadow = ContextVar("in_shadow", default=False)  # set in a task whose decisions nobody gets


class ServingRouter(Router):
    """Each turn's record goes to OpenTelemetry. Ids are random, since a conversation can outlive the process."""

    policy: AgentPolicy

    def __init__(self, models: Models, mapping: UserMapping | None = None) -> None:
        from pytest_s1a.decide.telemetry import Target, Telemetry

        client = ModelClient(models)
        client.load()
        if client.settings.kind == EMBED:
            client.passes_at_once = _ENCODER_PASSES
        self.sites = ConfiguredSites(client.settings, client.heads)
        super().__init__(client, AgentPolicy(client, mapping, self.sites))
        for note in dict.fromkeys((*client.settings.notes, *client.chat_settings.notes)):
            logging.getLogger("pytest_s1a").warning("%s", note)
        # An unknown host goes by the wire that it speaks, and a model in this process by its kind.
        targets = {name: Target(name, "") for name in models.endpoints} | {DECISION: Target(client.settings.kind, "")}
        for name, model in client.transport.models.items():
            targets[name] = Target(PROVIDERS.get(model.origin.lower(), targets[name].provider), model.asked)
        named = {name: Target(_IN_CONVENTIONS.get(who, who), model) for name, (who, model) in targets.items()}
        self._emit = Telemetry(client.settings.name, named)

    async def plan_at(self, turn: Turn, site: SiteSettings | None) -> Plan:
        """Plan a turn that has been read, and whose site has been found."""
        return await self._plan(turn, AgentPolicy(self.client, sites=lambda _: site))

    def observe(self, record: TurnRecord) -> TurnRecord:
        self._emit(record := replace(record, shadow=True) if in_shadow.get() else record)
        return record

    def completion(self, move: Move) -> dict[str, Any]:
        return super().completion(move) | {"created": int(time.time())}

    def _call_id(self) -> str:
        return os.urandom(ID_LENGTH).hex()[:ID_LENGTH]

    def _after_error(self, error: BaseException, asked: DecisionTurn, seconds: float) -> Plan:
        """Fall back on any fault, such as one in the mapping, which fails a benchmark and mustn't fail a user."""
        is_cancelled = isinstance(error, asyncio.CancelledError)
        if asked.fallback is not None and not is_cancelled:
            asked.fallback.log.fell_back(f"exception ({type(error).__name__})")
            return Delegate(FALLBACK, "exception")
        record = replace(self.record(Move(calls=asked.calls, seconds=seconds)), cost_usd=None, error=error_name(error))
        if is_cancelled:  # the request that was under way isn't among the calls, and may be charged for
            record = replace(record, decision=ModelUse(self.client.settings.name, None, seconds, error=record.error))
        vars(error)[_RECORD] = self.observe(record)
        raise error


def record_of(error: BaseException) -> TurnRecord | None:
    """Return the record of the turn that an error ended at the decision model."""
    return vars(error).get(_RECORD)
