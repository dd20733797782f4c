"""Where an HTTP model is, and which key it gets."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import parse_qsl, quote, unquote_plus, urlsplit, urlunsplit

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings, is_plain_url
from pytest_s1a.http.masking import KeyMask
from pytest_s1a.wires import wire_at
from pytest_s1a.wires.wire import Envelope

TYPESAFE = "https://api.typesafe.ai"
OPENROUTER = "https://openrouter.ai/api/v1"
OPENAI = "https://api.openai.com/v1"
ANTHROPIC_API = "https://api.anthropic.com"
AZURE = "azure"  # the name of the endpoint for Azure's client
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
    key_header: str | None = None  # where it takes the key, if not as a bearer token
    has_deployments: bool = False  # as Azure, it takes the model's name in the path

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
        key = {self.key_header: self.key or ""} if self.key_header else {"authorization": f"Bearer {self.key}"}
        return {"accept-encoding": "gzip", **(key if self.key else {}), **self.headers}

    def url_for(self, route: str, envelope: Envelope, *, sets_model: bool = True) -> str:
        """Return the address of one of this provider's routes, with a client's query beside its own."""
        prefix = envelope.prefix if self.has_deployments else ""
        if prefix and envelope.deployment and sets_model and self.model:
            prefix = f"/deployments/{quote(self.model, safe='')}"
        parts = urlsplit(with_route(self.url, prefix + route))
        taken = {name.lower() for name, _ in parse_qsl(parts.query)}
        taken |= {"api-version"} if envelope.deployment and not self.has_deployments else set()
        pairs = [one for one in envelope.query.split("&") if unquote_plus(one.partition("=")[0]).lower() not in taken]
        added = quote("&".join(filter(None, pairs)), "%&=+[],:/@", errors="surrogateescape")
        return parts._replace(query="&".join(filter(None, [parts.query, added]))).geturl()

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


def with_route(url: str, route: str) -> str:
    """Return the address of another route, beside the wire's that `url` ends in."""
    usual = wire_at(url)
    return re.sub(rf"{usual.ROUTE}(?=\?|$)", lambda _: route, url, count=1) if route and usual else url


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def sells_jev(origin: str) -> bool:
    return origin in (TYPESAFE, origin_of(OPENROUTER))


def is_same_model(endpoint: Endpoint, recorded: HostedModel) -> bool:
    """Tell whether an endpoint would ask the model of a recording.

    TypeSafe and OpenRouter spell a version of Jev differently, and each has a latest one of its own. Without a key,
    nothing says which of the two is meant.
    """
    is_alias = recorded.asked.endswith("latest") and not endpoint.lacks
    spelled = str if is_alias else at_openrouter
    return spelled(endpoint.model) == spelled(recorded.asked)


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
