"""OpenTelemetry spans with the GenAI or the OpenInference attributes, as OTLP JSON or as the SDK prints them."""

from __future__ import annotations

from typing import Any

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.exchange import Exchange, Facts, amount, exchange, name, seconds_between, tokens
from pytest_s1a.audit.logs.joins import Joins
from pytest_s1a.audit.logs.messages import as_text, decoded, unredacted

_SPAN_KEYS = ("spanId", "span_id", "startTimeUnixNano", "timeUnixNano")
_CHAT_OPERATIONS = ("chat", "generate_content")


def is_span(entry: dict[str, Any]) -> bool:
    attributes, context = entry.get("attributes"), entry.get("context")
    if isinstance(attributes, dict):
        has_ours = any(key.startswith(("gen_ai.", "openinference.", "llm.")) for key in attributes)
        return has_ours or (isinstance(context, dict) and "span_id" in context)
    return any(key in entry for key in _SPAN_KEYS) and (
        isinstance(attributes, list) or {"name", "kind"} <= entry.keys()
    )


def read_span(span: dict[str, Any], joins: Joins) -> Exchange:
    attributes = span.get("attributes") or {}
    attributes = _members(attributes) if isinstance(attributes, list) else attributes
    kind = attributes.get("openinference.span.kind") or span.get("span_kind")
    is_genai = attributes.get("gen_ai.operation.name") in _CHAT_OPERATIONS
    if kind != "LLM" and not is_genai:
        raise LeftOut("not_chat")
    status = span.get("status") or span
    code = status if isinstance(status, str) else status.get("code") or status.get("status_code")
    if code in (2, "ERROR", "STATUS_CODE_ERROR") or "error.type" in attributes:
        raise LeftOut("failed")
    facts = Facts(
        conversation=name(attributes, "gen_ai.conversation.id", "session.id"),
        model=name(attributes, "gen_ai.response.model", "llm.model_name", "gen_ai.request.model"),
        usage=tokens(
            amount(attributes, "gen_ai.usage.input_tokens", "llm.token_count.prompt"),
            amount(attributes, "gen_ai.usage.output_tokens", "llm.token_count.completion"),
            amount(attributes, "gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
        ),
        dollars=amount(attributes, "llm.cost.total"),
        seconds=_seconds(span),
        ids=(name(span.get("context") or span, "spanId", "span_id"), name(attributes, "gen_ai.response.id")),
        parent=name(span, "parentSpanId", "parent_id"),
    )
    sent, got = _genai(attributes) if "gen_ai.input.messages" in attributes else _openinference(attributes)
    return exchange(sent, got, facts, joins)


def _seconds(span: dict[str, Any]) -> float | None:
    if span.get("startTimeUnixNano") and span.get("endTimeUnixNano"):
        return seconds_between(0, (int(span["endTimeUnixNano"]) - int(span["startTimeUnixNano"])) / 1e9)
    return seconds_between(span.get("start_time"), span.get("end_time"))


def _members(pairs: list[dict[str, Any]]) -> dict[str, Any]:
    return {pair["key"]: _plain(pair.get("value") or {}) for pair in pairs}


def _plain(value: dict[str, Any]) -> Any:
    """OTLP's typed value."""
    if "arrayValue" in value:
        return [_plain(item) for item in value["arrayValue"].get("values", ())]
    if "kvlistValue" in value:
        return _members(value["kvlistValue"].get("values", []))
    return int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)


def _genai(attributes: dict[str, Any]) -> tuple[Any, Any]:
    history = decoded(unredacted(attributes["gen_ai.input.messages"]))
    if system := decoded(attributes.get("gen_ai.system_instructions")):
        parts = [{"type": "text", "content": system}] if isinstance(system, str) else system
        history = [{"role": "system", "parts": parts}, *history]
    count = attributes.get("gen_ai.request.choice.count")
    answers = decoded(unredacted(attributes.get("gen_ai.output.messages") or None))
    sent = {
        "messages": _joined([message for one in history for message in _from_parts(one)]),
        "tools": attributes.get("gen_ai.tool.definitions"),
        "n": count,
    }
    return sent, _joined([message for one in answers[: 1 if count else None] for message in _from_parts(one)])


def _from_parts(given: dict[str, Any]) -> list[dict[str, Any]]:
    """One message, but each tool result is a message of its own."""
    results, content, calls = [], [], []
    for part in given["parts"]:
        if part["type"] == "tool_call_response":
            result = part.get("response", part.get("result"))
            results.append({"role": "tool", "tool_call_id": part.get("id"), "content": result})
        elif part["type"] == "tool_call":
            arguments = "" if part.get("arguments") is None else as_text(part["arguments"])
            calls.append({"id": part.get("id"), "function": {"name": part["name"], "arguments": arguments}})
        elif part["type"] == "text":
            content.append({"type": "text", "text": part["content"]})
        elif part["type"] != "reasoning":
            content.append(part)
    is_said = content or calls or not results
    return results + ([{"role": given["role"], "content": content, "tool_calls": calls}] if is_said else [])


def _joined(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """From the Responses wire, one turn is logged as a message for each of its items."""
    joined: list[dict[str, Any]] = []
    for message in messages:
        if joined and joined[-1]["role"] == message["role"] == "assistant":
            joined[-1] = joined[-1] | {key: joined[-1][key] + message[key] for key in ("content", "tool_calls")}
        else:
            joined.append(message)
    return joined


def _openinference(attributes: dict[str, Any]) -> tuple[Any, Any]:
    """The raw bodies where they are OpenAI's, since the numbered keys leave out some of a request."""
    sent, got = decoded(attributes.get("input.value")), decoded(attributes.get("output.value"))
    is_response = isinstance(got, dict) and got.get("object") == "response"
    if not isinstance(sent, dict) or not (_has_chat_messages(sent) or (is_response and "input" in sent)):
        settings = decoded(attributes.get("llm.invocation_parameters"))
        sent = {key: value for key, value in settings.items() if key != "system"} if isinstance(settings, dict) else {}
        sent["messages"] = _numbered_messages(attributes, "llm.input_messages.")
        if tools := _numbered(attributes, "llm.tools."):
            sent["tools"] = [decoded(tool["tool.json_schema"]) for tool in tools]
    if not (is_response or (isinstance(got, dict) and "choices" in got)):
        got = _numbered_messages(attributes, "llm.output_messages.") or None
    return sent, got


def _has_chat_messages(sent: dict[str, Any]) -> bool:
    history = sent.get("messages")
    return isinstance(history, list) and all(isinstance(one, dict) and "role" in one for one in history)


def _numbered(flat: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list behind the keys `prefix`0.*, `prefix`1.* and so on. A gap means that the SDK dropped attributes."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in flat.items():
        if key.startswith(prefix):
            number, _, rest = key.removeprefix(prefix).partition(".")
            items.setdefault(int(number), {})[rest] = value
    return [items[number] for number in range(len(items))]


def _numbered_messages(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    messages = []
    for flat in _numbered(attributes, prefix):
        content = [{"type": "text", "text": flat["message.content"]}] if flat.get("message.content") else []
        for part in _numbered(flat, "message.contents."):
            if url := part.get("message_content.image.image.url"):
                content.append({"type": "image_url", "image_url": {"url": url}})
            elif part.get("message_content.type", "text") == "text":
                content.append({"type": "text", "text": part["message_content.text"]})
        calls = [
            {
                "id": call.get("tool_call.id"),
                "function": {key: call.get(f"tool_call.function.{key}") for key in ("name", "arguments")},
            }
            for call in _numbered(flat, "message.tool_calls.")
        ]
        role, answers = flat["message.role"], flat.get("message.tool_call_id")
        messages.append({"role": role, "content": content, "tool_calls": calls, "tool_call_id": answers})
    return _joined(messages)
