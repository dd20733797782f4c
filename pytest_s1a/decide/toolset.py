"""A request's list of tools. An agent sends the same one with every turn, so it is read once."""

from __future__ import annotations

import json
import marshal
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from pytest_s1a.core.values import is_json
from pytest_s1a.decide.turn import Tool
from pytest_s1a.wires.message import functions

_CACHED_BYTES = 2 * 2**20
_CACHED_LISTS = 32
_WITHOUT_REFERENCES = 2  # the version of marshal in which equal values give equal bytes


@dataclass(frozen=True)
class Toolset:
    tools: Sequence[Tool]  # the functions, whether or not they may be called
    is_plain: bool  # there is nothing else, and each has a name of its own and a schema
    text: str  # the same in any order of tools and keys
    size: int


def read_tools(request: Mapping[str, Any]) -> Toolset:
    """Read the tools of a Chat Completions request."""
    listed = request.get("tools") or ()
    try:
        data = marshal.dumps(listed, _WITHOUT_REFERENCES)
    except ValueError:  # a caller in this process gave other types than JSON's
        return _read(listed, 0)
    return _read_once(data)


@cached(LRUCache(_CACHED_BYTES, lambda one: max(one.size, _CACHED_BYTES // _CACHED_LISTS)), lock=Lock())
def _read_once(data: bytes) -> Toolset:
    return _read(marshal.loads(data), len(data))


def _read(listed: Any, size: int) -> Toolset:
    tools = [Tool(one["name"], one.get("description") or "", one.get("parameters") or {}) for one in functions(listed)]
    names = {tool.name for tool in tools if _is_plain(tool)}
    is_plain = isinstance(listed, list | tuple) and len(names) == len(listed)
    is_plain = is_plain and all(tool.get("type") in (None, "function") for tool in listed)
    described = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in sorted(tools, key=attrgetter("name"))
    ]
    try:
        text = json.dumps(described, ensure_ascii=False, sort_keys=True, default=str) if tools else ""
    except (TypeError, ValueError, RecursionError):
        return Toolset(tools, False, "", size)
    return Toolset(tools, is_plain, text, size)


def _is_plain(tool: Tool) -> bool:
    is_described = isinstance(tool.description, str) and isinstance(tool.parameters, Mapping)
    return bool(re.fullmatch(r"\S+", tool.name)) and is_described and is_json(tool.parameters)
