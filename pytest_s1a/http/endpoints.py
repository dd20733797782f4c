"""Where an HTTP model is, and which key it gets."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import parse_qsl, urlsplit, urlunsplit

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings, is_plain_url
from pytest_s1a.http.masking import KeyMask
from pytest_s1a.wires import wire_at
from pytest_s1a.wires.wire import Wire

TYPESAFE = "https://api.typesafe.ai"
OPENROUTER = "https://openrouter.ai/api/v1"
OPENAI = "https://api.openai.com/v1"
_KEY_HEADER = re.compile(r"auth|key|token|secret")
_KEY_PARAMETER = re.compile(r"auth|key|token|secret|sig|code", re.IGNORECASE)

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
        """The address without the query, where some gateways take their key."""
        return urlunsplit(urlsplit(self.url)._replace(query="", fragment=""))

    @property
    def origin(self) -> str:
        return origin_of(self.url)

    @property
    def keys(self) -> list[str]:
        in_query = [value for name, value in parse_qsl(urlsplit(self.url).query) if _KEY_PARAMETER.search(name)]
        return [*filter(None, [self.key]), *self.header_keys, *in_query]

    @cached_property
    def mask(self) -> KeyMask:
        return KeyMask(self.keys)

    @property
    def request_headers(self) -> dict[str, str]:
        bearer = {"authorization": f"Bearer {self.key}"} if self.key else {}
        return {"accept-encoding": "gzip", **bearer, **self.headers}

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


@dataclass(frozen=True)
class HostedModel:
    """The model behind an endpoint, as a cassette may keep it."""

    url: str
    origin: str
    asked: str
    answered: str | None = None


def live_models(endpoints: Mapping[str, Endpoint]) -> dict[str, HostedModel]:
    usable = {name: end for name, end in endpoints.items() if not end.lacks}
    return {name: HostedModel(end.public_url, end.origin, end.model) for name, end in usable.items()}


def check_callable(model: str, endpoints: Mapping[str, Endpoint], needed: Iterable[str]) -> None:
    if lacks := next(filter(None, (endpoints[name].lacks for name in needed)), None):
        raise SetupError(f'"{model}" can\'t be called. Set {lacks}.')


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def url_on(url: str, wire: Wire | None) -> str:
    """Return the address of another wire's route, beside the one that `url` ends in."""
    usual = wire and wire_at(url)
    return re.sub(rf"{usual.ROUTE}(?=\?|$)", wire.ROUTE, url, count=1) if wire and usual else url


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def sells_jev(origin: str) -> bool:
    return origin in (TYPESAFE, origin_of(OPENROUTER))


def same_model(one: str, other: str) -> bool:
    """Tell whether two ids name one model: TypeSafe and OpenRouter spell a version of Jev differently."""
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
