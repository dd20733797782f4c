"""The bodies of Gemini's own API and of Bedrock's Converse. Their calls count, but the proxy has no route for them."""

from __future__ import annotations

import re
from typing import Any

from pytest_s1a.audit.logs.values import amount, first, members, name
from pytest_s1a.wires.wire import Json

_OWN_API = "{}'s own API, which the proxy doesn't serve"
_GEMINI = _OWN_API.format("Gemini")
_BEDROCK = _OWN_API.format("Bedrock")
# Tracers' names for the providers whose SDKs speak none of the proxy's APIs.
_PROVIDERS = {
    "vertex": "Vertex AI",
    "gemini|google|gcp": "Gemini",
    "bedrock|aws|amazon": "Bedrock",
    "cohere": "Cohere",
    "ollama": "Ollama",
}


def api_of(provider: str | None) -> tuple[str, ...]:
    """Name the API of a provider that a tracer names, if the proxy doesn't serve it."""
    found = [known for pattern, known in _PROVIDERS.items() if re.search(pattern, (provider or "").lower())]
    return (_OWN_API.format(found[0]),) if found else ()


def request_of(body: Json) -> tuple[Json, tuple[str, ...]]:
    """Return a request of these APIs with its parts under the usual names, and its API. Any other stays as it is."""
    if "contents" in body:
        # Google's SDK takes in one "config" what its API has in several fields.
        fields = members(first(body, "generationConfig", "generation_config", "config")) | body
        contents = body["contents"] if isinstance(body["contents"], list) else [body["contents"]]
        system = first(fields, "systemInstruction", "system_instruction")
        request = {
            "system": system.get("parts") if isinstance(system, dict) else system,
            "messages": [_content(one) for one in contents],
            "tools": fields.get("tools"),
        }
        return request, (_GEMINI,)
    if not body.keys().isdisjoint(("modelId", "toolConfig", "inferenceConfig")):
        tools = members(body.get("toolConfig")).get("tools")
        return {"system": body.get("system"), "messages": body["messages"], "tools": tools}, (_BEDROCK,)
    return body, ()


def reply_of(chunks: list[Json]) -> tuple[Json, Json, tuple[str, ...]] | None:
    """Return the message, the figures and the API of a reply of these APIs, whole or in chunks."""
    last = chunks[-1]
    if "candidates" in last:
        contents = [members(chunk["candidates"][0].get("content")) for chunk in chunks]
        counts = members(first(last, "usageMetadata", "usage_metadata"))
        thoughts = amount(counts, "thoughtsTokenCount", "thoughts_token_count") or 0
        usage = {
            "prompt_tokens": amount(counts, "promptTokenCount", "prompt_token_count"),
            "completion_tokens": thoughts + (amount(counts, "candidatesTokenCount", "candidates_token_count") or 0),
            "cache_read_input_tokens": amount(counts, "cachedContentTokenCount", "cached_content_token_count"),
        }
        figures = {"id": name(last, "responseId", "response_id"), "model": name(last, "modelVersion", "model_version")}
        parts = [part for content in contents for part in content.get("parts") or ()]
        return {"role": "model", "parts": parts}, figures | {"usage": usage}, (_GEMINI,)
    if "stopReason" in last and "output" in last:
        counts = members(last.get("usage"))
        usage = {
            "input_tokens": amount(counts, "inputTokens"),
            "output_tokens": amount(counts, "outputTokens"),
            "cache_read_input_tokens": amount(counts, "cacheReadInputTokens"),
            "cache_creation_input_tokens": amount(counts, "cacheWriteInputTokens"),
        }
        return last["output"]["message"], {"usage": usage}, (_BEDROCK,)
    return None


def _content(given: Any) -> Json:
    """Return one of Gemini's contents with its role, which is the user's unless it says otherwise."""
    is_message = isinstance(given, dict) and "parts" in given
    return given | {"role": given.get("role") or "user"} if is_message else {"role": "user", "parts": [given]}
