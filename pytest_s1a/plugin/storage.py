"""pytest-benchmark's folder of saved runs. Every run with --benchmark-compare imports this, so it stays light."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pytest

NUMBERED = "[0-9][0-9][0-9][0-9]_"


def storage_of(config: pytest.Config) -> Any:
    from pytest_benchmark.storage.file import FileStorage
    from pytest_benchmark.utils import get_machine_id

    scheme, marked, place = config.option.benchmark_storage.rpartition("://")
    if marked and scheme != "file":
        return None
    return FileStorage(place, logger=None, default_machine_id=get_machine_id())


def matching(storage: Any, wanted: str | bool) -> list[Path]:
    """The oldest first. Raises ValueError or NotImplementedError for what pytest-benchmark can't look up."""
    return list(storage.query(NUMBERED if wanted is True else wanted))


def is_foreign(config: pytest.Config, wanted: str | bool) -> bool:
    """Whether the baseline is one sound run with nothing of ours in it."""
    try:
        storage = storage_of(config)
        files = matching(storage, wanted) if storage else []
        if not files or (wanted is not True and len(files) > 1):
            return False
        content = files[-1].read_bytes()
        # Parsed last: a baseline of ours is parsed again when it is read.
        return b'"s1a"' not in content and b'"benchmarks"' in content and isinstance(json.loads(content), dict)
    except (OSError, ValueError, NotImplementedError, RecursionError, MemoryError):
        return False
