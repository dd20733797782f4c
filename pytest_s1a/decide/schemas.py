"""As much of JSON Schema as says which values a field can take."""

from __future__ import annotations

import ipaddress
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time
from fractions import Fraction
from functools import lru_cache
from typing import Any

from pytest_s1a.core.values import is_number

MAX_DEPTH = 16  # a schema may refer to itself
MAX_PARTS = 2_000  # read for one field: references can make a short schema very wide

# Fields are picked one by one, so nothing would hold the whole to these.
_NOT_FOLLOWED = (
    *("not", "if", "allOf", "dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef", "$recursiveRef"),
    *("minProperties", "maxProperties", "patternProperties", "propertyNames"),
)
_ANNOTATIONS = ("title", "description", "default", "examples", "$defs", "definitions", "$schema", "$id")
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "object": (dict,),
    "array": (list,),
}
_LENGTHS = {"minLength": operator.ge, "maxLength": operator.le}
_BOUNDS: dict[str, Callable[[Any, Any], bool]] = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
    "multipleOf": lambda value, step: bool(step) and not Fraction(str(value)) % Fraction(str(step)),
}
_FORMATS: dict[str, Callable[[str], object]] = {
    "date": lambda text: re.fullmatch(r"\d{4}-\d\d-\d\d", text) and date.fromisoformat(text),
    "date-time": lambda text: re.match(r"\d{4}-\d\d-\d\dT\d\d:", text) and datetime.fromisoformat(text),
    "time": lambda text: re.match(r"\d\d:\d\d", text) and time.fromisoformat(text),
    "duration": re.compile(r"P[\dYMWD]*(T[\d.HMS]+)?(?<!P)").fullmatch,
    "email": re.compile(r"[^\s@]+@[^\s@]+\.[^\s@]+").fullmatch,
    "uri": re.compile(r"[a-zA-Z][a-zA-Z\d+.-]*:\S+").fullmatch,
    "uuid": re.compile(r"[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}").fullmatch,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
}


class UnknownSchema(Exception):
    """It is malformed, too large, or says something that isn't followed here."""


def referred_to(reference: str, root: Mapping[str, Any]) -> Any:
    """Return what a `$ref` names within `root`, or None. No other document is fetched."""
    target: Any = root
    for part in reference.removeprefix("#/").split("/"):
        target = target.get(part) if isinstance(target, Mapping) else None
    return target


def alternatives(schema: Any, root: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return `schema` as a list of schemas, each with at most one type and no reference or union of its own."""
    return list(_alternatives(schema, root, MAX_DEPTH, iter(range(MAX_PARTS))))


def _alternatives(schema: Any, root: Mapping[str, Any], depth: int, parts: Iterator[int]) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, Mapping) or not depth or next(parts, None) is None:
        raise UnknownSchema
    rest = dict(schema)
    branches: Any
    if isinstance(rest.get("$ref"), str):
        branches = [referred_to(rest.pop("$ref"), root)]
    elif isinstance(rest.get("allOf"), list) and len(rest["allOf"]) == 1:
        branches = rest.pop("allOf")
    elif "anyOf" in rest or "oneOf" in rest:
        branches = rest.pop("anyOf" if "anyOf" in rest else "oneOf")
    elif isinstance(rest.get("type"), list):
        kinds = rest.pop("type")
        values = rest.get("enum")
        lacks_null = isinstance(values, list) and None not in values
        branches = [{"type": kind} for kind in kinds if kind != "null" or not lacks_null]
    elif "$ref" in rest or any(word in rest for word in _NOT_FOLLOWED) or rest.get("type") not in (None, *_TYPES):
        raise UnknownSchema
    else:
        yield rest
        return
    if not isinstance(branches, list) or not branches:
        raise UnknownSchema
    for branch in branches:
        if not isinstance(branch, Mapping) or any(
            rest[word] != branch[word] for word in rest.keys() & branch.keys() if word not in _ANNOTATIONS
        ):
            raise UnknownSchema
        is_named_value = "const" in branch and len(branches) > 1  # its description is that value's own
        merged = {**rest, **branch} if is_named_value else {**branch, **rest}
        yield from _alternatives(merged, root, depth - 1, parts)


def listed_values(alternative: Mapping[str, Any]) -> list[Any] | None:
    """List every value that it allows, or return None if it doesn't list them."""
    kind = alternative.get("type")
    if "const" in alternative:
        values = [alternative["const"]]
    elif "enum" in alternative:
        values = alternative["enum"]
    elif kind in ("boolean", "null"):
        values = [True, False] if kind == "boolean" else [None]
    else:
        return None
    if not isinstance(values, list | tuple) or not (allowed := [one for one in values if fits(one, alternative)]):
        raise UnknownSchema
    return allowed


def fits(value: Any, alternative: Mapping[str, Any]) -> bool:
    """Tell whether a scalar has the type, and keeps the bounds, the format and the pattern."""
    if (kind := alternative.get("type")) and type(value) not in _TYPES[kind]:
        return False
    if isinstance(value, str):
        return (
            _keeps(len(value), _LENGTHS, alternative)
            and _has_format(value, alternative.get("format"))
            and ("pattern" not in alternative or _matcher(str(alternative["pattern"]))(value))
        )
    return type(value) not in (int, float) or _keeps(value, _BOUNDS, alternative)


def _keeps(number: float, limits: Mapping[str, Callable[[Any, Any], bool]], alternative: Mapping[str, Any]) -> bool:
    return all(
        is_number(alternative[word], most=float("inf")) and holds(number, alternative[word])
        for word, holds in limits.items()
        if word in alternative
    )


def _has_format(text: str, name: Any) -> bool:
    try:
        return str(name) not in _FORMATS or bool(_FORMATS[name](text))
    except ValueError:
        return False


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Compile a pattern for Rust's engine, which takes linear time on any text. One that it refuses matches nothing."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except (SchemaError, ValueError):
        return lambda text: False
