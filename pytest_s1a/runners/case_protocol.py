"""Which requests an evaluation makes, and in what order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Literal

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.questions import Question
from pytest_s1a.core.scenario import Settings
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import stringify
from pytest_s1a.data.case import Case
from pytest_s1a.data.formats import CaseFile, read_cases
from pytest_s1a.decide.screening import check_piece, pieces

Phase = Literal["warm-up", "measured", "order"]

PASSES = 3
FAILURES_IN_A_ROW = 3
_ALL_ORDERS_UP_TO = 3  # options; four would already have 24 orders

# These open the connection and wake the model. They are no suite's cases, so a cache can't have learnt one from them.
_WARM_UP_STATES = ("The kettle is full and switched on.", "The kettle is empty and unplugged.")
_WARM_UP_QUESTIONS = {
    "choice": Question("choice", "What is the kettle doing?", {"heating": "It heats water", "idle": "Nothing"}),
    "noul": Question("noul", "Is the kettle heating water?"),
    "score": Question("score", "How much water is in the kettle?", ["None", "Some", "As much as it holds"]),
}


@dataclass(frozen=True, slots=True)
class Request:
    phase: Phase
    case: Case
    repetition: int = 0  # the pass, from 0
    order: tuple[str, ...] | None = None

    @property
    def is_graded(self) -> bool:
        """Accuracy comes from the first pass alone."""
        return self.phase == "measured" and self.repetition == 0

    @property
    def question(self) -> Question:
        question = self.case.question
        if self.order is None:
            return question
        return replace(question, criteria={key: question.criteria[key] for key in self.order})


def is_full(cases: Sequence[Case], settings: Settings) -> bool:
    protocol = str(settings.get("protocol", "auto")).strip().lower()
    if protocol not in ("auto", "full", "once"):
        raise SetupError(f'The setting protocol is auto, full or once, not "{printable(protocol, 40)}".')
    return protocol == "full" or (protocol == "auto" and isinstance(cases, CaseFile) and cases.is_sys1)


def plan(cases: Sequence[Case], *, full: bool, warm_up: bool = True) -> list[Request]:
    if not full:
        return [Request("measured", case) for case in cases]
    question = _WARM_UP_QUESTIONS[cases[0].question.type]
    others = [Case("warm-up", state, question, next(iter(question.options))) for state in _WARM_UP_STATES]
    return [
        *(Request("warm-up", case) for case in others if warm_up),
        *(Request("measured", case, repetition) for repetition in range(PASSES) for case in cases),
        *(Request("order", case, order=order) for case in cases for order in orders(case.question)),
    ]


def orders(question: Question) -> Iterator[tuple[str, ...]]:
    """Every order of a short menu, and the rotations of a longer one: each option stands in each place."""
    keys = tuple(question.options)
    if question.type != "choice" or len(keys) < 2:
        return iter(())
    if len(keys) <= _ALL_ORDERS_UP_TO:
        return permutations(keys)
    return (keys[start:] + keys[:start] for start in range(len(keys)))


def planned_calls(data: Path, settings: Settings) -> int:
    """The calls of one episode, without retries and escalations. It checks the file and the settings on the way.

    A scenario that measures a rail says so by having the setting `piece`: its file holds texts, and no questions.
    """
    size = settings.get("piece")
    reading = {name: settings[name] for name in ("encoding", "sheet", "skip_unlabelled") if name in settings}
    cases = read_cases(data, question=None if size is None else _WARM_UP_QUESTIONS["noul"], **reading)
    requests = plan(cases, full=is_full(cases, settings))
    if size is None:
        return len(requests)
    check_piece(size)
    return sum(len(pieces(stringify(request.case.state), size)) for request in requests)
