"""Tool calls in a form that can be hashed and counted."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pytest_s1a.wires.message import ToolCall

# Whatever is saved has been seen in so many groups, so it is the app's and no single user's.
LEAST_GROUPS = 3

Scalar = str | int | float
Leaf = Scalar | tuple[str]  # what can't be copied, such as true or a list, is its JSON in a tuple
Path = tuple[str, ...]  # of an argument, through the nested objects


class Lookup(NamedTuple):
    """A tool call, with its arguments in the order of their paths."""

    tool: str
    arguments: tuple[tuple[Path, Leaf], ...]

    @classmethod
    def of(cls, call: ToolCall) -> Lookup:
        return cls(call.name, tuple(_leaves(call.arguments or {}, ())))

    @property
    def call(self) -> ToolCall:
        arguments: dict[str, Any] = {}
        for (*parents, name), leaf in self.arguments:
            holder = arguments
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[name] = value_of(leaf)
        return ToolCall(self.tool, arguments)


def usual_values(calls: Iterable[tuple[str, Lookup]]) -> list[tuple[str, Path, Leaf]]:
    """List each tool's arguments with the value that most of its callers pass. Each call comes with its group."""
    callers = defaultdict(set)
    passers = defaultdict(set)
    for group, call in calls:
        callers[call.tool].add(group)
        for argument, leaf in call.arguments:
            passers[call.tool, argument, leaf].add(group)
    return [key for key, groups in passers.items() if len(groups) >= max(len(callers[key[0]]) // 2 + 1, LEAST_GROUPS)]


def leaf_of(value: Any) -> Leaf:
    is_scalar = isinstance(value, Scalar) and not isinstance(value, bool)
    return value if is_scalar else (json.dumps(value, sort_keys=True),)


def value_of(leaf: Leaf) -> Any:
    return json.loads(leaf[0]) if isinstance(leaf, tuple) else leaf


def _leaves(arguments: Mapping[str, Any], path: Path) -> Iterator[tuple[Path, Leaf]]:
    for name, value in sorted(arguments.items()):
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*path, name))
        else:
            yield (*path, name), leaf_of(value)
