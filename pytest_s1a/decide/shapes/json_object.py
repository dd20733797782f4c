"""An answer that is a JSON object under a schema."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_s1a.core.values import is_too_deep
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.fields import Field, canonical, comparable, object_fields
from pytest_s1a.decide.turn import Move, SiteSettings, Turn
from pytest_s1a.wires.message import Message, parse_arguments


def detect(turn: Turn, site: SiteSettings, candidates: Candidates | None) -> JsonObject | None:
    if turn.schema is None or (fields := object_fields(turn.schema, candidates, site.form)) is None:
        return None
    about = turn.schema.get("description")
    return JsonObject(fields, about if isinstance(about, str) else "")


@dataclass(frozen=True)
class JsonObject:
    fields: Sequence[Field]
    description: str

    def instructions(self, field: Field) -> str:
        parts = ["The agent now gives its answer.", self.description, f'What should its field "{field.name}" be?']
        return " ".join(filter(None, [*parts, field.description]))

    def render(self, values: Mapping[str, Any]) -> Move:
        return Move(text=json.dumps(values, ensure_ascii=False))

    def read(self, reply: Message) -> Mapping[str, Any] | None:
        values = None if reply.calls or not reply.text else parse_arguments(reply.text)
        return None if is_too_deep(values) else values

    def compared(self, values: Mapping[str, Any]) -> str:
        return canonical(comparable(self.fields, values))
