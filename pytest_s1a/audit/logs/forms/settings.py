"""Tools, the choice among them and the answer's schema, as frameworks and tracers write them."""

from __future__ import annotations

from typing import Any

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.values import decoded, first
from pytest_s1a.wires.wire import Json

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_DECLARATIONS = ("functionDeclarations", "function_declarations")  # Gemini's tool is a list of functions
_CHOICES = {"any": "required", "tool": "function"}
# An inlined definition may refer to others, so a schema can double with each of them.
_MAX_INLINED = 10_000


def is_tool(value: Any) -> bool:
    """Tell whether a value defines a function, in any form."""
    if not isinstance(value, dict):
        return False
    is_flat = "name" in value and not value.keys().isdisjoint(_SCHEMA_KEYS)
    return is_flat or value.get("type") == "function" or not value.keys().isdisjoint((*_DECLARATIONS, "toolSpec"))


def tools_of(listed: Any) -> tuple[list[Json], tuple[str, ...]]:
    """Translate a list of tools, and name those that the provider runs."""
    tools: list[Json] = []
    lost = []
    for given in listed or ():
        kind = given.get("type")
        if declared := first(given, *_DECLARATIONS):
            tools += map(_function, declared)
        elif kind == "function" or "input_schema" in given or (kind is None and _has_function(given)):
            tools.append(_function(first(given, "function", "toolSpec") or given))
        else:
            lost.append(f"tools: {kind or min(given)}")
    # Some tracers give only the names. Those say nothing of what a tool takes.
    has_more = any(tool["function"]["description"] or tool["function"]["parameters"] for tool in tools)
    return tools if has_more else [], tuple(lost)


def tool_choice_of(given: Any) -> Any:
    choice = decoded(given)
    if not isinstance(choice, dict):
        return _CHOICES.get(choice, choice)
    kind = _CHOICES.get(choice["type"], choice["type"])
    if kind == "function":
        return {"type": kind, kind: {"name": first(choice.get(kind, choice), "name", "toolName")}}
    return kind if kind in ("auto", "none", "required") else choice


def response_format_of(given: Any) -> Json | None:
    """Translate the format of an answer: one of either of OpenAI's APIs, or a bare schema."""
    form = decoded(given)
    if not form:
        return None
    if not isinstance(form, dict):
        raise LeftOut("unsupported")
    if form.get("type") in ("text", "json_object") or "json_schema" in form:
        return form
    if form.get("type") == "json_schema":
        named = {key: form[key] for key in ("name", "description", "strict") if form.get(key) is not None}
        schema = first(form, "schema", "schema_")
    elif "title" in form:  # a pydantic class, which OpenAI's SDK makes strict before it sends it
        named = {"name": form["title"], "strict": True}
        schema = _StrictSchema(form).of(form)
    else:
        named = {}
        schema = form
    return {"type": "json_schema", "json_schema": {**named, "schema": schema}}


def _has_function(given: Json) -> bool:
    return not given.keys().isdisjoint(("name", "function", "toolSpec"))


def _function(given: Json) -> Json:
    schema = decoded(first(given, *_SCHEMA_KEYS)) or None
    if isinstance(schema, dict) and schema.keys() == {"json"}:  # Bedrock's
        schema = schema["json"]
    function = {"name": given["name"], "description": given.get("description"), "parameters": schema}
    return {"type": "function", "function": function | {"strict": given.get("strict")}}


class _StrictSchema:
    """Closes every object and requires all of its fields, as OpenAI's structured outputs demand."""

    def __init__(self, root: Json) -> None:
        self._definitions = root.get("$defs", {})
        self._inlined = 0

    def of(self, schema: Json) -> Json:
        if "$ref" in schema and len(schema) > 1:  # a reference may have nothing beside it
            self._inlined += 1
            if self._inlined > _MAX_INLINED:
                raise LeftOut("unsupported")
            beside = {key: value for key, value in schema.items() if key != "$ref"}
            schema = self._definitions[schema["$ref"].removeprefix("#/$defs/")] | beside
        strict = {key: value for key, value in schema.items() if key != "default" or value is not None}
        if schema.get("type") == "object":
            strict.setdefault("additionalProperties", False)
        for key in schema.keys() & {"$defs", "properties"}:
            strict[key] = {name: self.of(member) for name, member in schema[key].items()}
        if "properties" in schema:
            strict["required"] = list(schema["properties"])
        if "items" in schema:
            strict["items"] = self.of(schema["items"])
        if "anyOf" in schema:
            strict["anyOf"] = [self.of(one) for one in schema["anyOf"]]
        return strict
