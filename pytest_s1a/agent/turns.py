"""One turn of an agent in plain terms, so that a front's policy needs nothing of openJiuwen."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Tool:
    """`run` gets the arguments unchecked, and returns what the model is told. A tool that is only shown has none."""

    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON schema
    run: Callable[[Mapping[str, Any]], Awaitable[str]] | None = None


@dataclass(frozen=True)
class Move:
    """A call of `tool`, or without one, an answer in text. `arguments` is empty if the model's were malformed."""

    tool: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    text: str = ""


@dataclass(frozen=True)
class Message:
    role: str  # system, user, assistant or tool
    text: str
    moves: Sequence[Move] = ()  # an assistant's tool calls


@dataclass(frozen=True)
class Turn:
    messages: Sequence[Message]
    tools: Sequence[Tool]


@dataclass(frozen=True)
class Delegate:
    """Give the turn to the chat model. With `tool`, it is shown that tool alone, and has to call it."""

    purpose: str
    tool: Tool | None = None


Policy = Callable[[Turn], Awaitable[Move | Delegate]]
