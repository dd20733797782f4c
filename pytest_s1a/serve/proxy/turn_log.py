"""The file of `--log`: a line for each turn, which audit/logs/envelopes/pairs.py reads."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.text import printable

LOG_FORMAT = 2  # a line that names none has format 1
MAX_LINE_BYTES = 32 * 2**20  # as much as the audit reads

_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class TurnLog:
    """Each line opens the file and appends to it at once, so the file can be rotated, and shared on one machine."""

    def __init__(self, path: Path, mask: Callable[[bytes], bytes]) -> None:
        self._path = path.absolute()
        self.mask = mask
        try:
            self._append(b"")
        except OSError as error:
            raise SetupError(f"--log: {printable(str(path))}: {error.strerror}. Name a file to append to.") from None

    def write(self, line: dict[str, Any]) -> None:
        """Append a line. Raises OSError."""
        if len(data := _encode(line)) >= MAX_LINE_BYTES:  # the audit would refuse the whole file
            data = _encode({"s1a": line["s1a"] | {"answer": None}, "error": "too_large"})
        self._append(self.mask(data) + b"\n")

    def _append(self, data: bytes) -> None:
        with open(os.open(self._path, _FLAGS, 0o600), "r+b", buffering=0) as file:  # noqa: PTH123
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                # A crash or a full disk has left half a line, which mustn't take the next with it.
                data = data if file.read(1) == b"\n" else b"\n" + data
            if file.write(data) != len(data):
                raise OSError(0, "the disk is full")


def _encode(line: dict[str, Any]) -> bytes:
    return json.dumps(line, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
