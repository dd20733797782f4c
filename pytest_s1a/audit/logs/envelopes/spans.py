"""OpenTelemetry's spans: as OTLP JSON, as the SDK prints them, or as the rows of Phoenix's dataframe.

Their attributes follow OpenTelemetry's own conventions, OpenInference's, OpenLLMetry's or those of Vercel's AI SDK.
"""

from __future__ import annotations

from typing import Any

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.forms.messages import are_parts
from pytest_s1a.audit.logs.forms.unserved import api_of
from pytest_s1a.audit.logs.parsing import OFTEN_OMITTED, Contents, Facts
from pytest_s1a.audit.logs.values import amount, decoded, first, members, name, seconds_between, tokens
from pytest_s1a.wires.usage import Usage
from pytest_s1a.wires.wire import Json

_SPAN_KEYS = ("spanId", "span_id", "startTimeUnixNano", "timeUnixNano")
_PREFIXES = ("gen_ai.", "openinference.", "llm.", "ai.")
_CHAT_OPERATIONS = ("chat", "generate_content")
_VERCEL_CALLS = (".doGenerate", ".doStream")
_MAX_ATTRIBUTES = 128  # the SDKs' default, beyond which they drop some

# The attributes that hold each of a request's fields.
_SETTINGS = {
    "system": ("gen_ai.system_instructions",),
    "tools": ("gen_ai.tool.definitions", "ai.prompt.tools"),
    "tool_choice": ("ai.prompt.toolChoice",),
    "response_format": ("gen_ai.request.structured_output_schema",),
    "n": ("gen_ai.request.choice.count",),
    "stop": ("gen_ai.request.stop_sequences",),
    "max_tokens": ("gen_ai.request.max_tokens",),
}
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt", "ai.usage.inputTokens")
_OUTPUT = (
    *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    *("llm.token_count.completion", "ai.usage.outputTokens"),
)
_CACHE_READ = (
    *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    *("gen_ai.usage.details.cache_read_tokens", "llm.token_count.prompt_details.cache_read"),
    "ai.usage.cachedInputTokens",
)
_CACHE_WRITE = (
    *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"),
    *("gen_ai.usage.cache_creation_input_tokens", "gen_ai.usage.details.cache_write_tokens"),
    *("llm.token_count.prompt_details.cache_write", "ai.usage.inputTokenDetails.cacheWriteTokens"),
)


def is_span(entry: Json) -> bool:
    attributes = entry.get("attributes")
    if isinstance(attributes, dict):
        return any(key.startswith(_PREFIXES) for key in attributes) or "span_id" in members(entry.get("context"))
    if "span_kind" in entry:
        return any(key.startswith("attributes.") for key in entry)
    has_id = not entry.keys().isdisjoint(_SPAN_KEYS)
    return has_id and (isinstance(attributes, list) or {"name", "kind"} <= entry.keys())


def is_around_calls(attributes: Json) -> bool:
    """Tell whether a span is that of a whole run of Vercel's AI SDK, whose calls have their own."""
    return not attributes.get("ai.operationId", _VERCEL_CALLS[0]).endswith(_VERCEL_CALLS)


def read(span: Json) -> Contents:
    attributes = _attributes(span)
    is_chat = (
        (attributes.get("openinference.span.kind") or span.get("span_kind")) == "LLM"
        or attributes.get("gen_ai.operation.name") in _CHAT_OPERATIONS
        or attributes.get("llm.request.type") == "chat"
        or (attributes.get("llm.request.type") == "completion" and attributes.get("gen_ai.system") == "Anthropic")
        or "gen_ai.prompt.0.role" in attributes
        or "ai.operationId" in attributes
    )
    if not is_chat or is_around_calls(attributes):
        raise LeftOut("not_chat")
    status = span.get("status") or span
    code = status if isinstance(status, str) else status.get("code") or status.get("status_code")
    if code in (2, "ERROR", "STATUS_CODE_ERROR") or "error.type" in attributes:
        raise LeftOut("failed")
    facts = Facts(
        conversation=name(attributes, "gen_ai.conversation.id", "session.id", "ai.telemetry.metadata.sessionId"),
        model=name(attributes, "gen_ai.response.model", "llm.model_name", "gen_ai.request.model"),
        usage=_usage(attributes),
        dollars=amount(attributes, "llm.cost.total"),
        seconds=_seconds(span),
        ids=(
            name(span.get("context") or span, "spanId", "span_id", "context.span_id"),
            name(attributes, "gen_ai.response.id"),
        ),
        parent=name(span, "parentSpanId", "parent_id"),
        task=name(attributes, "task_id") or name(members(attributes.get("metadata")), "task_id"),
    )
    is_cut = bool(span.get("droppedAttributesCount")) or len(attributes) == _MAX_ATTRIBUTES
    return with_attributes(attributes, *_input_and_output(attributes, is_cut=is_cut), facts, {})


def with_attributes(attributes: Json, sent: Any, got: Any, facts: Facts, settings: Json) -> Contents:
    """Return a span's input and output with what its other attributes say of the request."""
    # An SDK of OpenAI's that is pointed at another provider still speaks OpenAI's API.
    is_openais = attributes.get("llm.system") == "openai" or "gen_ai.openai.api_base" in attributes
    provider = name(attributes, "ai.model.provider", "gen_ai.provider.name", "gen_ai.system", "llm.provider")
    lost = () if is_openais else api_of(provider)
    sent = decoded(sent)
    if _is_sdks_body(sent, attributes):
        return Contents(sent, got, facts, is_exact=True, lost=lost)
    if "llm.request.type" in attributes:
        sent = _without_openllmetrys_quirks(sent)
        got = _without_openllmetrys_quirks(decoded(got))
    parameters = members(attributes.get("llm.invocation_parameters"))
    settings = settings | parameters | {"system": None} | _settings(attributes)  # that one is among the messages
    form = settings.get("response_format")
    if isinstance(form, str) and not members(form):
        settings["response_format"] = None  # it may be the name of a class
    # Where OpenInference has the tools among a request's other fields, it has the choice too.
    omits = ("response_format",) if "tools" in parameters else OFTEN_OMITTED
    return Contents(sent, got, facts, settings, omits=omits, lost=lost)


def _attributes(span: Json) -> Json:
    given = span.get("attributes")
    if isinstance(given, list):
        return _otlp_members(given)
    columns = {key.removeprefix("attributes."): value for key, value in span.items() if key.startswith("attributes.")}
    return {key: value for key, value in (given or columns).items() if value is not None}


def _otlp_members(pairs: list[Json]) -> Json:
    return {pair["key"]: _otlp_value(pair.get("value") or {}) for pair in pairs}


def _otlp_value(value: Json) -> Any:
    if "arrayValue" in value:
        return [_otlp_value(item) for item in value["arrayValue"].get("values", ())]
    if "kvlistValue" in value:
        return _otlp_members(value["kvlistValue"].get("values", []))
    return int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)


def _seconds(span: Json) -> float | None:
    if span.get("startTimeUnixNano") and span.get("endTimeUnixNano"):
        return seconds_between(0, (int(span["endTimeUnixNano"]) - int(span["startTimeUnixNano"])) / 1e9)
    seconds = seconds_between(span.get("start_time"), span.get("end_time"))
    # pandas writes times as milliseconds, unless it is told otherwise.
    return seconds and seconds / 1000 if isinstance(span.get("start_time"), int) else seconds


def _usage(attributes: Json) -> Usage | None:
    return tokens(
        amount(attributes, *_INPUT),
        amount(attributes, *_OUTPUT),
        cached=amount(attributes, *_CACHE_READ),
        written=amount(attributes, *_CACHE_WRITE),
        tier=name(attributes, "openai.response.service_tier", "gen_ai.openai.response.service_tier"),
    )


def _settings(attributes: Json) -> Json:
    settings = {field: decoded(first(attributes, *keys)) for field, keys in _SETTINGS.items()}
    if not are_parts(settings["system"]):
        settings["system"] = first(attributes, *_SETTINGS["system"])
    settings["tools"] = (
        settings["tools"]
        or [one["tool"]["json_schema"] for one in _numbered(attributes, "llm.tools")]
        or _numbered(attributes, "llm.request.functions")
    )
    pydantic_ai = members(attributes.get("model_request_parameters"))
    if pydantic_ai.get("output_mode") == "native":
        output = pydantic_ai["output_object"]
        named = {key: output.get(key) for key in ("name", "description", "strict")}
        settings["response_format"] = {"type": "json_schema", "schema": output["json_schema"], **named}
    if "allow_text_output" in pydantic_ai:
        settings["tool_choice"] = "auto" if pydantic_ai["allow_text_output"] else "required"
    return {field: value for field, value in settings.items() if value}


def _is_sdks_body(sent: Any, attributes: Json) -> bool:
    """Tell whether OpenInference's input is the body that a provider's own SDK sent."""
    is_body = isinstance(sent, dict) and "model" in sent and ("messages" in sent or "input" in sent)
    return is_body and attributes.get("llm.system") in ("openai", "anthropic")


def _input_and_output(attributes: Json, *, is_cut: bool) -> tuple[Any, Any]:
    if "gen_ai.input.messages" in attributes:
        return attributes["gen_ai.input.messages"], decoded(attributes.get("gen_ai.output.messages")) or None
    if "ai.prompt.messages" in attributes:
        text = first(attributes, "ai.response.text", "ai.response.object")
        answer = {"role": "assistant", "content": text, "tool_calls": attributes.get("ai.response.toolCalls")}
        return attributes["ai.prompt.messages"], answer
    # OpenInference's raw values say more than its numbered keys, but only a provider's are sure to say all.
    sent = decoded(attributes.get("input.value"))
    got = members(attributes.get("output.value"))
    is_whole = _is_sdks_body(sent, attributes) or (got.get("object") == "response" and isinstance(sent, list))
    is_providers = "choices" in got or "stop_reason" in got or got.get("object") == "response"
    if is_cut and not (is_whole and is_providers):
        raise LeftOut("redacted")
    if not is_whole:
        sent = _numbered(attributes, "llm.input_messages") or _numbered(attributes, "gen_ai.prompt") or sent
    if not is_providers:
        return sent, _numbered(attributes, "llm.output_messages") or _numbered(attributes, "gen_ai.completion") or got
    return sent, got


def _without_openllmetrys_quirks(messages: Any) -> Any:
    """Decode the contents that are parts written as JSON, and drop thinking, which it logs as a role."""
    if not isinstance(messages, list):
        return messages
    said = [one for one in messages if one.get("role") != "thinking"]
    parts = [None if one.get("role") == "tool" else decoded(one.get("content")) for one in said]
    return [one | {"content": found} if are_parts(found) else one for one, found in zip(said, parts, strict=True)]


def _numbered(attributes: Json, prefix: str) -> list[Any]:
    """Return the list behind the keys `prefix`.0.*, `prefix`.1.* and so on. Phoenix has it as a list of such keys."""
    start = f"{prefix}."
    found = attributes.get(prefix) or {
        key.removeprefix(start): value
        for key, value in attributes.items()
        if key.startswith(start) and key[len(start) : len(start) + 1].isdigit()
    }
    if isinstance(found, str):  # a CSV file has it in Python's notation, and the raw values have to do
        return []
    numbers = {int(key.partition(".")[0]) for key in found} if isinstance(found, dict) else set()
    # The Agents SDK keeps 0 for instructions that there may not be. Any other gap is a message that was dropped.
    if numbers and numbers | {0} != set(range(len(numbers | {0}))):
        raise LeftOut("redacted")
    return list(_nested(found))


def _nested(value: Any) -> Any:
    """Make objects and lists of the keys with dots, such as "message.tool_calls.0.tool_call.id"."""
    if isinstance(value, list):
        return [_nested(item) for item in value]
    if not isinstance(value, dict):
        return value
    found: Json = {}
    groups: dict[str, Json] = {}
    for key, member in value.items():
        head, _, rest = key.partition(".")
        if rest:
            groups.setdefault(head, {})[rest] = member
        elif member is not None:
            found[key] = member if key in ("json_schema", "arguments") else _nested(member)
    found |= {head: _nested(group) for head, group in groups.items()}
    return [found[key] for key in sorted(found, key=int)] if all(map(str.isdigit, found)) else found
