"""What the scenarios with a data file share."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
# The settings of every scenario with a data file, and the readers' arguments of the same names.
FILE_SETTINGS: dict[str, Any] = {"encoding": "", "sheet": "", "skip_unlabelled": False}

P = ParamSpec("P")
T = TypeVar("T")


def file_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: settings.get(name, default) for name, default in FILE_SETTINGS.items()}


def content_hash(*texts: str) -> int:
    """A random number that is the same in every process, whatever else the file holds."""
    return int.from_bytes(hashlib.sha256(json.dumps(texts).encode()).digest())


def once_per_file(read: Callable[Concatenate[Path, P], T]) -> Callable[Concatenate[Path, P], T]:
    """Every episode asks for the same file, so keep what was read until the file or the other arguments change."""
    last: dict[Hashable, T] = {}

    @functools.wraps(read)
    def read_once(path: Path, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            status = path.stat()
        except OSError:
            return read(path, *args, **kwargs)  # the reader has the words for this
        key = (path.absolute(), status.st_mtime_ns, status.st_size, repr((args, kwargs)))
        if key not in last:
            result = read(path, *args, **kwargs)
            last.clear()
            last[key] = result
        return last[key]

    return read_once
