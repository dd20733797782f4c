"""Linear heads on an encoder's vectors, and the JSON file that holds them. Predicting needs numpy alone."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.questions import Question
from pytest_s1a.core.text import digest, printable

MAX_FILE_BYTES = 256 * 2**20  # a head of 77 labels takes 0.25 MB
_AGAIN = "Restore it, or fit the heads again with s1a audit --write."


class Head(msgspec.Struct, frozen=True, dict=True):
    """A row of `weights` and a bias for each of the options that it met while learning."""

    options: list[str]
    weights: list[list[float]]
    biases: list[float]

    @cached_property
    def _matrix(self) -> NDArray[np.float64]:
        return np.array(self.weights)

    def probabilities(self, vector: NDArray[np.float32], question: Question) -> list[float]:
        logits = (self._matrix * vector).sum(axis=1) + self.biases
        odds = np.exp(logits - logits.max())
        known = dict(zip(self.options, (odds / odds.sum()).tolist(), strict=True))
        return [known.get(key, 0.0) for key in question.options]

    def fits(self, dimensions: int) -> bool:
        is_whole = 0 < len(self.options) == len(self.weights) == len(self.biases)
        return is_whole and all(len(row) == dimensions for row in self.weights)


class SiteHeads(msgspec.Struct, frozen=True):
    """One site's heads. `seen` has a digest of each text learnt."""

    by_question: dict[str, Head]
    seen: list[str] = []

    def get(self, name: str, question: Question) -> Head | None:
        return self.by_question.get(question_key(name, question))


class _File(msgspec.Struct):
    format: Literal[1]
    encoder: dict[str, Any]
    sites: dict[str, SiteHeads]


@dataclass(frozen=True)
class Heads:
    """`encoder` is the identity of the encoder whose vectors they were fitted on."""

    encoder: Mapping[str, Any]
    by_site: Mapping[str, SiteHeads]

    def dump(self) -> bytes:
        return msgspec.json.encode(_File(1, dict(self.encoder), dict(self.by_site))) + b"\n"


def question_key(name: str, question: Question) -> str:
    return digest(json.dumps([name, question.instructions, sorted(question.options)]))[:16]


def read_heads(path: Path, encoder: Mapping[str, Any], dimensions: int) -> Heads:
    where = printable(str(path))
    try:
        facts = path.stat()
        if facts.st_size > MAX_FILE_BYTES or not path.is_file():
            raise SetupError(f"{where} is no file of heads, or is over {MAX_FILE_BYTES // 2**20} MB. {_AGAIN}")
        file = _read(path, facts.st_mtime_ns, facts.st_size)
    except OSError as error:
        raise SetupError(f"{where}: {error.strerror}. Check the setting heads.") from None
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise SetupError(f"{where} is damaged: {printable(str(error), 120)}. {_AGAIN}") from None
    if differing := [key for key, value in encoder.items() if file.encoder.get(key) != value]:
        was, now = (printable(str(one.get(differing[0])), 80) for one in (file.encoder, encoder))
        raise SetupError(
            f"{where} was fitted on an encoder whose {differing[0]} is {was}, and this one's is {now}. "
            "Use that encoder, or fit the heads again with s1a audit --write."
        )
    if not all(head.fits(dimensions) for site in file.sites.values() for head in site.by_question.values()):
        raise SetupError(f"{where} is damaged: a head has the wrong size. {_AGAIN}")
    return Heads(file.encoder, file.sites)


@lru_cache(maxsize=4)
def _read(path: Path, *_version: int) -> _File:
    """Once, and not for each episode."""
    return msgspec.json.decode(path.read_bytes(), type=_File)
