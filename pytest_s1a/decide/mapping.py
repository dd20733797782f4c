"""A user's function that changes what the decision model sees of a turn, and what it is offered."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.text import printable, shown, suggest
from pytest_s1a.core.values import as_json
from pytest_s1a.decide.menu import Option
from pytest_s1a.decide.turn import ANSWER, Tool, Turn
from pytest_s1a.wires.message import parse_arguments

# Takes the default state and options. Returns the two to use, or None to give the turn to the chat model.
UserMapping = Callable[[dict[str, Any], dict[str, Any]], Any]

_OPTION_FIELDS = {"description": str, "tool": str, "arguments": Mapping, "text": str}


def check_mapping(mapping: object) -> None:
    if mapping is not None and not callable(mapping):
        raise HarnessError(f"mapping= takes a function of the state and the options, not {shown(mapping)}.")


async def apply_mapping(mapping: UserMapping, turn: Turn, state: dict[str, Any]) -> tuple[Any, dict[str, Option]]:
    """Return the mapping's state, and those of its options that the turn allows."""
    mapped = mapping(state, turn.options)
    if (mapped := await mapped if inspect.isawaitable(mapped) else mapped) is None:
        return state, {}
    offered = mapped[1] if isinstance(mapped, tuple | list) and len(mapped) == 2 else None
    if not offered or not isinstance(offered, Mapping) or not all(isinstance(key, str) and key for key in offered):
        raise HarnessError(
            "the mapping must return a state and a dict of at least one option, or None to give the turn to the "
            f"chat model, not {shown(mapped)}."
        )
    if len(offered) > MAX_OPTIONS:
        raise HarnessError(
            f"this turn has {len(offered)} options, and a question may have {MAX_OPTIONS}. Offer fewer in mapping=."
        )
    tools = {tool.name: tool for tool in turn.tools}
    offered = as_json(dict(offered), "one of the mapping's options")
    options = {key: _read_option(key, value, tools) for key, value in offered.items() if _allows(turn, key, value)}
    return as_json(mapped[0], "the mapping's state"), options


def _allows(turn: Turn, key: str, offered: Any) -> bool:
    """Tell whether the request leaves room for an option: one mapping serves all of an agent's turns."""
    if not turn.must_call and turn.schema is None:
        return True
    if isinstance(offered, Mapping) and "text" in offered:
        return not turn.must_call and bool(parse_arguments(offered["text"]))
    tool = offered.get("tool") if isinstance(offered, Mapping) else key
    return not isinstance(tool, str) or tool in turn.options


def _read_option(key: str, offered: Any, tools: Mapping[str, Tool]) -> Option:
    name = f'the mapping\'s option "{printable(key, 60)}"'
    if isinstance(offered, str | None):
        if key == ANSWER:
            return Option(offered)
        offered = {"tool": key, **({"description": offered} if offered else {})}
    if (
        not isinstance(offered, Mapping)
        or not all(isinstance(value, _OPTION_FIELDS.get(part, ())) for part, value in offered.items())
        or ("text" in offered) == ("tool" in offered)
        or ("text" in offered and "arguments" in offered)
    ):
        raise HarnessError(
            f'{name} must be a description, or a dict of a "description" and either a "tool" with its "arguments" '
            f'or the "text" of an answer, not {shown(offered)}.'
        )
    if "text" in offered:
        return Option(offered.get("description"), text=offered["text"])
    if offered["tool"] not in tools:
        raise HarnessError(f"{name} names no tool of the agent. {suggest(offered['tool'], [*tools, ANSWER])}")
    return Option(offered.get("description"), tools[offered["tool"]], offered.get("arguments", {}))
