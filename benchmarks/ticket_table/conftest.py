"""This benchmark is for a team's own table, and has no cassettes. It is collected only where it is named."""

from __future__ import annotations

from pathlib import Path

import pytest


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    named = any("ticket_table" in word for word in (config.option.markexpr, *config.args))
    return None if named or not collection_path.name.startswith("test_") else True
