"""When a site keeps a decision. The audit and production ask this one place."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

Label = tuple[str, str]  # a question's name, and one of its options


class Cutoffs(NamedTuple):
    """`escalate_from` protects rare labels: from that probability on, a call that may be one goes to the chat model."""

    escalate_below: float
    escalate_from: Mapping[Label, float]

    def keep(self, certainty: float, rivals: Mapping[Label, float]) -> bool:
        """`rivals` are the probabilities of the likeliest options that the decision didn't take."""
        may_be_lost = any(rivals.get(label, 0.0) >= least for label, least in self.escalate_from.items())
        return certainty >= self.escalate_below and not may_be_lost


def as_table(escalate_from: Mapping[Label, float]) -> dict[str, dict[str, float]]:
    table: dict[str, dict[str, float]] = {}
    for (question, option), least in escalate_from.items():
        table.setdefault(question, {})[option] = least
    return table


def from_table(table: Mapping[str, Mapping[str, float]]) -> dict[Label, float]:
    return {(question, option): least for question, options in table.items() for option, least in options.items()}
