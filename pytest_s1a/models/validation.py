"""The one point that every decision model's answer passes."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.questions import Answer, Question
from pytest_s1a.core.text import printable, shown
from pytest_s1a.core.values import is_number

# Any total may be this far from 1, for a server that computes in half precision or drops its smallest numbers.
_SUM_ERROR_PER_OPTION = 0.005
_SUM_ERROR_FLOOR = 0.02
_SUM_ERROR_CAP = 0.1
_ROUNDING_STEPS = (0.01, 0.001)  # Jev's is the first; a finer one stays within the error above
_FLOAT32_ERROR = 1e-7
_CHOICE_LAG = 0.02  # Jev's choice can trail its rival by a rounding step
_FLOAT_ERROR = 1e-9


def read_answers(questions: Mapping[str, Question], body: Any) -> dict[str, Answer]:
    """The answers in a response body, or a ModelError that says what is wrong with them."""
    answers = body.get("answers") if isinstance(body, Mapping) else None
    if not isinstance(answers, Mapping):
        raise ModelError(f"the reply holds no answers: {shown(body)}")
    checked = {}
    for name, question in questions.items():
        try:
            checked[name] = _read_answer(question, answers.get(name))
        except ValueError as problem:
            raise ModelError(f'invalid answer to "{printable(name, 60)}": {problem}') from None
    return checked


def _read_answer(question: Question, raw: Any) -> Answer:
    if not isinstance(raw, Mapping):
        raise ValueError("it is missing")
    if raw.get("type", question.type) != question.type:
        raise ValueError(f"a {question.type} was asked, and the answer's type is {shown(raw['type'])}")
    if question.type == "noul":
        yes = _probability(raw.get("noul"), "noul")
        return Answer(None if yes == 0.5 else str(yes > 0.5).lower(), {"true": yes, "false": round(1 - yes, 15)})

    probabilities = _distribution(list(question.options), raw.get("probabilities"))
    confidence = raw.get("confidence")
    if confidence is not None:
        confidence = _probability(confidence, "the confidence")
    top = max(probabilities.values())
    if question.type == "score":
        modes = [level for level, probability in probabilities.items() if probability == top]
        return Answer(modes[0] if len(modes) == 1 else None, probabilities, confidence)

    choice = raw.get("choice")
    if not isinstance(choice, str) or choice not in probabilities:
        raise ValueError(f"the choice {shown(choice)} wasn't offered")
    if top - probabilities[choice] > _CHOICE_LAG + _FLOAT_ERROR:
        raise ValueError(f"the choice {shown(choice)} has probability {probabilities[choice]:g}, the best has {top:g}")
    return Answer(choice, probabilities, confidence)


def _distribution(keys: list[str], raw: Any) -> dict[str, float]:
    if not isinstance(raw, Mapping):
        raise ValueError("it has no probabilities")
    if missing := [key for key in keys if key not in raw]:
        raise ValueError(f"no probability for {shown(missing)}")
    if len(raw) > len(keys):
        raise ValueError(f"a probability for {shown([key for key in raw if key not in keys])}, which wasn't offered")
    probabilities = {key: _probability(raw[key], f"the probability of {shown(key)}") for key in keys}
    tolerance = min(max(_SUM_ERROR_PER_OPTION * len(keys), _SUM_ERROR_FLOOR), _SUM_ERROR_CAP)
    whole = math.fsum(probabilities.values())
    if abs(whole - 1) > tolerance + _FLOAT_ERROR and not _is_rounded_distribution(probabilities.values()):
        raise ValueError(f"the probabilities total {whole:g}")
    return probabilities


def _is_rounded_distribution(values: Collection[float]) -> bool:
    """Whether some distribution rounds to these numbers. Each then stands for half a step up or down, and a zero only
    for half a step up. Over 200 options or more all could be zeros, but such an answer says nothing."""
    for step in _ROUNDING_STEPS:
        counts = [round(value / step) for value in values]
        if all(abs(count * step - value) <= _FLOAT32_ERROR for count, value in zip(counts, values, strict=True)):
            least, most = sum(count - 0.5 for count in counts if count), sum(counts) + len(counts) / 2
            return any(counts) and least <= round(1 / step) <= most
    return False


def _probability(value: Any, what: str) -> float:
    if not is_number(value) or not -_FLOAT_ERROR <= value <= 1 + _FLOAT_ERROR:
        raise ValueError(f"{what} is {shown(value)}, not a number from 0 to 1")
    return min(max(float(value), 0.0), 1.0)
