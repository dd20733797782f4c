"""The endpoints of the models that an episode calls beside the one under test.

Each role has one for each provider, named ROLE@PROVIDER. Those named @PROVIDER take any model that a request names.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_names import CHAT
from pytest_s1a.core.model_settings import PRICES, ModelSettings
from pytest_s1a.http.endpoints import Endpoint
from pytest_s1a.http.transport import APART
from pytest_s1a.models.hosted import providers

if TYPE_CHECKING:
    from pytest_s1a.models.registry import Registry

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


def target_of(role: str, provider: str) -> str:
    return f"{role}{APART}{provider}"


def find(
    registry: Registry, roles: Mapping[str, str | None], environ: Mapping[str, str]
) -> Iterator[tuple[str, ModelSettings, Endpoint]]:
    """Yield each endpoint with its name and its settings. Nothing of the model under test has a bearing on them."""
    environ = {name: value for name, value in environ.items() if name != "S1A_CHAT_MODEL"}
    for role, model in {"": "", **roles}.items():
        for provider in providers.ALL if model is not None else ():
            settings = _settings(registry, role, model or "", provider)
            endpoint = providers.endpoint(settings, provider, environ)
            if not role:  # not even the deployment in an address says which model its requests are for
                endpoint = replace(endpoint, model="", pinned=False)
            elif not providers.speaks_for(settings, provider):
                endpoint = replace(endpoint, lacks=f'the role "{role}" to a model of the provider that it is called at')
            yield target_of(role, provider), settings, endpoint


def _settings(registry: Registry, role: str, model: str, provider: str) -> ModelSettings:
    """Return the table that a role names, or else its id at the address that `llm` has at that provider."""
    if model in registry.names:
        table = registry.settings(model)
        if table.kind != CHAT or not table.model:
            raise SetupError(f'the role "{role}" names "{model}", which is no table of kind {CHAT} with a model.')
        return table
    usual = registry.settings(f"{CHAT}:{model}" if model else CHAT)
    prices: dict[str, Any] = {name: getattr(usual, name) if model else None for name in PRICES}
    has_address = (usual.api == providers.ANTHROPICS) == (provider == providers.ANTHROPICS)
    address = usual if has_address else providers.bare(usual)
    name = f"{CHAT}:{model}" if model else f"{CHAT}:ID, for a call that names no role"
    return replace(address, name=name, model=model or None, body={}, temperature=None, **prices)
