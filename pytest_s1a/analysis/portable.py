"""Conditions and messages without what belongs to one machine, for committing and for comparing."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from pytest_s1a.core.episode import Conditions
from pytest_s1a.core.text import digest

_LONG_TEXT = 80
_DIGEST_LENGTH = 16
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s'"(=])(?:~?/|[A-Za-z]:[\\/])(?:[^\s'"\\/]+[\\/])+""")


def portable(conditions: Conditions) -> Conditions:
    """The same on every machine: a path is its last name, and a long text is its digest."""
    return replace(conditions, settings=_portable(conditions.settings), model=_portable(conditions.model))


def without_folders(text: str) -> str:
    return _ABSOLUTE_PATH.sub("", text)


def _portable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _portable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    if isinstance(value, str) and _ABSOLUTE_PATH.match(value) and "\n" not in value:
        value = PureWindowsPath(value).name
    if isinstance(value, str) and len(value) > _LONG_TEXT:
        return f"sha256:{digest(value)[:_DIGEST_LENGTH]}"
    return value
