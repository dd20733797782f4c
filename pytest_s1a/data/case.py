"""A question with its right answer."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pytest_s1a.core.keys import find_key
from pytest_s1a.core.questions import Question
from pytest_s1a.core.text import printable
from pytest_s1a.data.columns import listing


@dataclass(frozen=True)
class Case:
    """A model sees `state` and `question` alone.

    `expected` is an option's key, True or False, or a level counted from 0, and is kept as the question's own key
    for it. Cases of one `group` are paraphrases, and count as one sample. `family` only sorts the figures.
    """

    id: str
    state: Any
    question: Question
    expected: str | bool | int
    group: str | None = None
    _: KW_ONLY
    family: str | None = None

    def __post_init__(self) -> None:
        for name in ("id", "group", "family"):
            value = getattr(self, name)
            if value is None and name != "id":
                continue
            if not isinstance(value, str | int) or value == "":
                raise ValueError(f"a case's {name} is a text or a whole number, not {value!r}")
            object.__setattr__(self, name, str(value))
        if isinstance(self.question, Mapping):
            object.__setattr__(self, "question", Question.from_wire(self.question))
        if not isinstance(self.question, Question):
            raise ValueError(f'a case\'s question is such as Question("noul", "Is it urgent?"), not {self.question!r}')
        if not isinstance(self.state, str | dict | list):
            raise ValueError(f"a case's state is a text, a dict or a list, not {printable(repr(self.state), 60)}")
        try:
            json.dumps([self.state, self.question.to_wire()], allow_nan=False)
        except (TypeError, ValueError) as problem:
            raise ValueError(f"a case's state and question must be fit for JSON: {problem}") from None
        key = find_key(self.expected, self.question.options)
        if key is None:
            raise ValueError(not_an_option(self.expected, self.question))
        object.__setattr__(self, "expected", key)

    @property
    def key(self) -> str:
        return str(self.expected)

    @property
    def sample(self) -> str:
        return self.group or self.id


def not_an_option(label: object, question: Question) -> str:
    options = {
        "choice": listing(question.options),
        "noul": "yes or no (also true, false, 1, 0)",
        "score": f"the levels 0 to {len(question.options) - 1}",
    }
    return f'the expected answer "{printable(str(label), 60)}" isn\'t among the options: {options[question.type]}'
