"""Learning the form of a site's answers from its logged replies."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_s1a.audit.logs.labels import MAX_UNLABELLED_SHARE
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.fields import MAX_FIELDS
from pytest_s1a.decide.schemas import MAX_DEPTH
from pytest_s1a.decide.shapes import frame
from pytest_s1a.decide.shapes.label import fold
from pytest_s1a.decide.turn import Turn
from pytest_s1a.wires.message import Message, parse_arguments

_USUAL = 1 - MAX_UNLABELLED_SHARE
_MAX_VALUE_WORDS = 6
_MAX_VALUE_LENGTH = 60
# However few its values, the app takes such a field for the model's own words, or for how sure it is.
_COMMENTARY = re.compile(r"reasoning|explanation|rationale|thought|think|justification|confidence", re.IGNORECASE)
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}


def learn_form(turn: Turn, replies: Sequence[Message]) -> tuple[AnswerForm, list[str]]:
    """Return the form of the replies to requests like `turn`, and the names of the fields that vary freely in them."""
    if turn.tools:
        is_one_answer = len(turn.tools) == 1 and (turn.must_call or all(reply.calls for reply in replies))
        found = [call.arguments for reply in replies for call in reply.calls] if is_one_answer else []
        return _with_values(AnswerForm(), [one for one in found if one])
    if turn.schema is not None:
        return _with_values(AnswerForm(), [one for reply in replies if (one := parse_arguments(reply.text))])
    used = Counter(marker for reply in replies for marker in set(frame.markers(reply.text)))
    known = {marker for marker, count in used.items() if count >= _USUAL * len(replies)}
    framed = list(filter(None, (frame.take_apart(reply.text, known) for reply in replies)))
    layouts = Counter(tuple(one.values) for one in framed)
    if not framed or max(layouts.values()) < _USUAL * len(replies):
        return AnswerForm(), []
    framed = [one for one in framed if layouts[tuple(one.values)] == max(layouts.values())]
    frames = Counter(one.frame for one in framed)
    objects = [one.values for one in framed]
    return _with_values(AnswerForm(max(sorted(frames), key=frames.__getitem__), _schema(objects)), objects)


def _with_values(form: AnswerForm, objects: Sequence[Mapping[str, Any]]) -> tuple[AnswerForm, list[str]]:
    by_name = defaultdict(list)
    for one in objects:
        for name, value in _leaves(one, ()):
            by_name[name].append(value)
    values = {name: _few(name, found) for name, found in sorted(by_name.items())}
    free = [name for name, few in values.items() if not few]
    return replace(form, values={name: few for name, few in values.items() if few}), free


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list) and len(path) < MAX_DEPTH:
        for name, member in value.items() if isinstance(value, dict) else ((None, one) for one in value):
            if name is not None or not isinstance(member, dict | list):
                yield from _leaves(member, path if name is None else (*path, name))
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield ".".join(path), value


def _few(name: str, found: Sequence[Any]) -> list[Any]:
    """Return the values that recur, each in its commonest spelling, if those are nearly all that a field has."""
    counts = Counter(value for value in found if _could_be_chosen(value))
    spellings = defaultdict(list)
    for value in sorted(counts, key=lambda value: (-counts[value], str(value))):
        spellings[fold(str(value))].append(value)
    recurring = {same[0]: total for _, same in sorted(spellings.items()) if (total := sum(counts[v] for v in same)) > 1}
    is_few = len(recurring) < MAX_OPTIONS - 2 and sum(recurring.values()) >= _USUAL * len(found)
    return list(recurring) if is_few and not _COMMENTARY.search(name.rpartition(".")[2]) else []


def _could_be_chosen(value: Any) -> bool:
    if not isinstance(value, str):
        return bool(abs(value) < 2**53 and 2 * value == int(2 * value))  # a scale may have half points
    words = len(value.split())
    is_sentence = words > 2 and value.rstrip()[-1] in ".!?。"
    return len(value) <= _MAX_VALUE_LENGTH and words <= _MAX_VALUE_WORDS and not is_sentence


def _schema(values: Sequence[Any], depth: int = MAX_DEPTH // 2) -> dict[str, Any]:
    """Write the schema of these values: their types and keys, without any that stands only once."""
    kinds = Counter(_TYPES.get(type(value), "null") for value in values)
    usual = [kind for kind, count in sorted(kinds.items()) if count > 1 or len(values) == 1]
    usual = [kind for kind in usual if kind != "integer" or "number" not in usual] or ["string"]
    schema: dict[str, Any] = {"type": usual[0] if len(usual) == 1 else usual}
    if "array" in usual and depth:
        schema["items"] = _schema([item for value in values if isinstance(value, list) for item in value], depth - 1)
    if "object" in usual and depth:
        objects = [value for value in values if isinstance(value, dict)]
        keys = Counter(key for one in objects for key in one)
        kept = [key for key, count in keys.items() if count > (1 - _USUAL) * len(objects)][: MAX_FIELDS + 1]
        schema["properties"] = {key: _schema([one[key] for one in objects if key in one], depth - 1) for key in kept}
        schema["required"] = [key for key in kept if keys[key] >= _USUAL * len(objects)]
    return schema
