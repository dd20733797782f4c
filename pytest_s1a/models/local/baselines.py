"""The models that need no weights: a scenario's rule, a seeded uniform pick, and always the first option."""

from __future__ import annotations

import random
from collections.abc import Mapping
from typing import Any

from pytest_s1a.core.model_names import FIRST, RANDOM, RULE
from pytest_s1a.core.questions import Question


def sure_answer(question: Question, key: Any) -> dict[str, Any]:
    """The wire form of an answer that is certain of `key`."""
    if question.type == "noul":
        return {"type": "noul", "noul": {"true": 1.0, "false": 0.0}.get(str(key).lower(), key)}
    options = question.options
    key = str(key) if question.type == "score" else key
    answer = {"type": question.type, "probabilities": {k: float(k == key) for k in options}, "confidence": 1.0}
    if question.type == "choice":
        return {**answer, "choice": key}
    return {**answer, "score": float(key) if key in options else None, "legend": options}


def free_reply(model: str, answers: Mapping[str, Any]) -> dict[str, Any]:
    return {"model": model, "answers": answers, "usage": {"input_tokens": 0, "output_tokens": 0, "cost": 0.0}}


def rule_reply(questions: Mapping[str, Question], keys: Mapping[str, Any]) -> dict[str, Any]:
    answers = {name: sure_answer(questions[name], key) for name, key in keys.items() if name in questions}
    return free_reply(RULE, answers)


class First:
    def decide(self, state: Any, questions: Mapping[str, Mapping[str, Any]]) -> Mapping[str, Any]:
        asked = {name: Question.from_wire(wire) for name, wire in questions.items()}
        return free_reply(FIRST, {name: sure_answer(q, next(iter(q.options))) for name, q in asked.items()})


class Random:
    def __init__(self, seed: int = 0) -> None:
        # Environments draw from Random(seed) too. Sharing their stream would tie the pick to the hidden answer.
        self._random = random.Random(f"s1a random {seed}")

    def decide(self, state: Any, questions: Mapping[str, Mapping[str, Any]]) -> Mapping[str, Any]:
        return free_reply(RANDOM, {name: self._answer(Question.from_wire(wire)) for name, wire in questions.items()})

    def _answer(self, question: Question) -> dict[str, Any]:
        keys = list(question.options)
        answer = sure_answer(question, keys[int(self._random.random() * len(keys))])
        # Only a choice names its pick; the other types would be ties if their probabilities were even.
        if question.type == "choice":
            answer |= {"probabilities": dict.fromkeys(keys, 1 / len(keys)), "confidence": 0.0}
        return answer
