"""A distribution over a question's options, written as an answer on Jev's wire."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pytest_s1a.core.questions import Question

_DECIMALS = 6  # about what float32 holds


def wire_answer(question: Question, probabilities: Sequence[float]) -> dict[str, Any]:
    """`probabilities` follow `question.options`. The first of tied options is the choice."""
    rounded = {key: round(value, _DECIMALS) for key, value in zip(question.options, probabilities, strict=True)}
    if question.type == "noul":
        return {"type": "noul", "noul": rounded["true"]}
    count = len(probabilities)
    best = max(range(count), key=probabilities.__getitem__)
    if question.type == "choice":
        answer: dict[str, Any] = {"choice": list(rounded)[best]}
        doubt, doubt_at_random = 1 - probabilities[best], 1 - 1 / count
    else:
        answer = {
            "score": round(math.fsum(level * value for level, value in enumerate(probabilities)), _DECIMALS),
            "legend": {level: "" if text is None else text for level, text in question.options.items()},
        }
        doubt = math.fsum(abs(level - best) * value for level, value in enumerate(probabilities))
        doubt_at_random = math.fsum(abs(level - (count - 1) / 2) for level in range(count)) / count
    confidence = round(max(0.0, 1 - doubt / doubt_at_random), _DECIMALS) if count > 1 else 1.0
    return {"type": question.type, **answer, "probabilities": rounded, "confidence": confidence}
