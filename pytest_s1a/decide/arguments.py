"""Which of a tool's arguments are choices, and which are free text."""

from __future__ import annotations

import json
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.decide.schemas import MAX_DEPTH, MAX_PARTS, referred_to
from pytest_s1a.decide.turn import Tool

LEFT_OUT = object()
_LEFT_OUT_KEY = "(not given)"
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


@dataclass(frozen=True)
class Argument:
    name: str
    description: str
    values: Mapping[str, Any] | None  # by the key that a model picks; None for free text


def arguments_of(tool: Tool) -> list[Argument]:
    if _is_malformed(tool.parameters):
        return []
    required = tool.parameters.get("required") or ()
    found = []
    for name, schema in (tool.parameters.get("properties") or {}).items():
        values = _values(schema, tool.parameters, MAX_DEPTH, iter(range(MAX_PARTS)))
        if values and name not in required:
            values = [*(value for value in values if value is not None), LEFT_OUT]
        description = schema.get("description") if isinstance(schema, Mapping) else None
        found.append(Argument(name, str(description or ""), keyed(values) if values else None))
    return found


def takes_any_argument(tool: Tool) -> bool:
    """Whether it has arguments that its schema doesn't list by name."""
    schema = tool.parameters
    words = ("additionalProperties", "patternProperties", "$ref", "anyOf", "oneOf", "allOf")
    return _is_malformed(schema) or (not schema.get("properties") and any(map(schema.get, words)))


def _is_malformed(schema: Mapping[str, Any]) -> bool:
    properties, required = schema.get("properties") or {}, schema.get("required") or ()
    return not isinstance(properties, Mapping) or not isinstance(required, Container)


def with_fixed(tool: Tool, fixed: Mapping[str, Any]) -> Tool:
    """The tool as the chat model is shown it: it sees what was decided, so that its text fits."""
    if not fixed or _is_malformed(tool.parameters):
        return tool
    properties = {}
    for name, schema in (tool.parameters.get("properties") or {}).items():
        if name not in fixed:
            properties[name] = schema
        elif tool.strict and fixed[name] is not LEFT_OUT:  # a provider refuses a strict schema without a type
            typed = _JSON_TYPES.get(type(fixed[name]))
            properties[name] = {"type": typed, "enum": [fixed[name]]} if typed else schema
        elif fixed[name] is not LEFT_OUT:
            kind = {"type": "string"} if isinstance(fixed[name], str) else {}
            properties[name] = {**kind, "enum": [fixed[name]]}
    return replace(tool, parameters={**tool.parameters, "properties": properties})


def _values(schema: Any, root: Mapping[str, Any], depth: int, parts: Iterator[int]) -> list[Any] | None:
    """Every value that `schema` allows, if it lists them."""
    if not isinstance(schema, Mapping) or not depth or next(parts, None) is None:
        return None
    if "const" in schema:
        return [schema["const"]]
    if isinstance(schema.get("enum"), list | tuple):
        return list(schema["enum"])
    if isinstance(reference := schema.get("$ref"), str):
        return _values(referred_to(reference, root), root, depth - 1, parts)
    if isinstance(schema.get("allOf"), list | tuple) and len(schema["allOf"]) == 1:
        return _values(schema["allOf"][0], root, depth - 1, parts)
    kind = schema.get("type")
    branches = [{"type": one} for one in kind] if isinstance(kind, list) else schema.get("anyOf") or schema.get("oneOf")
    if not branches or not isinstance(branches, list | tuple):
        return [True, False] if kind == "boolean" else [None] if kind == "null" else None
    values = []
    for branch in branches:
        if (more := _values(branch, root, depth - 1, parts)) is None:
            return None
        values += more
    return values


def key_of(value: Any) -> str:
    if value is LEFT_OUT:
        return _LEFT_OUT_KEY
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def keyed(values: list[Any]) -> dict[str, Any] | None:
    """None if no question can offer them: there are too many, or two read alike, as 1 and "1" do."""
    by_key: dict[str, Any] = {}
    for value in values:
        if by_key.setdefault(key_of(value), value) != value:
            return None
    return by_key if len(by_key) <= MAX_OPTIONS else None
