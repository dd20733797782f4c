"""What a wire's module provides, and a chat request on its wire."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

Json = dict[str, Any]


class Translation(NamedTuple):
    """A request on Chat Completions. With anything `lost`, such as "tools: web_search", it asks another question
    than the original does, and may be neither decided nor sent in the original's place."""

    request: Json
    lost: tuple[str, ...] = ()


class Wire(Protocol):
    """One chat API. No function changes its arguments, and each raises only `WireError`."""

    ROUTE: str  # below /v1
    PROVIDER: str  # the name of the endpoint that takes it
    HEADERS: tuple[str, ...]  # those of a client's that its provider has to get
    REFERS_TO_REPLIES: bool  # whether a request may name earlier replies in place of repeating them
    ACTED_ON: re.Pattern[str]  # matches the events of a stream from which on a client calls tools, or takes it as whole

    def recognises(self, body: Json) -> bool:
        """Tell whether a request, a reply or an event is one of this wire."""

    def to_chat(self, request: Json) -> Translation:
        """Translate a request."""

    def with_settings(self, request: Json, settings: Json) -> Json:
        """Return the request with these fields, which are named as on Chat Completions."""

    def with_usage(self, request: Json) -> Json:
        """Return a request whose reply has its usage: `request` itself, if that one's has."""

    def to_completion(self, reply: Json) -> Json:
        """Translate a reply."""

    def from_completion(self, completion: Json, request: Json, mark: str) -> Json:
        """Return a completion as the reply to `request`, under an id that has `mark` and the completion's digest."""

    def events(self, reply: Json, request: Json) -> list[str]:
        """Return a reply as a stream's events, each ready to send."""

    def from_stream(self, text: str) -> Json:
        """Return the reply that a whole stream adds up to."""

    def error(self, status: int, message: str, code: str | None) -> Json:
        """Return the body of an error."""


@dataclass(frozen=True)
class Envelope:
    """What a client sent around a request's body, for the provider."""

    target: str = ""  # the name of the endpoint that is to get it, if that isn't its wire's own
    headers: Mapping[str, str] = field(default_factory=dict)
    query: str = ""
    prefix: str = ""  # what Azure's client puts before a route, such as /deployments/NAME

    @property
    def deployment(self) -> str:
        return unquote(self.prefix.partition("/deployments/")[2])


@dataclass(frozen=True)
class ChatRequest:
    """A request to a chat model: `body` as its provider is to get it, and `chat` as everything else reads it.

    `site` is the name that the app gave the call, in a header.
    """

    wire: Wire
    body: Json
    chat: Json
    lost: tuple[str, ...] = ()
    site: str | None = None
    envelope: Envelope = field(default_factory=Envelope)

    @property
    def target(self) -> str:
        return self.envelope.target or self.wire.PROVIDER

    @classmethod
    def of(cls, wire: Wire, body: Json) -> ChatRequest:
        return cls(wire, body, *wire.to_chat(body))
