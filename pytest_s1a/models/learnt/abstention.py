"""A model's refusal to answer, which leaves the turn to the chat model."""

from __future__ import annotations

from typing import Literal

Reason = Literal["unfamiliar", "too_long"]


class Abstention(Exception):
    """The input is outside what the model was measured on. This is no failure of the model."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason: Reason = reason
