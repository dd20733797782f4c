"""What the scenarios with a data file share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"

P = ParamSpec("P")
T = TypeVar("T")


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
