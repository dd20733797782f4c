"""What agent frameworks make up anew in every run, kept out of the matching of their requests."""

from __future__ import annotations

import json
from typing import Any

_IDS = ("id", "call_id", "tool_call_id", "tool_use_id", "previous_response_id")
_BOOKKEEPING = ("user", "metadata", "prompt_cache_key", "safety_identifier")  # no model reads these


def without_random_ids(body: str) -> str:
    """Ids are numbered in their order, so which result belongs to which call still has to match.

    An id inside a text stays as it is: the model reads it, and may repeat it in its answer.
    """
    numbers: dict[str, int] = {}

    def numbered(value: Any) -> Any:
        if isinstance(value, list):
            return [numbered(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.get("type") == "tool_use":  # its arguments are no text, and may have an "id" of their own
            return value | numbered({"id": value.get("id")})
        return {
            key: numbers.setdefault(item, len(numbers)) if key in _IDS and isinstance(item, str) else numbered(item)
            for key, item in value.items()
        }

    try:
        request = json.loads(body)
        if "questions" in request:  # a decision's request is ours, and has none
            return body
        kept = {key: value for key, value in request.items() if key not in _BOOKKEEPING}
        return json.dumps(
            kept | numbered({key: kept[key] for key in ("previous_response_id", "messages", "input") if key in kept})
        )
    except (ValueError, TypeError, AttributeError, RecursionError):
        return body
