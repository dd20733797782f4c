"""Every error that this package raises on purpose.

S1AError
├── SetupError       the run can't go on (settings, a key, an extra, the spending limit): one line, then stop
│   ├── DataError    a file that can't be read
│   └── NoCassette   there is nothing to replay: only that test fails
├── NotApplicable    this model and this scenario don't go together: the test is skipped
├── ModelError       a failed or invalid answer: the episode counts, and ends in an error
│   └── WrongAnswer  the model did answer, with something that can't be used: the score is its own
└── HarnessError     the environment, the browser or a cassette broke: the test always fails
    └── CassetteError
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_s1a.core.text import printable

if TYPE_CHECKING:
    from pytest_s1a.core.episode import Call


class S1AError(Exception):
    """The message is complete: it names the thing, the cause and the next step. No terminal obeys any of it."""

    def __str__(self) -> str:
        return "\n".join(map(printable, super().__str__().split("\n")))


class SetupError(S1AError):
    pass


class DataError(SetupError):
    pass


class NoCassette(SetupError):
    pass


class NotApplicable(S1AError):
    pass


class ModelError(S1AError):
    calls: tuple[Call, ...] = ()  # the ledger's entries for the request that failed


class WrongAnswer(ModelError):
    pass


class HarnessError(S1AError):
    pass


class CassetteError(HarnessError):
    pass
