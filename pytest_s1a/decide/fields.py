"""A tool's arguments or a JSON answer as choices, and the object that the picks make."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.schemas import UnknownSchema, alternatives, fits, listed_values

MAX_FIELDS = 64  # nested ones included; each is a question, and all go in one request
LEFT_OUT = object()
NONE_OF_THESE = "(none of these)"
GIVEN = "(given)"  # an object that could be null or left out
_NOTES = {NONE_OF_THESE: "It needs a value that isn't offered here.", GIVEN: "It has a value."}
_COPIED_TYPES = ("string", "integer", "number")


@dataclass(frozen=True)
class Field:
    path: tuple[str, ...]
    description: str
    values: Mapping[str, Any]  # by the key that a model picks
    notes: Mapping[str, str | None] = field(default_factory=dict)  # what the model is told of a key
    children: Sequence[Field] = ()  # the fields of the object that GIVEN stands for
    is_open: bool = False  # whether NONE_OF_THESE stands for a value that the chat model has to write
    null_is_left_out: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.path)


class _TooManyFields(Exception):
    pass


def object_fields(
    schema: Mapping[str, Any], candidates: Candidates | None, given: Container[str] = ()
) -> list[Field] | None:
    """List an object's fields but for those `given`, or return None if one has to be written whatever is picked."""
    try:
        whole, *others = alternatives(schema, schema)
        fields = _Reader(schema, candidates).object(whole, (), given)
    except (UnknownSchema, _TooManyFields):
        return None
    names = [one.name for one in flatten(fields)]
    return None if others or len(set(names)) < len(names) else fields


def flatten(fields: Sequence[Field], picked: Mapping[str, str] | None = None) -> list[Field]:
    """List the fields with the nested ones: all, or those of the objects that `picked` gives."""
    found = []
    for one in fields:
        found += [one, *(flatten(one.children, picked) if picked is None or picked.get(one.name) == GIVEN else ())]
    return found


def compose(fields: Sequence[Field], picked: Mapping[str, str]) -> dict[str, Any] | None:
    """Return the object that the picked keys make, or None if a value is missing."""
    whole = {}
    for one in fields:
        key = picked.get(one.name)
        if key is None or (one.is_open and key == NONE_OF_THESE):
            return None
        value = one.values[key]
        if one.children and key == GIVEN and (value := compose(one.children, picked)) is None:
            return None
        if value is not LEFT_OUT:
            whole[one.path[-1]] = value
    return whole


def keys_for(fields: Sequence[Field], values: Mapping[str, Any]) -> dict[str, str]:
    """Return the keys that stand for an object's values, as far as those are offered."""
    keys: dict[str, str] = {}
    for one in fields:
        value = values.get(one.path[-1], LEFT_OUT)
        if one.children and isinstance(value, dict):
            keys |= {one.name: GIVEN, **keys_for(one.children, value)}
            continue
        is_left_out = value is LEFT_OUT or (value is None and one.null_is_left_out)
        placeholder = NONE_OF_THESE if one.is_open else GIVEN if one.children else None
        for key, offered in one.values.items():
            is_same = is_left_out if offered is LEFT_OUT else value is not LEFT_OUT and _is_same(offered, value)
            if is_same and key != placeholder:
                keys.setdefault(one.name, key)
    return keys


def canonical(value: Any) -> str:
    """Return a value as JSON in which 1 is 1.0, a null field is one that is left out, and keys are in order."""
    return json.dumps(_plain(value), ensure_ascii=False, sort_keys=True)


def _is_same(one: Any, other: Any) -> bool:
    return one == other if isinstance(one, str) else canonical(one) == canonical(other)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _key_of(value: Any) -> str:
    if value is LEFT_OUT:
        return "(not given)"
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _keyed(values: list[Any]) -> dict[str, Any]:
    """Return the values by their keys. Raises UnknownSchema if two read alike, as 1 and "1" do."""
    by_key: dict[str, Any] = {}
    for value in values:
        if by_key.setdefault(_key_of(value), value) != value:
            raise UnknownSchema
    return by_key


@dataclass
class _Reader:
    """It reads a schema's fields. Its methods raise UnknownSchema for what only the chat model can write."""

    root: Mapping[str, Any]
    candidates: Candidates | None
    count: int = 0

    def object(self, schema: Mapping[str, Any], path: tuple[str, ...], given: Container[str] = ()) -> list[Field]:
        properties = schema.get("properties")
        required = schema.get("required") or []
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
        listed = []
        unlisted = []
        notes = {}
        for branch in branches:
            if (values := listed_values(branch)) is None:
                unlisted.append(branch)
                continue
            listed += values
            if "const" in branch and len(branches) > 1 and _about(branch) != _about(schema):
                notes[_key_of(branch["const"])] = _about(branch)
        null_is_left_out = not required and any(branch.get("default", LEFT_OUT) is None for branch in branches)
        if not required:
            listed = [*(value for value in listed if value is not None or not null_is_left_out), LEFT_OUT]
        by_key = _keyed(listed)
        if unlisted and by_key.keys() & _NOTES.keys():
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
            if (key := _key_of(value)) not in (*copies, *listed, *_NOTES, _key_of(LEFT_OUT)):
                copies[key] = value
                notes[key] = context
        return {**copies, **listed, NONE_OF_THESE: None}


def _about(schema: Mapping[str, Any]) -> str:
    description = schema.get("description")
    return description if isinstance(description, str) else ""
