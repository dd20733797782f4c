"""Which of a tool's arguments are choices, and which are free text."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.turns.turn import Tool

LEFT_OUT = object()
_LEFT_OUT_KEY = "(not given)"
_MAX_DEPTH = 16  # a schema may refer to itself


@dataclass(frozen=True)
class Argument:
    name: str
    description: str
    values: Mapping[str, Any] | None  # by the key that a model picks; None for free text


def arguments_of(tool: Tool) -> list[Argument]:
    required = tool.parameters.get("required") or ()
    found = []
    for name, schema in (tool.parameters.get("properties") or {}).items():
        values = _values(schema, tool.parameters, _MAX_DEPTH)
        if values and name not in required:
            values = [*(value for value in values if value is not None), LEFT_OUT]
        description = schema.get("description") if isinstance(schema, Mapping) else None
        found.append(Argument(name, str(description or ""), _keyed(values) if values else None))
    return found


def takes_any_argument(tool: Tool) -> bool:
    """Whether it has arguments that its schema doesn't list by name."""
    schema = tool.parameters
    return not schema.get("properties") and any(
        schema.get(word) for word in ("additionalProperties", "patternProperties", "$ref", "anyOf", "oneOf", "allOf")
    )


def with_fixed(tool: Tool, fixed: Mapping[str, Any]) -> Tool:
    """The tool as the chat model is shown it: it sees what was decided, so that its text fits."""
    if not fixed:
        return tool
    properties = {}
    for name, schema in (tool.parameters.get("properties") or {}).items():
        if name not in fixed:
            properties[name] = schema
        elif fixed[name] is not LEFT_OUT:
            kind = {"type": "string"} if isinstance(fixed[name], str) else {}
            properties[name] = {**kind, "enum": [fixed[name]]}
    return replace(tool, parameters={**tool.parameters, "properties": properties})


def _values(schema: Any, root: Mapping[str, Any], depth: int) -> list[Any] | None:
    """Every value that `schema` allows, if it lists them."""
    if not isinstance(schema, Mapping) or not depth:
        return None
    if "const" in schema:
        return [schema["const"]]
    if isinstance(schema.get("enum"), list | tuple):
        return list(schema["enum"])
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root
        for part in reference.removeprefix("#/").split("/"):
            target = target.get(part) if isinstance(target, Mapping) else None
        return _values(target, root, depth - 1)
    if len(schema.get("allOf") or ()) == 1:
        return _values(schema["allOf"][0], root, depth - 1)
    kind = schema.get("type")
    branches = [{"type": one} for one in kind] if isinstance(kind, list) else schema.get("anyOf") or schema.get("oneOf")
    if not branches:
        return [True, False] if kind == "boolean" else [None] if kind == "null" else None
    values = []
    for branch in branches:
        if (more := _values(branch, root, depth - 1)) is None:
            return None
        values += more
    return values


def _keyed(values: list[Any]) -> dict[str, Any] | None:
    """None if no question can offer them: there are too many, or two read alike, as 1 and "1" do."""
    keyed: dict[str, Any] = {}
    for value in values:
        if value is LEFT_OUT:
            key = _LEFT_OUT_KEY
        else:
            key = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
        if keyed.setdefault(key, value) != value:
            return None
    return keyed if len(keyed) <= MAX_OPTIONS else None
