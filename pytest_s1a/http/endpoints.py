"""Where an HTTP model is, and which key it gets."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit, urlunsplit

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings, is_plain_url

TYPESAFE = "https://api.typesafe.ai"
OPENROUTER = "https://openrouter.ai/api/v1"
OPENAI = "https://api.openai.com/v1"
# Anything else is a placeholder for a local server, such as "x" or "anything", and may well occur in ordinary text.
_REAL_KEY = re.compile(r"(?=.*[^A-Za-z]).{8,}|.{20,}")
_KEY_HEADER = re.compile(r"auth|key|token|secret")

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    pinned: bool = False  # the settings name the model, so a cassette of another one is stale
    key: str | None = field(default=None, repr=False)
    key_name: str | None = None
    lacks: str | None = None  # what to set before it can be called
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    header_keys: tuple[str, ...] = field(default=(), repr=False)

    @property
    def public_url(self) -> str:
        """Without the query, where some gateways take their key."""
        return urlunsplit(urlsplit(self.url)._replace(query="", fragment=""))

    @property
    def origin(self) -> str:
        return origin_of(self.url)

    @property
    def keys(self) -> list[str]:
        return [*filter(None, [self.key]), *self.header_keys]

    def mask(self, text: str, *, thoroughly: bool = True) -> str:
        for key in self.keys:
            if is_real_key(key):
                text = text.replace(key, "[key]").replace(key.replace("/", "\\/"), "[key]")
            elif thoroughly:
                text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text)
        return text

    def with_headers(self, settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
        given = {name.lower(): value for name, value in settings.headers.items()}
        secret = {name.lower(): read_key(environ, one, words=2) or "" for name, one in settings.header_env.items()}
        unset = [one for name, one in settings.header_env.items() if not secret[name.lower()]]
        values = [*secret.values(), *(value for name, value in given.items() if _KEY_HEADER.search(name))]
        return replace(
            self,
            headers=given | secret,
            header_keys=tuple(value.split()[-1] for value in values if value),  # without a scheme, such as Bearer
            key_name=self.key_name if self.key else next(iter(settings.header_env.values()), self.key_name),
            lacks=", and ".join(filter(None, [self.lacks, *unset])) or None,
        )


def is_real_key(key: str) -> bool:
    return _REAL_KEY.fullmatch(key) is not None


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def responses_url(chat_url: str) -> str:
    return re.sub(r"/chat/completions(?=\?|$)", "/responses", chat_url, count=1)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def sells_jev(origin: str) -> bool:
    return origin in (TYPESAFE, origin_of(OPENROUTER))


def same_model(one: str, other: str) -> bool:
    """TypeSafe and OpenRouter spell one version of Jev differently."""
    return one == other or at_openrouter(one) == at_openrouter(other)


def at_openrouter(model: str) -> str:
    if model == "jev-latest":
        return "~typesafe/jev-latest"
    version = re.fullmatch(r"jev-(\d+\.\d+)(\.0)?", model)
    return f"typesafe/jev-{version[1]}" if version else model


def read_key(environ: Mapping[str, str], name: str | None, *, words: int = 1) -> str | None:
    key = environ.get(name or "", "").strip()
    if key and not re.fullmatch(rf"[!-~]+( [!-~]+){{0,{words - 1}}}", key):
        raise SetupError(f"{name} holds a space, a line break or a character that no key has. Paste the key again.")
    return key or None


def read_base_url(environ: Mapping[str, str], name: str) -> str | None:
    url = environ.get(name, "").strip().rstrip("/")
    if url and not is_plain_url(url):
        raise SetupError(f"{name} must be an http:// or https:// address without a password.")
    return url or None
