"""A client's key, its body, and our own errors."""

from __future__ import annotations

import gzip
import io
import json
import math
import secrets
import zlib
from collections.abc import Mapping
from typing import Any

import zstandard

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
    given = token.strip() if scheme.lower() == "bearer" else headers.get("api-key", headers.get("x-api-key", scheme))
    return secrets.compare_digest(given.encode(errors="replace"), key.encode())


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(413, f"the body is over the limit of {MAX_BODY_BYTES // 2**20} MB")


def unpacked(data: bytes, encoding: str) -> bytes:
    """Return a body without its content encoding. No more of it is unpacked than shows that it is too large."""
    if encoding == "identity":
        return data
    if encoding not in ("gzip", "zstd"):
        raise Refusal(415, "a request's body may be compressed with gzip or zstd, and in no other way")
    packed = io.BytesIO(data)
    zstd = zstandard.ZstdDecompressor()
    try:
        with gzip.open(packed) if encoding == "gzip" else zstd.stream_reader(packed, read_across_frames=True) as file:
            data = file.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise Refusal(400, f"the body isn't whole {encoding}") from None
    check_size(len(data))
    return data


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
