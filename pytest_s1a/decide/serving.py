"""The router as an application gets it: for a process that runs for months, with no cassette and no cost limit."""

from __future__ import annotations

import logging

from pytest_s1a.core.episode import Role
from pytest_s1a.core.model_settings import OnError
from pytest_s1a.decide.mapping import Mapper, UserMapping
from pytest_s1a.decide.router import Router
from pytest_s1a.http.call_log import CallLog
from pytest_s1a.http.price_list import PROVIDERS
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.registry import Registry

_LEDGER = 1000  # calls; each turn's own are in its record
_IN_CONVENTIONS = {"google": "gcp.gemini", "mistral": "mistral_ai", "x-ai": "x_ai"}  # OpenTelemetry's names


def serving_router(
    registry: Registry,
    name: str,
    *,
    mapping: UserMapping | None = None,
    on_error: OnError = "raise",
    app_names_model: bool = False,
) -> Router:
    """`on_error` holds for a model whose settings name none. With `app_names_model`, it decides what `run_app` does."""
    from pytest_s1a.decide.telemetry import Target, Telemetry

    client = ModelClient(registry, name, log=CallLog(_LEDGER), app_names_model=app_names_model, on_error=on_error)
    client.load()
    for note in dict.fromkeys((*client.settings.notes, *client.chat_settings.notes)):
        logging.getLogger("pytest_s1a").warning("%s", note)
    # An unknown host goes by the wire that it speaks, and a model in this process by its kind.
    targets: dict[Role, Target] = {"decision": Target(client.settings.kind, ""), "chat": Target("openai", "")}
    for role, model in client.connection.traffic.models.items():
        provider = PROVIDERS.get(model.origin.lower(), targets[role].provider)
        targets[role] = Target(_IN_CONVENTIONS.get(provider, provider), model.asked)
    mapper = Mapper(client, mapping, structured=app_names_model)
    return Router(client, mapper, is_serving=True, observe=Telemetry(client.settings.name, targets))
