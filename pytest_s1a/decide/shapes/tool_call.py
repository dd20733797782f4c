"""A call of a tool whose arguments can all be picked."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_s1a.core.values import is_too_deep
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.fields import Field, canonical, comparable, object_fields
from pytest_s1a.decide.schemas import UnknownSchema, alternatives, fits, listed_values
from pytest_s1a.decide.turn import Move, Tool
from pytest_s1a.wires.message import Message, ToolCall

_OPEN_ENDED = ("additionalProperties", "patternProperties", "$ref", "anyOf", "oneOf", "allOf")


def detect(tool: Tool, given: Mapping[str, Any], candidates: Candidates | None, form: AnswerForm) -> Call | None:
    """Return the shape of a call that has the arguments `given`, or None if the chat model has to write another."""
    schema = tool.parameters
    lists_none = not schema.get("properties") and isinstance(schema.get("required") or (), Container)
    if lists_none and (given or not (schema.get("required") or any(map(schema.get, _OPEN_ENDED)))):
        return Call([], tool, given)
    fields = object_fields(schema, candidates, form, given)
    return None if fields is None else Call(fields, tool, given)


def compared(calls: Sequence[ToolCall]) -> str:
    """Return any calls as one text, in which their order doesn't count."""
    return "; ".join(sorted(f"{call.name}({_listed(call.arguments)})" for call in calls))


def is_valid(arguments: Any, tool: Tool) -> bool:
    """Tell whether a tool's schema takes each value of a call that wasn't made from it."""

    def takes(schema: Any, value: Any) -> bool:
        return any(takes_as(branch, value) for branch in alternatives(schema, tool.parameters))

    def takes_as(branch: Mapping[str, Any], value: Any) -> bool:
        properties = branch.get("properties")
        if isinstance(value, dict) and isinstance(properties, Mapping):
            return all(takes(properties.get(name, {}), member) for name, member in value.items())
        listed = listed_values(branch)
        return fits(value, branch) and (listed is None or value in listed)

    try:
        return takes(tool.parameters, arguments)
    except UnknownSchema:
        return False


def _listed(arguments: Mapping[str, Any] | None) -> str:
    if arguments is None or is_too_deep(arguments):
        return "malformed"
    return ", ".join(f"{name}={canonical(value)}" for name, value in sorted(arguments.items()) if value is not None)


@dataclass(frozen=True)
class Call:
    fields: Sequence[Field]
    tool: Tool
    given: Mapping[str, Any]

    def instructions(self, field: Field) -> str:
        parts = [
            f"The agent now calls the tool {self.tool.name}.",
            self.tool.description,
            f"It passes {json.dumps(dict(self.given), ensure_ascii=False)}." if self.given else "",
            f'What should its argument "{field.name}" be?',
            field.description,
        ]
        return " ".join(filter(None, parts))

    def render(self, values: Mapping[str, Any]) -> Move:
        return Move([ToolCall(self.tool.name, {**self.given, **values})])

    def read(self, reply: Message) -> Mapping[str, Any] | None:
        arguments = reply.calls[0].arguments if [call.name for call in reply.calls] == [self.tool.name] else None
        return None if is_too_deep(arguments) else arguments

    def compared(self, values: Mapping[str, Any]) -> str:
        return compared([ToolCall(self.tool.name, comparable(self.fields, values))])
