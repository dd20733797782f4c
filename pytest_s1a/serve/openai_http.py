"""What the endpoint of `run_app` and the proxy share of OpenAI's HTTP: routes, keys, bodies and errors."""

from __future__ import annotations

import json
import math
import secrets
from collections.abc import Mapping
from typing import Any

from pytest_s1a.core.values import MAX_DEPTH, is_too_deep

MAX_BODY_BYTES = 64 * 2**20  # OpenAI itself takes 50 MB, pictures included
CHAT_ROUTE, RESPONSES_ROUTE = TURN_ROUTES = "/v1/chat/completions", "/v1/responses"


class Refusal(Exception):
    """An error of our own for the client. `code` is OpenAI's for the same, where a client may act on it."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        self.status, self.message, self.code = status, message, code
        self.headers: dict[str, str] = {}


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


def error_json(message: str, code: str | None = None, status: int = 400) -> dict[str, Any]:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": f"pytest-s1a: {message}", "type": kind, "param": None, "code": code}}


def error_event(message: str) -> str:
    """It ends a stream on either wire."""
    return f"event: error\ndata: {json.dumps({'type': 'error', 'message': message, **error_json(message)})}\n\n"
