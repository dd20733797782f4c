"""The providers that an app's requests go to, and which of them a chat model's table speaks for.

A table speaks for OpenAI's wires, at Azure too, unless it says `api = "anthropic"`. One that has no address, and names
a Claude model, speaks for Anthropic's as well. Any other request goes on as it came, to the environment's provider.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from urllib.parse import unquote, urlsplit

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.http.endpoints import ANTHROPIC_API, AZURE, OPENAI, Endpoint, read_base_url, read_key, with_route
from pytest_s1a.models.hosted import chat
from pytest_s1a.wires import CHAT_COMPLETIONS, MESSAGES

OPENAIS = CHAT_COMPLETIONS.PROVIDER
ANTHROPICS = MESSAGES.PROVIDER
ALL = (OPENAIS, AZURE, ANTHROPICS)
KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")

_AZURE_PATH = re.compile(r"(?P<root>|.*/openai)(/deployments/(?P<name>[^/]+))?/chat/completions")

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


def speaks_for(settings: ModelSettings, provider: str) -> bool:
    if settings.api == ANTHROPICS:
        return provider == ANTHROPICS
    return provider != ANTHROPICS or (not (settings.url or settings.api) and _is_claude(settings.model))


def bare(settings: ModelSettings) -> ModelSettings:
    """Return what holds of a table at a provider that it doesn't speak for: how long to wait, and how often to try."""
    return ModelSettings(settings.name, settings.kind, deadline=settings.deadline, retries=settings.retries)


def for_app(settings: ModelSettings, environ: Mapping[str, str]) -> dict[str, Endpoint]:
    """Return each provider's endpoint. Those that the app doesn't speak to needn't be callable."""
    found = {name: endpoint(settings, name, environ) for name in ALL}
    if all(one.lacks for one in found.values()) and not (settings.url or settings.key_env or settings.api):
        found[OPENAIS] = replace(
            found[OPENAIS], lacks=f"{found[OPENAIS].lacks}, or for Claude {found[ANTHROPICS].lacks}"
        )
    return found


def endpoint(settings: ModelSettings, provider: str, environ: Mapping[str, str]) -> Endpoint:
    find = {OPENAIS: _openai, AZURE: _azure, ANTHROPICS: _anthropic}[provider]
    return or_lacking(partial(find, settings, environ))


def first_of(settings: ModelSettings, endpoints: Mapping[str, Endpoint]) -> str:
    """Return the provider that an app can't start without: any that is callable, unless the table names its own."""
    own = ANTHROPICS if settings.api == ANTHROPICS else OPENAIS
    others = () if settings.url or settings.key_env or settings.api else (AZURE, ANTHROPICS)
    return next((name for name in (own, *others) if not endpoints[name].lacks), own)


def or_lacking(find: Callable[[], Endpoint]) -> Endpoint:
    """Return an endpoint, which if it is set up wrongly says so only when it is called."""
    try:
        return find()
    except SetupError as problem:
        return Endpoint(OPENAI, "", lacks=f"it up anew: {str(problem).rstrip('.')}")


def for_own_requests(settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
    """Return where our own requests go. They are on Chat Completions, which Anthropic has a route for too."""
    if settings.api != ANTHROPICS:
        return chat.endpoint(settings, environ).with_headers(settings, environ)
    found = _anthropic(settings, environ)
    lacks = [found.lacks, None if found.model else f"model in [tool.s1a.models.{settings.name}]"]
    url = with_route(found.url, CHAT_COMPLETIONS.ROUTE)
    return replace(found, url=url, key_header=None, lacks=", and ".join(filter(None, lacks)) or None)


def _openai(settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
    own = settings if speaks_for(settings, OPENAIS) else bare(settings)
    found = chat.endpoint(own, environ, needs_model=False).with_headers(own, environ)
    return found if own is settings else replace(found, model="", pinned=False)


def _azure(settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
    """Return where the requests of Azure's client go. That is never OpenAI itself for want of an address."""
    has_url = settings.url and speaks_for(settings, AZURE)
    found = _openai(settings, environ)
    resource = None if has_url else read_base_url(environ, "AZURE_OPENAI_ENDPOINT")
    if resource:
        key_name = _first_set(environ, "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
        header = None if key_name.endswith("_TOKEN") else "api-key"
        url = f"{resource.removesuffix('/openai')}/openai{CHAT_COMPLETIONS.ROUTE}"
        found = Endpoint(url, found.model, found.pinned, read_key(environ, key_name), key_name, key_header=header)
    elif not (has_url or read_base_url(environ, "OPENAI_BASE_URL")):
        return replace(found, lacks="AZURE_OPENAI_ENDPOINT and AZURE_OPENAI_API_KEY")
    parts = urlsplit(found.url)
    if (path := _AZURE_PATH.fullmatch(parts.path)) is None:
        return found
    model = unquote(path["name"] or "") or found.model
    url = parts._replace(path=(path["root"] or "/openai") + CHAT_COMPLETIONS.ROUTE).geturl()
    return replace(found, url=url, model=model, pinned=bool(model), has_deployments=True)


def _anthropic(settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
    own = settings if settings.api == ANTHROPICS else bare(settings)  # whose address and keys count
    named = settings.model or environ.get("S1A_CHAT_MODEL", "").strip()
    takes_claude = settings.api == ANTHROPICS or not (settings.url or settings.api)
    model = own.model or (named if takes_claude and _is_claude(named) else "")
    key_name = own.key_env or (None if own.url else _first_set(environ, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"))
    key = read_key(environ, key_name)
    base = own.url or read_base_url(environ, "ANTHROPIC_BASE_URL")
    parts = urlsplit(base or ANTHROPIC_API)
    root = parts.path.rstrip("/").removesuffix(MESSAGES.ROUTE).removesuffix("/v1")
    url = parts._replace(path=f"{root}/v1{MESSAGES.ROUTE}").geturl()
    header = None if key_name == "ANTHROPIC_AUTH_TOKEN" else "x-api-key"
    found = Endpoint(url, model, bool(model), key, key_name, None if key or base else key_name, key_header=header)
    return found.with_headers(own, environ)


def _is_claude(model: str | None) -> bool:
    return (model or "").startswith("claude-")


def _first_set(environ: Mapping[str, str], *names: str) -> str:
    return next((name for name in names if environ.get(name, "").strip()), names[0])
