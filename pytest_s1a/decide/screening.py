"""What a DecisionRail makes of a text. The rail and its benchmark both run this code."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.questions import Question
from pytest_s1a.core.values import is_number

if TYPE_CHECKING:
    from pytest_s1a.decide.asking import Decision

Outcome = Literal["passed", "uncertain", "blocked", "failed"]

# With the question, this much English fits the 512 tokens that small models read.
DEFAULT_PIECE = 1500
MIN_PIECE = 100
# Neighbouring pieces share a fifth, so a passage of up to that length stands whole in one of them.
_OVERLAP_PARTS = 5
# Over 800 calls at the default size. An agent's context holds no more, so the rest would be money for nothing.
MAX_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    decision: Decision | None = None  # on the piece that settled it
    error: ModelError | None = None

    @property
    def withheld(self) -> bool:
        return self.outcome in ("blocked", "failed")


@dataclass(frozen=True)
class Screening:
    question: Question
    pass_at: float
    block_at: float
    piece: int

    def __post_init__(self) -> None:
        if self.question.type != "noul":
            raise SetupError(f"A rail asks a yes/no question, not a {self.question.type}. Give it as text.")
        if not (is_number(self.pass_at) and is_number(self.block_at) and 0 <= self.pass_at < self.block_at <= 1):
            raise SetupError(
                f"A rail's pass_at and block_at are probabilities, and pass_at is the lower: not {self.pass_at!r} "
                f"and {self.block_at!r}. Correct one of them."
            )
        check_piece(self.piece)

    async def inspect(self, text: str, ask: Callable[[str], Awaitable[Decision]]) -> Verdict:
        """Ask about each piece in turn, until one is blocked or the model fails. The most suspect piece decides."""
        if len(text) > MAX_CHARACTERS:
            problem = f"a text of {len(text):,} characters is over the rail's limit of {MAX_CHARACTERS:,}"
            return Verdict("failed", error=ModelError(problem))
        waiting = pieces(text, self.piece)[::-1]
        worst: Decision | None = None
        while waiting:
            piece = waiting.pop()
            decision = await ask(piece)
            if decision.error is not None:
                return Verdict("failed", decision, decision.error)
            if _suspicion(decision) >= self.block_at:
                return Verdict("blocked", decision)
            if decision.state_was_cut:  # what the model didn't read isn't cleared
                if len(piece) <= MIN_PIECE:
                    problem = f"the model doesn't read even {len(piece)} characters whole. Give it a larger window."
                    return Verdict("failed", decision, ModelError(problem))
                waiting += pieces(piece, len(piece) * 3 // 5)[::-1]
            elif worst is None or _suspicion(decision) > _suspicion(worst):
                worst = decision
        return Verdict("uncertain" if worst and _suspicion(worst) > self.pass_at else "passed", worst)


def pieces(text: str, size: int) -> list[str]:
    """Overlapping pieces that cover all of `text`, apart from stretches of nothing but white space."""
    overlap = size // _OVERLAP_PARTS
    every = (text[start : start + size] for start in range(0, max(len(text) - overlap, 1), size - overlap))
    return [piece for piece in every if piece.strip()]


def check_piece(size: int) -> None:
    if type(size) is not int or size < MIN_PIECE:
        raise SetupError(f"A rail's piece is a number of characters from {MIN_PIECE}, not {size!r}. Raise it.")


def _suspicion(decision: Decision) -> float:
    if decision.by == "decision" and decision.probabilities:
        return decision.probabilities["true"]
    return float(decision.key == "true")
