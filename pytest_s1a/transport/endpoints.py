"""Where an HTTP model is, and which key it gets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit, urlunsplit

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings, is_plain_url

JEV_VERSION = "jev-1.13.0"
_TYPESAFE = "https://api.typesafe.ai"
_OPENROUTER = "https://openrouter.ai/api/v1"
_OPENAI = "https://api.openai.com/v1"
# Anything else is a placeholder for a local server, such as "x" or "anything", and may well occur in ordinary text.
_REAL_KEY = re.compile(r"(?=.*[^A-Za-z]).{8,}|.{20,}")

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    pinned: bool = False  # the settings name the model, so a cassette of another one is stale
    key: str | None = field(default=None, repr=False)
    key_name: str | None = None
    lacks: str | None = None  # what to set before it can be called

    @property
    def public_url(self) -> str:
        """Without the query, where some gateways take their key."""
        return urlunsplit(urlsplit(self.url)._replace(query="", fragment=""))

    @property
    def origin(self) -> str:
        return origin_of(self.url)

    def mask(self, text: str, *, thoroughly: bool = True) -> str:
        if self.key and _REAL_KEY.fullmatch(self.key):
            return text.replace(self.key, "[key]").replace(self.key.replace("/", "\\/"), "[key]")
        if self.key and thoroughly:
            return re.sub(rf"(?<!\w){re.escape(self.key)}(?!\w)", "[key]", text)
        return text


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def sells_jev(origin: str) -> bool:
    return origin in (_TYPESAFE, origin_of(_OPENROUTER))


def is_openrouter(origin: str) -> bool:
    return origin == origin_of(_OPENROUTER)


def sells_chat(origin: str) -> bool:
    return origin in (origin_of(_OPENAI), origin_of(_OPENROUTER))


def same_model(one: str, other: str) -> bool:
    """TypeSafe and OpenRouter spell one version of Jev differently."""
    return one == other or _at_openrouter(one) == _at_openrouter(other)


def jev_endpoint(settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
    model, pinned = _with_family(settings.model or JEV_VERSION), settings.model is not None
    if settings.url:
        url = settings.url if urlsplit(settings.url).path.strip("/") else settings.url.rstrip("/") + "/v1/systemone"
        return Endpoint(url, settings.model or model, pinned, _key(environ, settings.key_env), settings.key_env)
    key_name = settings.key_env or "TYPESAFE_API_KEY"
    key, base = _key(environ, key_name), _base_url(environ, "TYPESAFE_BASE_URL")
    if key or base:
        return Endpoint(f"{base or _TYPESAFE}/v1/systemone", model, pinned, key, key_name)
    if not settings.key_env and (key := _key(environ, "OPENROUTER_API_KEY")):
        base = _base_url(environ, "OPENROUTER_BASE_URL") or _OPENROUTER
        return Endpoint(f"{base}/systemone", _at_openrouter(model), pinned, key, "OPENROUTER_API_KEY")
    lacks = settings.key_env or "TYPESAFE_API_KEY or OPENROUTER_API_KEY"
    return Endpoint(f"{_TYPESAFE}/v1/systemone", model, pinned, lacks=lacks)


def chat_endpoint(settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
    model = settings.model or environ.get("S1A_CHAT_MODEL", "").strip()
    lacks = [] if model else ["S1A_CHAT_MODEL (the chat model's id)"]
    key_name = settings.key_env or (None if settings.url else "OPENAI_API_KEY")
    key, base = _key(environ, key_name), settings.url or _base_url(environ, "OPENAI_BASE_URL")
    if not (key or base or settings.key_env) and (key := _key(environ, "OPENROUTER_API_KEY")):
        key_name, base = "OPENROUTER_API_KEY", _base_url(environ, "OPENROUTER_BASE_URL") or _OPENROUTER
    if not (key or base):
        lacks.insert(
            0, settings.key_env or "OPENAI_API_KEY (with OPENAI_BASE_URL for another host) or OPENROUTER_API_KEY"
        )
    parts = urlsplit(base or _OPENAI)
    path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    return Endpoint(
        urlunsplit(parts._replace(path=path)), model, bool(model), key, key_name, ", and ".join(lacks) or None
    )


def _with_family(model: str) -> str:
    """`jev:1.14` and `jev:latest` are short for `jev-1.14.0` and `jev-latest`."""
    if re.fullmatch(r"\d+\.\d+", model):
        model += ".0"
    return f"jev-{model}" if re.fullmatch(r"\d+\.\d+\.\d+|latest|preview", model) else model


def _at_openrouter(model: str) -> str:
    if model == "jev-latest":
        return "~typesafe/jev-latest"
    version = re.fullmatch(r"jev-(\d+\.\d+)(\.0)?", model)
    return f"typesafe/jev-{version[1]}" if version else model


def _key(environ: Mapping[str, str], name: str | None) -> str | None:
    key = environ.get(name or "", "").strip()
    if key and not re.fullmatch(r"[!-~]+", key):
        raise SetupError(f"{name} holds a space, a line break or a character that no key has. Paste the key again.")
    return key or None


def _base_url(environ: Mapping[str, str], name: str) -> str | None:
    url = environ.get(name, "").strip().rstrip("/")
    if url and not is_plain_url(url):
        raise SetupError(f"{name} must be an http:// or https:// address without a password.")
    return url or None
