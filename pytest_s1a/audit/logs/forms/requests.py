"""A logged request as a Chat Completions request."""

from __future__ import annotations

import re
from typing import Any

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.forms import messages, unserved
from pytest_s1a.audit.logs.forms.chat import settings_of
from pytest_s1a.audit.logs.forms.settings import is_tool, response_format_of, tool_choice_of, tools_of
from pytest_s1a.audit.logs.values import amount, decoded, members, unredacted
from pytest_s1a.decide.requests import LIMITS, foreign_fields
from pytest_s1a.wires import CHAT_COMPLETIONS, MESSAGES, RESPONSES, wire_of
from pytest_s1a.wires.message import text_of
from pytest_s1a.wires.wire import Json, Translation, Wire

CLIPPED_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_LIMITS = (*LIMITS, "max_output_tokens")
# A tracer writes its own notes among a request's fields, so only those that a provider is known to act on count there.
_FIELDS = frozenset(
    (
        *("messages", "system", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls"),
        *("response_format", "text", "output_config", "output_format", "thinking", *_LIMITS),
        *("functions", "function_call", "web_search_options", "n", "logprobs", "top_logprobs", "modalities", "audio"),
        *("prediction", "logit_bias", "stop", "stop_sequences", "moderation", "guardrails", "data_sources", "plugins"),
        *("previous_response_id", "conversation", "prompt", "background", "context_management"),
        *("container", "mcp_servers", "compaction"),
    )
)
_ANY_MESSAGE = {"role": "user", "content": "?"}


def body_of(sent: Any, settings: Json) -> Json:
    """Return a body, a list of messages or a prompt as one body, with the `settings` that it doesn't have itself."""
    sent = decoded(unredacted(sent or None))
    if isinstance(sent, str):
        if CLIPPED_JSON.match(sent):
            raise LeftOut("broken")
        sent = [{"role": "user", "content": sent}]
    if isinstance(sent, list):
        is_responses = any(map(messages.is_item, sent)) or (
            not settings.keys().isdisjoint(("instructions", "previous_response_id"))
            and all(map(messages.is_on_a_wire, sent))
        )
        return settings | {"input" if is_responses else "messages": unredacted(sent or None)}
    if messages.role_of(sent):
        return settings | {"messages": [sent]}
    if sent.keys().isdisjoint(("messages", "input", "instructions", "prompt", "contents")):
        raise LeftOut("unsupported" if sent else "redacted")
    return {**settings, **sent}


def read_request(body: Json, wire: Wire | None, *, is_exact: bool) -> Translation:
    """Translate a body. With `is_exact` it is just what was sent, on `wire` if that is known."""
    body, api = unserved.request_of(body)
    history = body.get("messages", [])
    is_sendable = not api and isinstance(history, list) and all(map(messages.is_on_a_wire, history))
    if is_exact and is_sendable and (history or "messages" not in body):
        chat, lost = (wire or wire_of(body) or CHAT_COMPLETIONS).to_chat(body)
    else:
        chat, lost = _assembled({key: value for key, value in body.items() if key in _FIELDS and value is not None})
        if is_exact:
            lost += tuple(key for key in foreign_fields(body) if key not in _FIELDS)
    request = {"messages": chat["messages"], **settings_of(chat)}
    return Translation(request, api or tuple(dict.fromkeys((*lost, *foreign_fields(chat)))))


def read_settings(fields: Json) -> Translation:
    """Translate what stands beside the messages of a request. Its "messages" are the system prompt, if it has one."""
    request, lost = read_request(fields | {"messages": [_ANY_MESSAGE]}, None, is_exact=False)
    return Translation(request | {"messages": request["messages"][:-1]}, lost)


def _assembled(fields: Json) -> Translation:
    """Translate a request whose parts may each be in another form."""
    instructions = fields.pop("instructions", None)
    system = fields.pop("system", None) or instructions
    text_format = members(fields.pop("text", None)).get("format")
    form = fields.pop("response_format", None) or text_format
    limit = amount({key: fields.pop(key, None) for key in _LIMITS}, *_LIMITS)  # Langfuse writes "Infinity" for none
    if "messages" in fields:
        fields.pop("input", None)
        history, listed, lost = _history(fields["messages"])
    else:
        chat, lost = RESPONSES.to_chat({"input": fields.pop("input", None)})
        history = chat["messages"]
        listed = []
    # Only the settings go through Anthropic's wire, since the messages are translated already.
    fields |= {"messages": [_ANY_MESSAGE], "tools": [*map(decoded, decoded(fields.get("tools")) or listed)]}
    is_anthropics = MESSAGES.recognises(fields) and not any("parameters" in tool for tool in fields["tools"])
    chat, lost_settings = MESSAGES.to_chat(fields) if is_anthropics else Translation(fields)
    tools, hosted = tools_of(chat.get("tools"))
    opening = messages.to_chat({"role": "system", "content": system})[0] if system else []
    if history and opening and text_of(history[0]) == text_of(opening[0]):  # it was logged in both places
        opening = []
    translated = {
        "messages": unredacted(opening + history or None),
        "tools": tools,
        "tool_choice": tool_choice_of(chat.get("tool_choice")),
        "response_format": response_format_of(form or chat.get("response_format")),
        "max_tokens": int(limit) if limit else None,
    }
    return Translation(chat | translated, (*lost, *lost_settings, *hosted))


def _history(given: Any) -> tuple[list[Json], list[Json], tuple[str, ...]]:
    """Return the messages, the tools that Langfuse logs as messages of the role "tool", and what is lost."""
    listed = decoded(unredacted(given))
    if not isinstance(listed, list):
        raise LeftOut("redacted" if listed == {} else "broken")
    if len(listed) == 1 and isinstance(listed[0], list) and not messages.role_of(listed[0]):  # LangChain's batch of one
        listed = listed[0]
    listed, lost = messages.without_items(listed)
    history: list[Json] = []
    tools = []
    for one in listed:
        if _defines_a_tool(one):
            tools.append(one["content"])
        else:
            found, lost_here = messages.to_chat(one)
            history += found
            lost += lost_here
    return messages.joined(history), tools, lost


def _defines_a_tool(message: Any) -> bool:
    if not isinstance(message, dict) or message.keys() != {"role", "content"} or message["role"] != "tool":
        return False
    content = message["content"]
    return is_tool(decoded(content)) or (isinstance(content, dict) and "type" in content)
