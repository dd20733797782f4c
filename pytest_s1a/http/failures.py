"""What a failed request means, which its status alone doesn't tell."""

from __future__ import annotations

import re
from typing import Any

from pytest_s1a.core.errors import ModelError
from pytest_s1a.http.endpoints import Endpoint
from pytest_s1a.http.post import Response, has_answered
from pytest_s1a.wires import RESPONSES

# As TypeSafe, OpenRouter, Gemini, Anthropic and OpenAI's kin put it.
_UNKNOWN_MODEL = re.compile(r"api_usage_error|(unknown|invalid|not a valid) model|model_not_found", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient.(quota|balance|credit)|credit balance is too low|billing_hard", re.IGNORECASE)
_BAD_KEY = re.compile(r"api.key (not valid|expired)|api_key_invalid|(invalid|incorrect|valid) api.key", re.IGNORECASE)
_NO_ACCESS = re.compile(r"\bkey|authenticat|authoriz|permission|access to|credential|country|region", re.IGNORECASE)
_MODERATED = re.compile(r"moderation|flagged|firewall|guardrail|content.(policy|filter)", re.IGNORECASE)
NAMES_TOOL_CHOICE = re.compile(r"tool.?choice|forc\w+ tool", re.IGNORECASE)
NAMES_SIGNATURE = re.compile(r"thought.?signature", re.IGNORECASE)
NAMES_REASONING = re.compile("reasoning_content")
NAMES_RESPONSES = re.compile(r"v1/responses|\bResponses API", re.IGNORECASE)


class RequestFailed(ModelError):
    response: Response


def is_transient(response: Response) -> bool:
    """Tell whether the same request may fare better in a moment."""
    status = _status(response)
    if _NO_CREDIT.search(response.body) and not 200 <= status < 300:
        return False
    if response.ok and response.json is None:  # blank or cut off, unless it is some page
        return response.body.lstrip()[:1] in ("", "{", "[") or response.is_stream
    return status in (0, 408, 429) or status >= 500 or (status == 402 and response.asks_to_wait)


def is_rate_limit(response: Response) -> bool:
    return _status(response) == 429 and is_transient(response)


def fatal_advice(response: Response, endpoint: Endpoint) -> str | None:
    """Say what to do, if no later request would fare better. The run then stops."""
    key = endpoint.key_name or "a variable that the model's key_env or header_env names"
    status = _status(response)
    body = response.body
    if (response.failure or "").startswith("ConnectError") and not has_answered(endpoint.origin):
        return "Check the URL, and that the server is running."
    if 200 <= status < 300 or is_transient(response):
        return None
    if status == 402 or _NO_CREDIT.search(body):
        return f"Add credit to the account of {key}."
    # A firewall or a moderator refuses one text with the same 403.
    no_access = status == 403 and not body.lstrip().startswith("<") and _NO_ACCESS.search(body)
    if status == 401 or (status == 400 and _BAD_KEY.search(body)) or (no_access and not _MODERATED.search(body)):
        return f"Check the key in {key}."
    if (status == 404 and not may_be_quirk(response)) or (status == 400 and _UNKNOWN_MODEL.search(body)):
        return "Check the URL and the model's id."
    return None


def lacks_route(response: Response) -> bool:
    """Tell whether the server has no Responses route. One that names a parameter which it can't find has."""
    if response.wire is not RESPONSES or response.status not in (404, 405, 501):
        return False
    error = response.json.get("error") if isinstance(response.json, dict) else None
    return not (_UNKNOWN_MODEL.search(response.body) or (isinstance(error, dict) and error.get("param")))


def holds_error(reply: Any) -> bool:
    return isinstance(reply, dict) and bool(reply.get("error"))


def may_be_quirk(response: Response) -> bool:
    """Tell whether another form of the request may be taken. Many workers can meet such a refusal at once."""
    named = (NAMES_TOOL_CHOICE, NAMES_SIGNATURE, NAMES_REASONING, NAMES_RESPONSES)
    names_one = any(quirk.search(response.body) for quirk in named)
    return lacks_route(response) or (names_one and is_free(response))


def is_free(response: Response) -> bool:
    """Tell whether no model has worked on the request, since it was refused or never arrived."""
    return 400 <= _status(response) < 500 or (response.failure or "").startswith("ConnectError")


def kind_of(message: str) -> str:
    """Return what is the same for failures that differ only in their numbers, ids and quotations."""
    return re.sub(r"""(?<!HTTP )\b[\w-]*\d[\w-]*|'[^']*'|"[^"]*["]""", "", message)


def _status(response: Response) -> int:
    """Return the real status, which a gateway that has begun to answer puts into the body."""
    reply: Any = response.json if response.ok else None
    if not isinstance(reply, dict):
        return response.status
    first = reply["choices"][0] if isinstance(reply.get("choices"), list) and reply["choices"] else None
    broke_off = isinstance(first, dict) and str(first.get("finish_reason")).lower() in ("error", "failed")
    if not (error := reply.get("error")) and not broke_off:
        return response.status
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch(r"[45]\d\d", code) else 502
