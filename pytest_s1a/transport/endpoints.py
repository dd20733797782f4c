"""Where an HTTP model is, and which key it gets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit, urlunsplit

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import is_plain_url

TYPESAFE = "https://api.typesafe.ai"
OPENROUTER = "https://openrouter.ai/api/v1"
OPENAI = "https://api.openai.com/v1"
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
    return origin in (TYPESAFE, origin_of(OPENROUTER))


def sells_chat(origin: str) -> bool:
    return origin in (origin_of(OPENAI), origin_of(OPENROUTER))


def same_model(one: str, other: str) -> bool:
    """TypeSafe and OpenRouter spell one version of Jev differently."""
    return one == other or at_openrouter(one) == at_openrouter(other)


def at_openrouter(model: str) -> str:
    if model == "jev-latest":
        return "~typesafe/jev-latest"
    version = re.fullmatch(r"jev-(\d+\.\d+)(\.0)?", model)
    return f"typesafe/jev-{version[1]}" if version else model


def read_key(environ: Mapping[str, str], name: str | None) -> str | None:
    key = environ.get(name or "", "").strip()
    if key and not re.fullmatch(r"[!-~]+", key):
        raise SetupError(f"{name} holds a space, a line break or a character that no key has. Paste the key again.")
    return key or None


def read_base_url(environ: Mapping[str, str], name: str) -> str | None:
    url = environ.get(name, "").strip().rstrip("/")
    if url and not is_plain_url(url):
        raise SetupError(f"{name} must be an http:// or https:// address without a password.")
    return url or None
