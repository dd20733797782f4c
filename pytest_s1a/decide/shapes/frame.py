"""An answer that no schema governs, whose fields stand in a fixed frame: tags, headings, or JSON alone."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_s1a.core.values import is_too_deep
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.fields import Field, canonical, comparable, object_fields
from pytest_s1a.decide.shapes.label import fold
from pytest_s1a.decide.turn import Move, SiteSettings, Turn
from pytest_s1a.wires.message import Message, parse_arguments

ANSWER_FIELD = "answer"  # what no marker names
_LEADING_FIELD = "reasoning"  # what comes before the first marker
_FENCE = re.compile(r"(```\w*\s*)(.*?)(\s*```)", re.DOTALL)
_MARKER = re.compile(
    r"(?P<closing></[\w-]{1,40}>)|<(?P<tag>[^\W\d][\w-]{0,40})>|\[\[ ## (?P<dspy>\w{1,40}) ## \]\]"
    r"|^```\w*$|^(?:\*\*|#+ )?(?P<heading>[^\W\d][\w '’-]{0,60}?)(?:\*\*)?[:：](?:\*\*)?(?!//)",
    re.MULTILINE,
)
# What stands around a value without being a part of it, as in "[[4]]", "98%" and "4/5".
_DECORATED = re.compile(r"(?P<value>-?[\d.]+)(?: ?%| ?/ ?\d+)|\[\[(?P<inner>[^\[\]{},\"]+)\]\]")
_SLOT = re.compile(r"\{([^{}]+)\}")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,15})(?:\.\d{1,17})?")


class Framed(NamedTuple):
    frame: str
    values: dict[str, Any]


def detect(turn: Turn, site: SiteSettings, candidates: Candidates | None) -> Frame | None:
    form = site.form
    if turn.tools or form.frame is None or form.schema is None:
        return None
    fields = object_fields(form.schema, None, form)
    return None if fields is None else Frame(fields, form.frame)


def markers(text: str) -> list[str]:
    """List what could be a frame's markers in a text."""
    return [marker[0] for marker in _MARKER.finditer(text)]


def take_apart(text: str, known: Collection[str]) -> Framed | None:
    """Return an answer's frame and its fields' values, going by the `known` markers. None if it has no frame."""
    text = text.strip()
    fence = _FENCE.fullmatch(text)
    if isinstance(value := _value(fence[2] if fence else text), dict | list) and not _DECORATED.fullmatch(text):
        return Framed(
            f"{fence[1]}{{{ANSWER_FIELD}}}{fence[3]}" if fence else f"{{{ANSWER_FIELD}}}", {ANSWER_FIELD: value}
        )
    if not (found := [marker for marker in _MARKER.finditer(text) if marker[0] in known]):
        return _by_last_line(text)
    starts = [0, *(marker.end() for marker in found)]
    ends = [*(marker.start() for marker in found), len(text)]
    frame = ""
    values: dict[str, Any] = {}
    for marker, start, end in zip([None, *found], starts, ends, strict=True):
        between = text[start:end]
        if said := between.strip():
            if (name := _name_after(marker)) in values:
                return None
            decorated = _DECORATED.fullmatch(said)
            said = decorated["value"] or decorated["inner"] if decorated else said
            values[name] = _value(said)
            between = between.replace(said, f"{{{name}}}", 1)
        frame += (marker[0] if marker else "") + between
    return Framed(frame, values) if values else None


def _by_last_line(text: str) -> Framed | None:
    before, _, last = text.rpartition("\n")
    if not before:
        return None
    frame = f"{{{_LEADING_FIELD}}}{before[len(before.rstrip()) :]}\n{{{ANSWER_FIELD}}}"
    return Framed(frame, {_LEADING_FIELD: before.rstrip(), ANSWER_FIELD: _value(last.strip())})


def _name_after(marker: re.Match[str] | None) -> str:
    if marker is None:
        return _LEADING_FIELD
    name = marker["tag"] or marker["dspy"] or marker["heading"] or ANSWER_FIELD
    return "_".join(name.lower().split()) if marker["heading"] else name


def _value(text: str) -> Any:
    """Read a slot's text as JSON if it is an object, a list or a number, and otherwise leave it text."""
    if text[:1] in ("{", "[") or _NUMBER.fullmatch(text):
        wrapped = parse_arguments(f'{{"": {text}}}')
        return wrapped[""] if wrapped and len(wrapped) == 1 and not is_too_deep(wrapped) else text
    return text


@dataclass(frozen=True)
class Frame:
    fields: Sequence[Field]
    frame: str

    def instructions(self, field: Field) -> str:
        asked = f'An assistant follows these instructions, and now answers. What is the "{field.name}" in its answer?'
        return f"{asked} {field.description}".strip()

    def render(self, values: Mapping[str, Any]) -> Move:
        def written(slot: re.Match[str]) -> str:
            value = values.get(slot[1], "")
            return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

        return Move(text=_SLOT.sub(written, self.frame))

    def read(self, reply: Message) -> Mapping[str, Any] | None:
        if reply.calls:
            return None
        # With nothing before it, a last line is all of the reply.
        framed = take_apart(reply.text, markers(self.frame)) or Framed("", {ANSWER_FIELD: _value(reply.text.strip())})
        if not framed.frame and (markers(self.frame) or f"{{{_LEADING_FIELD}}}" not in self.frame):
            return None
        spelled = {(one.name, fold(key)): value for one in self.fields for key, value in one.values.items()}
        return {
            name: spelled.get((name, fold.__wrapped__(value)), value) if isinstance(value, str) else value
            for name, value in framed.values.items()
        }

    def compared(self, values: Mapping[str, Any]) -> str:
        kept = comparable(self.fields, values)
        only = next(iter(kept.values())) if len(kept) == 1 else kept
        return only if isinstance(only, str) else canonical(only)
