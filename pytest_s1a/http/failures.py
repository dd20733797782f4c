"""What a failed request means, which its status alone doesn't tell."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import ModelError
from pytest_s1a.http import post as http
from pytest_s1a.http.endpoints import Endpoint

# As TypeSafe, OpenRouter, Gemini, Anthropic and OpenAI's kin put it.
_UNKNOWN_MODEL = re.compile(r"api_usage_error|(unknown|invalid|not a valid) model|model_not_found", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient.(quota|balance|credit)|credit balance is too low|billing_hard", re.IGNORECASE)
_BAD_KEY = re.compile(r"api.key (not valid|expired)|api_key_invalid|(invalid|incorrect|valid) api.key", re.IGNORECASE)
_NO_ACCESS = re.compile(r"\bkey|authenticat|authoriz|permission|access to|credential|country|region", re.IGNORECASE)
_MODERATED = re.compile(r"moderation|flagged|firewall|guardrail|content.(policy|filter)", re.IGNORECASE)
NAMES_TOOL_CHOICE = re.compile(r"tool.?choice|forc\w+ tool", re.IGNORECASE)
NAMES_SIGNATURE = re.compile(r"thought.?signature", re.IGNORECASE)
NAMES_REASONING = re.compile("reasoning_content")

# One call has hung, and isn't merely the one under way when time ran out, if it took this share of the episode's
# limit and several times as long as any that was answered.
_HUNG_SHARE = 0.1
_HUNG_FACTOR = 3


class RequestFailed(ModelError):
    response: http.Response


def is_transient(response: http.Response) -> bool:
    """Whether the same request may fare better in a moment."""
    status = _status(response)
    if _NO_CREDIT.search(response.body) and not 200 <= status < 300:
        return False
    if response.ok and response.json() is None:  # blank or cut off, unless it is some page
        return response.body.lstrip()[:1] in ("", "{", "[") or response.is_stream
    return status in (0, 408, 429) or status >= 500 or (status == 402 and response.asks_to_wait)


def is_rate_limit(response: http.Response) -> bool:
    return _status(response) == 429 and is_transient(response)


def fatal_advice(response: http.Response, endpoint: Endpoint) -> str | None:
    """What to do, if no later request would fare better. The run then stops."""
    key = endpoint.key_name or "a variable that the model's key_env or header_env names"
    status, body = _status(response), response.body
    if (response.failure or "").startswith("ConnectError") and not http.has_answered(endpoint.origin):
        return "Check the URL, and that the server is running."
    if 200 <= status < 300 or is_transient(response):
        return None
    if status == 402 or _NO_CREDIT.search(body):
        return f"Add credit to the account of {key}."
    # A firewall or a moderator refuses one text with the same 403.
    no_access = status == 403 and not body.lstrip().startswith("<") and _NO_ACCESS.search(body)
    if status == 401 or (status == 400 and _BAD_KEY.search(body)) or (no_access and not _MODERATED.search(body)):
        return f"Check the key in {key}."
    if (status == 404 and not NAMES_TOOL_CHOICE.search(body)) or (status == 400 and _UNKNOWN_MODEL.search(body)):
        return "Check the URL and the model's id."
    return None


def lacks_route(response: http.Response) -> bool:
    return response.status in (404, 405, 501) and not _UNKNOWN_MODEL.search(response.body)


def may_be_quirk(response: http.Response) -> bool:
    """Whether another form of the request may be taken. Many workers can meet such a refusal at once."""
    return is_free(response) and any(
        quirk.search(response.body) for quirk in (NAMES_TOOL_CHOICE, NAMES_SIGNATURE, NAMES_REASONING)
    )


def is_free(response: http.Response) -> bool:
    """No model has worked on a request that was refused or never arrived."""
    return 400 <= _status(response) < 500 or (response.failure or "").startswith("ConnectError")


def kind_of(message: str) -> str:
    """The same for failures that differ only in their numbers, ids and quotations."""
    return re.sub(r"""(?<!HTTP )\b[\w-]*\d[\w-]*|'[^']*'|"[^"]*["]""", "", message)


def hung_after(limit: float, calls: Iterable[Call], role: str) -> float:
    """The seconds from which an unanswered call counts as hung."""
    slowest = max((call.seconds for call in calls if call.role == role and not call.error), default=0.0)
    return max(limit * _HUNG_SHARE, slowest * _HUNG_FACTOR)


def cause_of_timeout(limit: float, calls: list[Call]) -> str | None:
    """The failure that a timeout is owed to, if it isn't the model's own slowness."""
    failed = [call for call in calls if call.error and call.source != "local" and call.waited]
    failed = [c for c in failed if c.error != http.CANCELLED or c.waited >= hung_after(limit, calls, c.role)]
    if sum(call.waited for call in failed) < limit * _HUNG_SHARE:
        return None
    return "a request got no reply" if failed[0].error == http.CANCELLED else failed[0].error


def _status(response: http.Response) -> int:
    """A gateway that has begun to answer puts the real status into the body."""
    reply: Any = response.json() if response.ok else None
    if not isinstance(reply, dict):
        return response.status
    first = reply["choices"][0] if isinstance(reply.get("choices"), list) and reply["choices"] else None
    broke_off = isinstance(first, dict) and str(first.get("finish_reason")).lower() in ("error", "failed")
    if not (error := reply.get("error")) and not broke_off:
        return response.status
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch(r"[45]\d\d", code) else 502
