"""Typed questions, and the checked answers to them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from pytest_s1a.core.episode import Call

QuestionType = Literal["choice", "noul", "score"]
QUESTION_TYPES: tuple[QuestionType, ...] = ("choice", "noul", "score")
Abstained = Literal["unfamiliar", "too_long"]  # why a model gives no answer
ABSTENTIONS: tuple[Abstained, ...] = ("unfamiliar", "too_long")
MAX_OPTIONS = 255  # Jev's limits
MAX_LEVELS = 10


@dataclass(frozen=True)
class Question:
    """`criteria` is a choice's options (key to description), a score's levels from the lowest, or for a noul (yes or
    no) nothing or descriptions of "true" and "false"."""

    type: QuestionType
    instructions: Any = None
    criteria: Any = None

    def __post_init__(self) -> None:
        criteria = self.criteria
        if self.type not in QUESTION_TYPES:
            raise ValueError(f"a question's type is choice, noul or score, not {self.type!r}")
        if not isinstance(self.instructions, str | dict | list | None):
            raise ValueError(f"a question's instructions are text, an object or a list, not {self.instructions!r}")
        if self.type == "choice":
            if not isinstance(criteria, Mapping) or not all(isinstance(key, str) for key in criteria):
                raise ValueError("a choice's criteria map each option's key to its description")
            if not 1 <= len(criteria) <= MAX_OPTIONS:
                raise ValueError(f"a choice has 1 to {MAX_OPTIONS} options, not {len(criteria)}")
        elif self.type == "score":
            if not isinstance(criteria, list | tuple) or not 1 <= len(criteria) <= MAX_LEVELS:
                raise ValueError(f"a score's criteria list 1 to {MAX_LEVELS} levels, the lowest first")
        elif criteria is not None and (not isinstance(criteria, Mapping) or set(criteria) - {"true", "false"}):
            raise ValueError('a noul\'s criteria may describe "true" and "false", and nothing else')
        elif not self.instructions and not any((criteria or {}).values()):
            raise ValueError("a noul needs instructions, or a description of one outcome")

    @property
    def options(self) -> dict[str, Any]:
        """Every possible answer's key with its description: the options, "true" and "false", or "0", "1"…"""
        if self.type == "score":
            return {str(level): text for level, text in enumerate(self.criteria)}
        if self.type == "noul":
            return {key: (self.criteria or {}).get(key) for key in ("true", "false")}
        return dict(self.criteria)

    def to_wire(self) -> dict[str, Any]:
        wire: dict[str, Any] = {"type": self.type}
        if self.instructions:
            wire["instructions"] = self.instructions
        if self.criteria:
            wire["criteria"] = list(self.criteria) if self.type == "score" else dict(self.criteria)
        return wire

    @classmethod
    def from_wire(cls, wire: Any) -> Question:
        if not isinstance(wire, Mapping):
            raise ValueError("a question is an object with a type, instructions and criteria")
        return cls(wire.get("type"), wire.get("instructions"), wire.get("criteria"))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Answer:
    key: str | None  # one of `Question.options`; None for a noul of exactly 0.5, and for a score with tied levels
    probabilities: Mapping[str, float]  # raw, in the question's order
    confidence: float | None = None  # raw: backends define it differently, so compare on `top`

    @property
    def top(self) -> float:
        return max(self.probabilities.values())


@dataclass(frozen=True)
class Reply:
    answers: Mapping[str, Answer]
    calls: tuple[Call, ...]  # its entries in the ledger: the tries that failed, and then the one that was answered
    abstained: Abstained | None = None  # then it has no answers


class Backend(Protocol):
    """A decision model in this process, loaded when it is constructed.

    `decide` gets questions as Jev's wire has them, and returns the body of a response: `answers`, and if it can,
    `model`, `usage` and `cut` (counts of the input that it dropped, such as {"state_tokens": 12}).

    Two attributes are optional: `types`, the question types that it answers, and `identity`, a dict for the
    provenance (id, revision or weights hash).
    """

    def decide(self, state: Any, questions: Mapping[str, Mapping[str, Any]]) -> Mapping[str, Any]: ...
