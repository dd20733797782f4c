"""Whether the router could have given a chat model's answer, and whether two answers are one. No model is asked."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.values import is_too_deep
from pytest_s1a.decide.arguments import LEFT_OUT
from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.fields import GIVEN, NONE_OF_THESE, Field, answer_fields, tool_fields
from pytest_s1a.decide.messages import parse_arguments, text_of
from pytest_s1a.decide.requests import read_request, takes_a_label
from pytest_s1a.decide.turn import options_of


def decidable(
    request: Mapping[str, Any], logged_message: Mapping[str, Any], copy: bool = True, labels: Collection[str] = ()
) -> bool:
    """Whether some picks would make a structured router with no mapping give this answer, with no chat call.

    `copy` is the setting copy_arguments, and `labels` are the site's. Text beside a tool call isn't compared.
    """
    calls, text = _calls(logged_message), _text(logged_message)
    answer = None if calls else _object(text)
    if calls is None or len(calls) > 1 or not (calls or answer is not None or text in labels):
        return False
    if (turn := read_request(request, structured=True)) is None or len(options_of(turn)) > MAX_OPTIONS:
        return False
    candidates = Candidates(turn.messages) if copy else None
    if calls:
        ((name, arguments),) = calls
        return any(_can_give(tool_fields(tool, candidates), arguments) for tool in turn.tools if tool.name == name)
    if turn.schema is not None:
        return not turn.must_call and _can_give(answer_fields(turn.schema, candidates), answer)
    return takes_a_label(turn, labels) and text in labels


def same_answer(a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
    """Whether two assistant messages make the same calls, or without any, hold the same JSON object or text.

    Ids, the order of keys and text beside a call don't count. 1 is 1.0, and a null field is one that is left out.
    A message with a malformed call is the same as none.
    """
    calls, other_calls = _calls(a), _calls(b)
    if calls is None or other_calls is None:
        return False
    if calls or other_calls:
        return _same(calls, other_calls)
    answer, other = _object(_text(a)), _object(_text(b))
    return _text(a) == _text(b) or (answer is not None and _same(answer, other))


def _text(message: Mapping[str, Any]) -> str:
    return text_of(message.get("content")).strip()


def _object(text: Any) -> dict[str, Any] | None:
    parsed = None if text == "" else parse_arguments(text)
    return None if is_too_deep(parsed) else parsed


def _calls(message: Mapping[str, Any]) -> list[list[Any]] | None:
    """Each call's name and arguments. None if one is malformed."""
    listed, calls = message.get("tool_calls") or [], []
    for call in listed if isinstance(listed, list) else [None]:
        match call:
            case {"function": {"name": str(name)} as function}:
                calls.append([name, _object(function.get("arguments") or "{}")])
            case _:
                return None
    return None if any(arguments is None for _, arguments in calls) else calls


def _can_give(fields: Sequence[Field] | None, wanted: Any) -> bool:
    if fields is None or not isinstance(wanted, dict) or wanted.keys() - {one.path[-1] for one in fields}:
        return False
    return all(_offers(one, wanted.get(one.path[-1], LEFT_OUT)) for one in fields)


def _offers(field: Field, wanted: Any) -> bool:
    if wanted is None and field.null_is_left_out:
        return True
    if field.children and isinstance(wanted, dict):
        return _can_give(field.children, wanted)
    no_value = NONE_OF_THESE if field.is_open else GIVEN if field.children else None
    return any(_same(value, wanted) for key, value in field.values.items() if key != no_value)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return all(_same(a.get(key), b.get(key)) for key in a.keys() | b.keys())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)
