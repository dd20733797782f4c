"""A client's key, its body, and our own errors."""

from __future__ import annotations

import json
import math
import secrets
from collections.abc import Mapping
from typing import Any

from pytest_s1a.core.values import MAX_DEPTH, is_too_deep
from pytest_s1a.wires import sse
from pytest_s1a.wires.wire import Wire

MAX_BODY_BYTES = 64 * 2**20  # OpenAI itself takes 50 MB, pictures included


class Refusal(Exception):
    """An error of our own for the client. `code` is OpenAI's for the same, where a client may act on it."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        self.status = status
        self.message = message
        self.code = code
        self.headers: dict[str, str] = {}

    def body(self, wire: Wire) -> dict[str, Any]:
        return wire.error(self.status, f"pytest-s1a: {self.message}", self.code)

    def event(self, wire: Wire) -> str:
        """Return the event that ends a stream with this error."""
        return sse.event({"type": "error", "message": self.message, **self.body(wire)}, "error")


def has_key(headers: Mapping[str, str], key: str) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    given = token.strip() if scheme.lower() == "bearer" else headers.get("api-key", scheme)
    return secrets.compare_digest(given.encode(errors="replace"), key.encode())


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(413, f"the body is over the limit of {MAX_BODY_BYTES // 2**20} MB")


def parse_body(data: bytes | bytearray) -> dict[str, Any]:
    try:
        body = json.loads(data, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict) or is_too_deep(body):
        raise Refusal(400, f"the body must be a JSON object, nested at most {MAX_DEPTH} deep")
    return body


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number
