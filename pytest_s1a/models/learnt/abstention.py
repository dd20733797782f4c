"""A model's refusal to answer, which leaves the turn to the chat model."""

from __future__ import annotations

from pytest_s1a.core.questions import Abstained


class Abstention(Exception):
    """The input is outside what the model was measured on. This is no failure of the model."""

    def __init__(self, reason: Abstained) -> None:
        super().__init__(reason)
        self.reason: Abstained = reason
