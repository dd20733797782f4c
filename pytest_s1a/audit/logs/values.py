"""Single values, in the many ways that loggers write them."""

from __future__ import annotations

import json
import math
import re
from datetime import datetime
from typing import Any

import msgspec

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.core.values import is_number
from pytest_s1a.wires.usage import Usage

BROKEN = object()  # in the place of a value that can't be parsed

# Beyond any one call's tokens, dollars or seconds.
_MAX_AMOUNT = 1e9
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_JSON_START = re.compile(r'\s*"?[\[{]')
# What LiteLLM, OpenInference, Langfuse and people's own masks put in a text's place.
_REDACTED = re.compile(
    r"redacted-by-litellm|_*REDACTED_*|(?i:[\[<](redacted|masked)[\]>])|<(fully masked|truncated) due to [\w ]+>"
)
_CLIPPED = "litellm_truncated"


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


# Python's own logs have NaN and Infinity.
LENIENT_JSON = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


def parse(text: str) -> Any:
    """Return the JSON value of a text, or `BROKEN`."""
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            return mended(LENIENT_JSON.decode(text), text)
    except (ValueError, RecursionError):
        return BROKEN


def mended(value: Any, source: str) -> Any:
    """Replace the halves of surrogate pairs, which a logger leaves when it clips a text, and which can't be saved."""
    try:
        source.encode()
    except UnicodeEncodeError:  # bytes that aren't UTF-8
        return BROKEN
    if not _ESCAPED_SURROGATE.search(source):
        return value
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def decoded(value: Any) -> Any:
    """Return the list or object that a text holds as JSON, even if encoded twice. Any other value stays as it is."""
    if not isinstance(value, str) or not _JSON_START.match(value):
        return value
    parsed = parse(value)
    parsed = parse(parsed) if isinstance(parsed, str) else parsed
    return value if parsed is BROKEN else parsed


def members(value: Any) -> dict[str, Any]:
    """Return the object that a value is or holds as JSON, and else an empty one."""
    return found if isinstance(found := decoded(value), dict) else {}


def first(holder: dict[str, Any], *keys: str) -> Any:
    """Return the value of the first of these keys that has one."""
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def unredacted(value: Any) -> Any:
    """Return a value, or leave its call out if it is missing, masked or clipped."""
    if value is None or (isinstance(value, str) and (_REDACTED.fullmatch(value) or _CLIPPED in value)):
        raise LeftOut("redacted")
    return value


def name(holder: Any, *keys: str) -> str | None:
    """Return the first id or name under these keys."""
    for value in map(holder.get, keys) if isinstance(holder, dict) else ():
        if type(value) in (str, int) and value != "":
            return str(value)
    return None


def amount(holder: Any, *keys: str) -> float | None:
    """Return the first count, price or duration under these keys, written as a number or as text."""
    for value in map(holder.get, keys) if isinstance(holder, dict) else ():
        try:
            number = float(value) if isinstance(value, str) else value
        except ValueError:
            continue
        if number is not None and is_number(number, _MAX_AMOUNT) and number >= 0:
            return float(number)
    return None


def seconds_between(start: Any, end: Any) -> float | None:
    """Return the seconds between two epoch times or two ISO times."""
    try:
        try:
            seconds = float(end) - float(start)
        except ValueError:
            seconds = (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds <= _MAX_AMOUNT else None


def usage(reply: dict[str, Any]) -> Usage | None:
    """Read a reply's usage as a live call's is read. Loggers write 0 where a stream reported nothing."""
    if not reply.get("usage"):
        return None
    found = Usage.of(reply)
    return found if found.input_tokens and found.output_tokens is not None else None


def tokens(
    sent: float | None,
    answered: float | None,
    *,
    cached: float | None = None,
    written: float | None = None,
    written_for_an_hour: float | None = None,
    tier: str | None = None,
) -> Usage | None:
    """Return the usage with these counts. `sent` includes what was read from a cache and written to it."""
    if sent is None:
        return None
    counts = {
        "prompt_tokens": sent,
        "completion_tokens": answered,
        "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
        "cache_creation": {"ephemeral_1h_input_tokens": written_for_an_hour},
    }
    return usage({"usage": counts, "service_tier": tier})
