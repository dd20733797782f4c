"""Learning the form of a site's answers from its logged replies."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from pytest_s1a.audit.logs.labels import MAX_UNLABELLED_SHARE
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.values import is_number
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.fields import MAX_FIELDS, RANKING
from pytest_s1a.decide.schemas import MAX_DEPTH
from pytest_s1a.decide.shapes import frame
from pytest_s1a.decide.shapes.label import fold
from pytest_s1a.decide.turn import Turn
from pytest_s1a.wires.message import Message, parse_arguments

_USUAL = 1 - MAX_UNLABELLED_SHARE
_MAX_VALUE_WORDS = 6
_MAX_VALUE_LENGTH = 60
# However few its values, the app takes such a field for the model's own words.
_COMMENTARY = re.compile(r"reasoning|explanation|rationale|thought|think|justification")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}


def learn_form(turn: Turn, replies: Sequence[Message], prompt: str = "") -> tuple[AnswerForm, list[str]]:
    """Return the form of the replies to requests like `turn`, and the names of the fields that vary freely in them."""
    if turn.tools:
        is_one_answer = len(turn.tools) == 1 and (turn.must_call or all(reply.calls for reply in replies))
        found = [call.arguments for reply in replies for call in reply.calls] if is_one_answer else []
        return _with_values(AnswerForm(), [one for one in found if one], prompt)
    if turn.schema is not None:
        return _with_values(AnswerForm(), [one for reply in replies if (one := parse_arguments(reply.text))], prompt)
    used = Counter(marker for reply in replies for marker in set(frame.markers(reply.text)))
    known = {marker for marker, count in used.items() if count >= _USUAL * len(replies)}
    framed = list(filter(None, (frame.take_apart(reply.text, known) for reply in replies)))
    layouts = Counter(tuple(one.values) for one in framed)
    if not framed or max(layouts.values()) < _USUAL * len(replies):
        return AnswerForm(), []
    framed = [one for one in framed if layouts[tuple(one.values)] == max(layouts.values())]
    frames = Counter(one.frame for one in framed)
    objects = [one.values for one in framed]
    return _with_values(AnswerForm(max(sorted(frames), key=frames.__getitem__), _schema(objects)), objects, prompt)


def chosen_values(values: Mapping[str, Any]) -> list[str]:
    """List those of an answer's values that could be choices. An empty list is one too."""
    found = []
    for name, value in _leaves(values, ()):
        items = (value or ["[]"]) if isinstance(value, list) else [value]
        found += [str(item) for item in items if _could_be_chosen(name, item)]
    return found


def _with_values(form: AnswerForm, objects: Sequence[Mapping[str, Any]], prompt: str) -> tuple[AnswerForm, list[str]]:
    by_name = defaultdict(list)
    for one in objects:
        for name, value in _leaves(one, ()):
            by_name[name].append(value)
    values = {}
    ranges = {}
    ranked = []
    free = []
    for name, found in sorted(by_name.items()):
        lists = [value for value in found if isinstance(value, list)]
        items = [value for value in found if not isinstance(value, list)] + [item for one in lists for item in one]
        if not (items := [item for item in items if not isinstance(item, bool)]):
            continue
        if few := _few(name, items):
            values[name] = _in_logged_order(few, lists)
        else:
            free.append(name)
        if numbers := [item for item in items if is_number(item)]:
            ranges[name] = [min(numbers), max(numbers)]
        if _is_ranking(lists, prompt):
            ranked.append(name)
    return replace(form, values=values, ranges=ranges, ranked=ranked), free


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Yield each field's name with its scalar, or with its list of them."""
    if isinstance(value, Mapping):
        for name, member in value.items() if len(path) < MAX_DEPTH else ():
            yield from _leaves(member, (*path, name))
    elif isinstance(value, list):
        yield ".".join(path), [item for item in value if isinstance(item, str | int | float)]
    elif value is not None:
        yield ".".join(path), value


def _in_logged_order(values: list[Any], lists: Sequence[list[Any]]) -> list[Any]:
    """Sort a list's values in the one order that the log keeps, if there is one: a parent may precede its child."""
    order = _order(lists) or []
    return sorted(values, key=lambda value: order.index(value) if value in order else len(order))


def _order(lists: Sequence[list[Any]]) -> list[Any] | None:
    """Return an order that all the lists keep, or None."""
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for first, second in sorted({pair for one in lists for pair in pairwise(one) if pair[0] != pair[1]}, key=str):
        sorter.add(second, first)
    try:
        return list(sorter.static_order())
    except CycleError:
        return None


def _is_ranking(lists: Sequence[list[Any]], prompt: str) -> bool:
    """Tell whether the lists' order varies and means something: they are all as long, or the prompt asks for one."""
    if _order(lists) is not None:
        return False
    return max(Counter(map(len, lists)).values()) >= _USUAL * len(lists) or bool(RANKING.search(prompt))


def _few(name: str, found: Sequence[Any]) -> list[Any]:
    """Return the values that recur, each in its commonest spelling, if those are nearly all that a field has."""
    counts = Counter(value for value in found if _could_be_chosen(name, value))
    spellings = defaultdict(list)
    for value in sorted(counts, key=lambda value: (-counts[value], str(value))):
        spellings[fold(str(value))].append(value)
    recurring = {same[0]: total for _, same in sorted(spellings.items()) if (total := sum(counts[v] for v in same)) > 1}
    is_few = len(recurring) < MAX_OPTIONS - 2 and sum(recurring.values()) >= _USUAL * len(found)
    return list(recurring) if is_few else []


def _could_be_chosen(name: str, value: Any) -> bool:
    field = name.rpartition(".")[2].lower()
    if not isinstance(value, str):  # a scale may have half points
        return "confidence" not in field and abs(value) < 2**53 and bool(2 * value == int(2 * value))
    if _COMMENTARY.search(field):
        return False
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
