"""LiteLLM's standard logging payloads, and the rows of its proxy's spend logs."""

from __future__ import annotations

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.forms.messages import role_of
from pytest_s1a.audit.logs.parsing import Contents, Facts
from pytest_s1a.audit.logs.values import amount, decoded, members, name, seconds_between, tokens, usage
from pytest_s1a.wires import CHAT_COMPLETIONS, MESSAGES, RESPONSES
from pytest_s1a.wires.wire import Json

UNLOGGED_SYSTEM = "system, which LiteLLM's payload leaves out if it is in blocks"
_WIRES = {
    **dict.fromkeys(("completion", "acompletion"), CHAT_COMPLETIONS),
    **dict.fromkeys(("responses", "aresponses"), RESPONSES),
    **dict.fromkeys(("anthropic_messages", "aanthropic_messages"), MESSAGES),
}
# What the proxy adds to the body that it got, beside fields that start with "litellm_".
_ADDED = (
    *("api_key", "api_version", "headers", "extra_headers", "provider_specific_header", "organization", "ttl"),
    *("timeout", "stream_timeout", "client_side_timeout", "num_retries", "keepalive_seconds", "drop_params"),
    *("allowed_model_region", "disable_fallbacks", "enable_prompt_caching", "success_callback", "failure_callback"),
)


def is_payload(entry: Json) -> bool:
    return "call_type" in entry and not entry.keys().isdisjoint(("messages", "response", "spend"))


def read(entry: Json) -> Contents:
    if entry.get("status") == "failure":
        raise LeftOut("failed")
    kind = entry["call_type"]
    if kind not in _WIRES and "generate_content" not in kind:
        raise LeftOut("unsupported" if "pass" in kind else "not_chat")  # a pass-through may be of any API
    if entry.get("cache_hit") in (True, "True", "true"):
        raise LeftOut("cached")
    request = members(entry.get("proxy_server_request"))
    metadata = members(entry.get("metadata"))
    # A spend log makes up a session for each call that names none.
    session = name(request, "litellm_session_id") or name(request.get("metadata"), "session_id")
    facts = Facts(
        conversation=session if "spend" in entry else name(entry, "session_id"),
        model=name(entry, "model"),
        usage=usage({"usage": metadata.get("usage_object")})
        or tokens(amount(entry, "prompt_tokens"), amount(entry, "completion_tokens")),
        dollars=amount(entry, "response_cost", "spend"),
        seconds=seconds_between(entry.get("startTime"), entry.get("endTime")),
        ids=(name(entry, "litellm_call_id"),),
        task=name(metadata.get("requester_metadata"), "task_id"),
    )
    wire = _WIRES.get(kind)
    if request:
        body = {key: value for key, value in request.items() if key not in _ADDED and not key.startswith("litellm_")}
        return Contents(body, entry.get("response"), facts, is_exact=True, wire=wire)
    sent = decoded(entry.get("messages"))
    settings = members(entry.get("model_parameters"))
    is_listed = isinstance(sent, list) and bool(sent)
    lost = (UNLOGGED_SYSTEM,) if wire is MESSAGES and is_listed and role_of(sent[0]) != "system" else ()
    sent = {"input": sent} if wire is RESPONSES and is_listed else sent
    # Some releases log the tools as they were translated for the provider.
    is_exact = wire is not CHAT_COMPLETIONS or all("function" in tool for tool in settings.get("tools") or ())
    return Contents(sent, entry.get("response"), facts, settings, is_exact=is_exact, wire=wire, lost=lost)
