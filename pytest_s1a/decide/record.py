"""What one turn came to: who answered and why, how sure, how long and how dear. It holds no text of a conversation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

import msgspec

from pytest_s1a.core.episode import Call, Role, count, total
from pytest_s1a.core.fallbacks import FALLBACK, Cause, cause_of, error_class
from pytest_s1a.core.questions import ABSTENTIONS, Abstained
from pytest_s1a.decide.turn import Move, Plan

Withheld = Literal["shadow", "no_room", "drifted", "outside_share"]  # by the proxy, from the decision model
Reason = Literal["decided", "escalated", "fallback", "breaker_open", "busy", "not_decidable", Withheld, Abstained]
_OWN_REASONS = (*get_args(Withheld), *ABSTENTIONS)


@dataclass(frozen=True, slots=True)
class ModelUse:
    """One model's part in a turn, over all of its tries. None stands for unknown."""

    model: str  # its name in the settings
    answered_by: str | None  # as its reply has it
    seconds: float
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    error: str | None = None  # of the last try: an HTTP status, an exception's name or a cause
    endpoint: str | None = None  # the name of a chat model's, which says who provides it

    @classmethod
    def of(cls, model: str, calls: Sequence[Call]) -> ModelUse | None:
        if not calls:
            return None
        last = calls[-1]
        return cls(
            model,
            last.answered_by,
            math.fsum(call.seconds for call in calls),
            count([call.input_tokens for call in calls]),
            count([call.output_tokens for call in calls]),
            total(call.cost_usd for call in calls),
            last.error and (error_class(last.error) or cause_of(last)),
        )


@dataclass(frozen=True, slots=True)
class TurnRecord:
    answered_by: Role
    reason: Reason
    cause: Cause | None  # of a fallback
    probability: float | None  # the lowest that the decision rests on
    seconds: float
    cost_usd: float | None
    decision: ModelUse | None
    chat: ModelUse | None
    error: str | None = None  # its class, if the turn failed; `answered_by` is then who was to answer
    shadow: bool = False  # the decision model was asked beside the turn, and nobody got its answer

    @classmethod
    def of(cls, plan: Plan, decider: str, chat: ModelUse | None = None) -> TurnRecord:
        decision = ModelUse.of(decider, plan.calls)
        uses = [use for use in (decision, chat) if use]
        return cls(
            *_who_and_why(plan),
            None if isinstance(plan, Move) else plan.cause,
            plan.certainty,
            plan.seconds + (chat.seconds if chat else 0.0),
            total(use.cost_usd for use in uses),
            decision,
            chat,
            chat.error if chat else None,
        )

    def to_json(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self)
        return plain


def _who_and_why(plan: Plan) -> tuple[Role, Reason]:
    if isinstance(plan, Move):
        return "decision", "decided"
    if plan.purpose == FALLBACK:
        return "chat", plan.cause if plan.cause in ("breaker_open", "busy") else "fallback"
    if plan.purpose in _OWN_REASONS:
        return "chat", cast(Reason, plan.purpose)
    return "chat", "escalated" if plan.purpose == "escalation" else "not_decidable"
