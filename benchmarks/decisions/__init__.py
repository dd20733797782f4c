"""Labelled choice, yes/no and score questions: is the model right, steady, and as sure as it says?"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.data import FILE_SETTINGS, FIXTURES
from pytest_s1a import DataError, Scenario

# A suite that is tuned after a model has seen it measures the tuning. A change belongs in a new suite.
FROZEN = {
    "default": "0f96bc62a70f4e6787565f37dc8a691f6aa9abea57ff49d950c865b514ea6ab1",
    "holdout": "e96edb0d774247347ad4add24f6b12c76f66810afb3a7c5a0b0c7128347ac482",
}
SUITES = FIXTURES / "decisions"


def suite_path(settings: Mapping[str, Any]) -> Path:
    name = settings["suite"].strip().lower()
    if name not in FROZEN:
        raise DataError(f"There is no suite {name!r}. Choose default or holdout, or give a file with --s1a-data.")
    return unedited(SUITES / f"{name}.json")


def unedited(path: Path) -> Path:
    """Refuses a file that stands in a frozen suite's place or bears its id, and differs from it."""
    if not path.is_file():
        return path  # the reader has the words for this
    content = path.read_bytes().replace(b"\r\n", b"\n")  # git may check out CRLF
    for name, frozen in FROZEN.items():
        claims = path.resolve() == SUITES / f"{name}.json" or f'"pytest-s1a-{name}-1"'.encode() in content
        if claims and (found := hashlib.sha256(content).hexdigest()) != frozen:
            raise DataError(
                f"{path.name}: the frozen suite {name} was edited: its SHA-256 is {found[:12]}…, not {frozen[:12]}…. "
                "Restore it from git. To run changed cases, give a copy with another id by --s1a-data."
            )
    return path


DECISIONS = Scenario(
    "decisions",
    description="labelled choice, yes/no and score questions",
    episodes=1,
    timeout=1200,
    score_range=(0, 1),
    data=suite_path,
    settings={"suite": "default", **FILE_SETTINGS},
)
