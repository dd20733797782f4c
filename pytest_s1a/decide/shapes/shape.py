"""What a shape's module provides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from pytest_s1a.decide.fields import Field
from pytest_s1a.decide.turn import Move
from pytest_s1a.wires.message import Message


class Shape(Protocol):
    """One way to reply to a turn by picking a value for each of some fields."""

    @property
    def fields(self) -> Sequence[Field]: ...

    def instructions(self, field: Field) -> str:
        """Return the question that asks for a field."""

    def render(self, values: Mapping[str, Any]) -> Move:
        """Return the reply, in the form that the app parses."""

    def read(self, reply: Message) -> Mapping[str, Any] | None:
        """Return the values in any model's reply, or None if it has another shape."""

    def compared(self, values: Mapping[str, Any]) -> str:
        """Return a text for people that two replies share if, and only if, they are the same answer."""
