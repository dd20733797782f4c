"""A tool's arguments or a JSON answer as choices, and the object that the picks make."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.values import is_number
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.schemas import UnknownSchema, alternatives, fits, listed_values

MAX_FIELDS = 64  # nested ones included; each is a question, and all go in one request
LEFT_OUT = object()
NONE_OF_THESE = "(none of these)"
GIVEN = "(given)"  # an object that could be null or left out
_NOTES = {NONE_OF_THESE: "It needs a value that isn't offered here.", GIVEN: "It has a value."}
_FILLED = "(filled)"
_MAX_SCALE = 11  # values of a range of whole numbers that are all offered, as from 0 to 10
_OF_ORDERED_LISTS = {"prefixItems", "contains"}
RANKING = re.compile(
    r"\b(?:rank|in (?:order of|descending|ascending|decreasing)|(?:sorted|ordered) (?:by|from))"
    r"|(?:best|likel\w+|relevant|important) first",
    re.IGNORECASE,
)
_COPIED_TYPES = ("string", "integer", "number")


class _Members(NamedTuple):
    values: Mapping[str, Any]  # by the last part of a child's name
    sizes: range


@dataclass(frozen=True)
class Field:
    path: tuple[str, ...]
    description: str
    values: Mapping[str, Any]  # by the key that a model picks
    notes: Mapping[str, str | None] = field(default_factory=dict)  # what the model is told of a key
    children: Sequence[Field] = ()  # the fields of the object that GIVEN stands for
    is_open: bool = False  # whether NONE_OF_THESE stands for a value that the chat model has to write
    null_is_left_out: bool = False
    members: _Members | None = None  # of a list, whose `children` say whether each is in it
    fill: Callable[[float], Any] | None = None  # from the decision's probability to a value that nobody needs

    @property
    def name(self) -> str:
        return ".".join(self.path)


class _TooManyFields(Exception):
    pass


def object_fields(
    schema: Mapping[str, Any], candidates: Candidates | None, form: AnswerForm, given: Container[str] = ()
) -> list[Field] | None:
    """List an object's fields but for those `given`, or return None if one has to be written whatever is picked."""
    try:
        whole, *others = alternatives(schema, schema)
        fields = _Reader(schema, candidates, form).object(whole, (), given)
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


def compose(fields: Sequence[Field], picked: Mapping[str, str], probability: float = 1.0) -> dict[str, Any] | None:
    """Return the object that the picked keys make, or None if a value is missing."""
    whole = {}
    for one in fields:
        key = picked.get(one.name)
        if key is None or (one.is_open and key == NONE_OF_THESE):
            return None
        value = one.fill(probability) if one.fill else one.values[key]
        if one.children and key == GIVEN:
            if (value := compose(one.children, picked, probability)) is None:
                return None
            if (
                one.members
                and len(value := [one.members.values[k] for k in value if value[k]]) not in one.members.sizes
            ):
                return None
        if value is not LEFT_OUT:
            whole[one.path[-1]] = value
    return whole


def keys_for(fields: Sequence[Field], values: Mapping[str, Any]) -> dict[str, str]:
    """Return the keys that stand for an object's values, as far as those are offered."""
    keys: dict[str, str] = {}
    for one in fields:
        value = values.get(one.path[-1], LEFT_OUT)
        if one.members:
            listed = isinstance(value, list) and set(map(canonical, value))
            value = value if listed is False else {k: canonical(v) in listed for k, v in one.members.values.items()}
        if one.fill:
            keys[one.name] = _FILLED
            continue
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


def comparable(fields: Sequence[Field], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return an object without the fields that are filled, and with each list of choices in one order."""
    kept = dict(values)
    for one in fields:
        value = kept.get(name := one.path[-1])
        if one.fill:
            kept.pop(name, None)
        elif one.members and isinstance(value, list):
            kept[name] = sorted(value, key=canonical)
        elif one.children and isinstance(value, dict):
            kept[name] = comparable(one.children, value)
    return kept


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
    form: AnswerForm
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
        logged = self.form.ranges.get(".".join(path))
        if self.form.fills(path) and (fill := next(filter(None, (_filler(one, logged) for one in branches)), None)):
            return Field(path, "", {_FILLED: None}, fill=fill)
        listed = []
        unlisted = []
        notes = {}
        for branch in branches:
            if not (values := self._values(branch, path)):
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
        members = self._members(unlisted, path)
        children = self._asked_of(members, path, description) if members else self._children(unlisted, path)
        is_open = bool(unlisted) and not children
        if children:
            by_key = {GIVEN: None, **by_key}
        elif is_open:
            by_key = self._with_copies(by_key, notes, unlisted, path, required)
        if not is_open + 1 <= len(by_key) <= MAX_OPTIONS:
            raise UnknownSchema
        return Field(path, description, by_key, notes | _NOTES, children, is_open, null_is_left_out, members)

    def _values(self, branch: Mapping[str, Any], path: tuple[str, ...]) -> list[Any]:
        """List what a scalar can be: by its schema, or else by the site's log."""
        if (listed := listed_values(branch)) is not None:
            return listed
        candidates = _scale(branch) or self.form.values.get(".".join(path), ())
        return [value for value in candidates if fits(value, branch)] if branch.get("type") != "array" else []

    def _members(self, unlisted: Sequence[Mapping[str, Any]], path: tuple[str, ...]) -> _Members | None:
        """Read a list whose items are choices. It is taken as a set, so a ranking is none."""
        match unlisted:
            case [{"type": "array", "items": Mapping() as items} as array] if not array.keys() & _OF_ORDERED_LISTS:
                found = [self._values(branch, path) for branch in alternatives(items, self.root)]
                least, most = array.get("minItems", 0), array.get("maxItems", MAX_FIELDS)
                order = list(self.form.values.get(".".join(path), ()))
                listed = [value for values in found for value in values]
                listed.sort(key=lambda value: order.index(value) if value in order else len(order))
                is_top = 1 < least == most or least >= max(len(listed), 2) if type(least) is type(most) is int else True
                is_ranking = (
                    is_top or ".".join(path) in self.form.ranked or RANKING.search(f"{path[-1]} {_about(array)}")
                )
                if all(found) and not is_ranking:
                    return _Members(_keyed(listed), range(least, most + 1))
        return None

    def _asked_of(self, members: _Members, path: tuple[str, ...], description: str) -> list[Field]:
        self.count += len(members.values)
        if self.count > MAX_FIELDS:
            raise _TooManyFields
        asked = {key: f'True if the list "{path[-1]}" has "{key}". {description}'.strip() for key in members.values}
        return [Field((*path, key), text, {"true": True, "false": False}) for key, text in asked.items()]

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


def _scale(branch: Mapping[str, Any]) -> Sequence[int]:
    """Return the whole numbers between a branch's bounds, if they are few."""
    low, high = (branch.get(f"exclusive{end.title()}", branch.get(end)) for end in ("minimum", "maximum"))
    if branch.get("type") != "integer" or not (is_number(low) and is_number(high)) or high - low > _MAX_SCALE + 1:
        return ()
    return range(math.floor(low), math.ceil(high) + 1)


def _filler(branch: Mapping[str, Any], logged: Sequence[float] | None) -> Callable[[float], Any] | None:
    """Return what gives a value that nobody needs: nothing, or the probability. None if the branch takes no such."""
    kind = branch.get("type")
    if listed_values(branch) is not None:
        return None
    if kind == "array" and not branch.get("minItems"):
        return lambda probability: []
    if kind == "string" and fits("", branch):
        return lambda probability: ""
    if kind not in ("number", "integer"):
        return None

    def bound(end: str, usual: float) -> float:
        return float(branch[end]) if is_number(branch.get(end)) else usual

    # Some SDKs move a number's bounds into its description, and then only the log shows its scale.
    least, most = logged or (0, 1)
    usual = (0, 1) if most <= 1 and kind == "number" else (0, 100) if 50 < most <= 100 else (least, most)
    low, high = bound("minimum", usual[0]), bound("maximum", usual[1])
    low = max(low, 0) if high > 0 else low

    def scaled(probability: float) -> float:
        value = low + probability * (high - low)
        return round(value) if kind == "integer" else round(value, 4)

    return scaled if all(fits(scaled(probability), branch) for probability in (0.0, 0.3217, 1.0)) else None


def _about(schema: Mapping[str, Any]) -> str:
    description = schema.get("description")
    return description if isinstance(description, str) else ""
