"""A plain answer that is one of a site's few labels."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.fields import Field
from pytest_s1a.decide.turn import Move, SiteSettings, Turn
from pytest_s1a.wires.message import Message

_FIELD = "label"
_AROUND = " \"'`*“”‘’«»"


def detect(turn: Turn, site: SiteSettings, candidates: Candidates | None) -> Label | None:
    is_plain = not turn.tools and (turn.request.get("response_format") or {}) in ({}, {"type": "text"})
    if not is_plain or not 0 < len(site.labels) <= MAX_OPTIONS:
        return None
    notes = site.labels if isinstance(site.labels, Mapping) else {}
    return Label([Field((_FIELD,), "", {label: label for label in site.labels}, notes)])


@lru_cache(maxsize=4096)
def fold(answer: str) -> str:
    """Make one label of "Billing.", "billing" and "**BILLING**". "C#" and "C++" stay apart, as do "1" and "-1"."""
    text = " ".join(unicodedata.normalize("NFKC", answer).casefold().split())
    return text.lstrip(_AROUND).rstrip(_AROUND + ".!。") or text


@dataclass(frozen=True)
class Label:
    fields: Sequence[Field]

    def instructions(self, field: Field) -> str:
        return "An assistant follows these instructions, and this is its conversation so far. What does it answer?"

    def render(self, values: Mapping[str, Any]) -> Move:
        return Move(text=values[_FIELD])

    def read(self, reply: Message) -> Mapping[str, Any] | None:
        said = None if reply.calls else fold.__wrapped__(reply.text)  # only labels are worth keeping
        return next(({_FIELD: label} for label in self.fields[0].values if fold(label) == said), None)

    def compared(self, values: Mapping[str, Any]) -> str:
        return str(values[_FIELD])
