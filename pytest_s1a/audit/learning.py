"""Heads for each site, cross-validated: a call is judged by heads that saw neither its conversation nor its text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.audit.sites.alignment import words
from pytest_s1a.core.text import digest
from pytest_s1a.decide.menu import Example
from pytest_s1a.decide.prompts import masked
from pytest_s1a.models.local.embed import Embed
from pytest_s1a.models.local.fitting import fit_head
from pytest_s1a.models.local.heads import SiteHeads, question_key
from pytest_s1a.models.local.prose import passages

FOLDS = 5
GATE_FOLD = 0  # its heads are the ones to save, and its calls test them
MIN_CONVERSATIONS = 30  # of a site
MIN_WORDINGS = 2 * FOLDS  # of a site
_MIN_EXAMPLES = 10  # of one question, such as a rare tool's argument


@dataclass(frozen=True, slots=True)
class ReadCall:
    fold: int
    wording: str
    tokens: bytes
    answers: dict[str, str]  # by question


@dataclass(frozen=True, slots=True)
class EncodedCall:
    fold: int
    wording: str
    vector: NDArray[np.float32]
    answers: dict[str, str]  # by question
    seconds: float  # that the encoder takes for it alone


def folds_of(calls: Sequence[SampledCall]) -> dict[str, int]:
    """By conversation, and from its words alone: copies fall together, and no log's format or order counts."""
    wordings = defaultdict(set)
    for call in calls:
        slots = call.slots
        last = [call.turn.messages[-1].text] if slots is None or slots.has_history else []
        wordings[call.conversation].add(_words(" ".join([*(slots.texts if slots else ()), *last])))
    return {name: int(digest(" ".join(sorted(found)))[:8], 16) % FOLDS for name, found in wordings.items()}


def wording_of(state: Any) -> str:
    """The same for two states in which an encoder reads the same words, whatever their case and punctuation."""
    return _words(" ".join(passage.text for passage in passages(state)))


def read(embed: Embed, state: Any, examples: Sequence[Example], fold: int) -> ReadCall:
    answers = {question_key(one.name, one.question): one.key for one in examples}
    return ReadCall(fold, wording_of(state), embed.tokens_of(state), answers)


def encode(embed: Embed, calls: Sequence[ReadCall], advance: Callable[[], None]) -> list[EncodedCall]:
    found = embed.remember([call.tokens for call in calls], advance)
    return [
        EncodedCall(call.fold, call.wording, vector, call.answers, seconds)
        for call, (vector, seconds) in zip(calls, found, strict=True)
    ]


def fit_folds(calls: Sequence[EncodedCall], advance: Callable[[], None]) -> list[SiteHeads]:
    ordered = sorted(calls, key=lambda call: (call.wording, call.vector.tobytes(), sorted(call.answers.items())))
    fitted = []
    for fold in range(FOLDS):
        held_out = [call for call in ordered if call.fold == fold]
        # Two long conversations can differ only in what lies beyond the encoder's window.
        wordings, vectors = {call.wording for call in held_out}, {call.vector.tobytes() for call in held_out}
        others = [call for call in ordered if call.wording not in wordings and call.vector.tobytes() not in vectors]
        fitted.append(_fit(others))
        advance()
    return fitted


def _fit(calls: Sequence[EncodedCall]) -> SiteHeads:
    by_question = defaultdict(list)
    for call in calls:
        for question in call.answers:
            by_question[question].append(call)
    heads = {
        question: fit_head(np.array([call.vector for call in found]), [call.answers[question] for call in found])
        for question, found in sorted(by_question.items())
        if len(found) >= _MIN_EXAMPLES
    }
    return SiteHeads(heads, sorted({call.wording for call in calls}))


def _words(text: str) -> str:
    """Without numbers, dates and ids: a ticket's number doesn't make its text a new one."""
    return digest(" ".join(words(masked(text))))[:12]
