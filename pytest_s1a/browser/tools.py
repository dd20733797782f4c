"""The agent's tools, which are the same in both arms: one for each operation."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from pytest_s1a.browser.heads import OPERATIONS, TARGET_QUESTIONS, Action
from pytest_s1a.decide.turn import Move, Tool
from pytest_s1a.wires.message import ToolCall

OBSERVE = "observe"
PROTOCOL = (
    "You are shown a goal and the part of a web page that is in view. Call one tool a turn; it returns the page as it "
    "is afterwards. A target is the id of a listed control. Call done when the goal is reached."
)
_TARGET = {"target": "A control's id"}
_ARGUMENTS = {"type": ("text", "What to type"), "select": ("option", "One of the control's options")}


def tools_for(perform: Callable[[Action], Awaitable[str]], observe: Callable[[], Awaitable[str]]) -> list[Tool]:
    async def run(operation: str, arguments: Mapping[str, Any]) -> str:
        target, argument = (_text(arguments.get(name)) for name in [*_parameters(operation), "", ""][:2])
        return await perform(Action(operation, target, argument))

    tools = [
        Tool(operation, f"{text[0].upper()}{text[1:]}.", _schema(_parameters(operation)), partial(run, operation))
        for operation, text in OPERATIONS.items()
    ]
    return [*tools, Tool(OBSERVE, "Return the page as it is now.", _schema({}), lambda _: observe())]


def move_for(action: Action) -> Move:
    arguments = dict(zip(_parameters(action.operation), (action.target, action.argument), strict=False))
    return Move([ToolCall(action.operation, arguments)])


def _parameters(operation: str) -> dict[str, str]:
    if operation not in TARGET_QUESTIONS:
        return {}
    return _TARGET | dict([_ARGUMENTS[operation]] if operation in _ARGUMENTS else [])


def _schema(parameters: Mapping[str, str]) -> dict[str, Any]:
    properties = {name: {"type": "string", "description": text} for name, text in parameters.items()}
    return {"type": "object", "properties": properties, "required": list(parameters)}


def _text(value: object) -> str | None:
    """Chat models send a postal code as a number."""
    return str(value).encode(errors="replace").decode() if type(value) in (str, int, float) else None
