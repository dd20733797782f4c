"""A tool's arguments or a JSON answer as choices, and the object that the picks make."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.decide.arguments import LEFT_OUT, key_of, keyed, takes_any_argument
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.schemas import UnknownSchema, alternatives, fits, listed_values
from pytest_s1a.decide.turn import Tool

MAX_FIELDS = 64  # nested ones included; each is a question, and all go in one request
NONE_OF_THESE = "(none of these)"
GIVEN = "(given)"  # an object that could be null or left out
_NOTES = {NONE_OF_THESE: "It needs a value that isn't offered here.", GIVEN: "It has a value."}
_COPIED_TYPES = ("string", "integer", "number")


@dataclass(frozen=True)
class Field:
    path: tuple[str, ...]
    description: str
    values: Mapping[str, Any]  # by the key that a model picks
    notes: Mapping[str, str] = field(default_factory=dict)  # what the model is told of a key
    children: Sequence[Field] = ()  # the fields of the object that GIVEN stands for
    is_open: bool = False  # whether NONE_OF_THESE stands for a value that the chat model has to write
    null_is_left_out: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_listed(self) -> bool:
        """Whether the schema lists all its values."""
        return not self.is_open and not self.children


class _TooManyFields(Exception):
    pass


def tool_fields(tool: Tool, candidates: Candidates | None, given: Container[str] = ()) -> list[Field] | None:
    """None if the chat model has to write one of them whatever is picked. Without `candidates`, nothing is copied."""
    schema = tool.parameters
    if not schema.get("properties") and not schema.get("required") and not takes_any_argument(tool):
        return []
    return answer_fields(schema, candidates, given)


def answer_fields(
    schema: Mapping[str, Any], candidates: Candidates | None, given: Container[str] = ()
) -> list[Field] | None:
    try:
        whole, *others = alternatives(schema, schema)
        fields = _Reader(schema, candidates).object(whole, (), given)
    except (UnknownSchema, _TooManyFields):
        return None
    names = [one.name for one in flatten(fields)]
    return None if others or len(set(names)) < len(names) else fields


def flatten(fields: Sequence[Field], picked: Mapping[str, str] | None = None) -> list[Field]:
    """With the nested ones: all, or those of the objects that `picked` gives."""
    found = []
    for one in fields:
        found += [one, *(flatten(one.children, picked) if picked is None or picked[one.name] == GIVEN else ())]
    return found


def compose(fields: Sequence[Field], picked: Mapping[str, str]) -> dict[str, Any] | None:
    """None if a value is missing."""
    whole = {}
    for one in fields:
        key = picked[one.name]
        if one.is_open and key == NONE_OF_THESE:
            return None
        value = one.values[key]
        if one.children and key == GIVEN and (value := compose(one.children, picked)) is None:
            return None
        if value is not LEFT_OUT:
            whole[one.path[-1]] = value
    return whole


@dataclass
class _Reader:
    """Its methods raise UnknownSchema for what only the chat model can write."""

    root: Mapping[str, Any]
    candidates: Candidates | None
    count: int = 0

    def object(self, schema: Mapping[str, Any], path: tuple[str, ...], given: Container[str] = ()) -> list[Field]:
        properties, required = schema.get("properties"), schema.get("required") or []
        if schema.get("type") not in (None, "object") or not isinstance(properties, Mapping) or not properties:
            raise UnknownSchema
        if not isinstance(required, list | tuple) or any(str(name) not in properties for name in required):
            raise UnknownSchema
        if "enum" in schema or "const" in schema:
            raise UnknownSchema
        return [
            self._field(one, (*path, name), name in required) for name, one in properties.items() if name not in given
        ]

    def _field(self, schema: Any, path: tuple[str, ...], required: bool) -> Field:
        self.count += 1
        if self.count > MAX_FIELDS:
            raise _TooManyFields
        branches = alternatives(schema, self.root)
        listed, unlisted, notes = [], [], {}
        for branch in branches:
            if (values := listed_values(branch)) is None:
                unlisted.append(branch)
                continue
            listed += values
            if "const" in branch and len(branches) > 1 and _about(branch) != _about(schema):
                notes[key_of(branch["const"])] = _about(branch)
        null_is_left_out = not required and any(branch.get("default", LEFT_OUT) is None for branch in branches)
        if not required:
            listed = [*(value for value in listed if value is not None or not null_is_left_out), LEFT_OUT]
        if (by_key := keyed(listed)) is None or (unlisted and by_key.keys() & _NOTES.keys()):
            raise UnknownSchema

        description = _about(schema) or ("" if notes else _about(branches[0]))
        children = self._children(unlisted, path)
        is_open = bool(unlisted) and not children
        if children:
            by_key = {GIVEN: None, **by_key}
        elif is_open:
            by_key = self._with_copies(by_key, notes, unlisted, path, required)
        if not is_open + 1 <= len(by_key) <= MAX_OPTIONS:
            raise UnknownSchema
        return Field(path, description, by_key, notes | _NOTES, children, is_open, null_is_left_out)

    def _children(self, unlisted: Sequence[Mapping[str, Any]], path: tuple[str, ...]) -> list[Field]:
        try:
            return self.object(unlisted[0], path) if len(unlisted) == 1 else []
        except UnknownSchema:
            return []

    def _with_copies(
        self,
        listed: Mapping[str, Any],
        notes: dict[str, str],
        unlisted: Sequence[Mapping[str, Any]],
        path: tuple[str, ...],
        required: bool,
    ) -> dict[str, Any]:
        if self.candidates is None:
            raise UnknownSchema
        scalars = [branch for branch in unlisted if branch.get("type") in _COPIED_TYPES]
        offers = self.candidates.offer(path[-1], scalars)
        if required:  # a strict schema requires every field, so a default has to be written out
            defaults = (one for one in scalars if "default" in one and fits(one["default"], one))
            offers += [(one["default"], "The default.") for one in defaults]
        copies: dict[str, Any] = {}
        for value, context in offers:
            if (key := key_of(value)) not in (*copies, *listed, *_NOTES, key_of(LEFT_OUT)):
                copies[key], notes[key] = value, context
        return {**copies, **listed, NONE_OF_THESE: None}


def _about(schema: Mapping[str, Any]) -> str:
    description = schema.get("description")
    return description if isinstance(description, str) else ""
