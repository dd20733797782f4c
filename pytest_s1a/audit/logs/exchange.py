"""A request and its reply, as any logger wrote them on either wire, brought into one form."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pytest_s1a.audit.logs import messages
from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.joins import Joins
from pytest_s1a.audit.logs.messages import as_text, decoded, unredacted
from pytest_s1a.core.values import is_number
from pytest_s1a.decide.requests import foreign_fields
from pytest_s1a.wires import CHAT_COMPLETIONS, sse, wire_of
from pytest_s1a.wires.ids import is_decided
from pytest_s1a.wires.usage import Usage

# Beyond any one call's tokens, dollars or seconds.
_MAX_AMOUNT = 1e9
_ITEM_TYPES = ("message", "function_call", "custom_tool_call", "reasoning")
_ACTED_ON = (
    *("functions", "web_search_options", "n", "logprobs", "modalities", "audio", "prediction", "logit_bias", "stop"),
    *("moderation", "guardrails", "data_sources", "plugins"),
)
_EVENTS = re.compile(r"\s*(:.*\n\s*)*(event:.*\n)?data: ?\{")
_CLIPPED_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


@dataclass(frozen=True, slots=True)
class Facts:
    """What a log says beside the request and the reply. `ids` are this call's; `parent` is the span around it."""

    conversation: str | None = None
    model: str | None = None
    usage: Usage | None = None
    dollars: float | None = None
    seconds: float | None = None
    ids: tuple[str | None, ...] = ()
    parent: str | None = None
    site: str | None = None  # as the app named it


@dataclass(frozen=True, slots=True)
class Exchange:
    """`closes` is set on the last call of a conversation that is logged whole: how many assistant messages it has."""

    request: dict[str, Any]
    message: dict[str, Any]
    facts: Facts
    lost: tuple[str, ...] = ()
    closes: int = 0


def exchange(
    sent: Any, got: Any, facts: Facts, joins: Joins, settings: dict[str, Any] | None = None, *, is_body: bool = False
) -> Exchange:
    """`sent` is a body, its messages or a prompt, and `settings` the rest of the body where that is logged apart.
    `got` is a body, a stream's text, a message, output items or the answer's text. Either may be JSON text.
    With `is_body`, `sent` is just what the provider got.
    """
    reply = _reply(unredacted(got))
    body = _body(unredacted(sent), settings or {})
    facts = replace(
        facts,
        conversation=facts.conversation or name(body, "conversation"),
        model=name(reply, "model") or facts.model or name(body, "model"),
        usage=usage(reply) or facts.usage,
        dollars=facts.dollars or Usage.of(reply).reported_usd or None,
        ids=(*facts.ids, name(reply, "id")),
    )
    if any(map(is_decided, facts.ids)):  # a decision model would be judged against its own answer
        raise LeftOut("decided")
    wire = wire_of(body) or CHAT_COMPLETIONS
    body, lost = wire.to_chat(joins.whole(body, reply) if wire.REFERS_TO_REPLIES else body)
    if any("message" not in choice and "text" in choice for choice in reply.get("choices", ())):
        raise LeftOut("not_chat")
    choice = (wire_of(reply) or CHAT_COMPLETIONS).to_completion(reply)["choices"][0]
    if choice.get("finish_reason") == "error":
        raise LeftOut("failed")
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    history = [messages.message(one) for one in system + body["messages"]]
    if not history:
        raise LeftOut("redacted")
    answer = messages.message(choice["message"] | {"role": "assistant"})
    # What a logger writes beside a request holds its own notes too, and only a body shows what else was sent.
    foreign = foreign_fields(body | {"system": None}) if is_body else lost_parts(body)
    return Exchange(messages.chat_request(body, history), answer, facts, (*lost, *foreign))


def lost_parts(fields: dict[str, Any]) -> tuple[str, ...]:
    """Name those of a log's fields that a provider is known to act on."""
    return tuple(foreign_fields({name: fields.get(name) for name in _ACTED_ON}))


def name(holder: Any, *keys: str) -> str | None:
    """The first of these keys that holds an id or a name."""
    found = (holder.get(key) for key in keys) if isinstance(holder, dict) else ()
    return next((str(value) for value in found if type(value) in (str, int) and value != ""), None)


def amount(holder: Any, *keys: str) -> float | None:
    """The first of these keys that holds a count, a price or a duration, as a number or as text."""
    for value in (holder.get(key) for key in keys) if isinstance(holder, dict) else ():
        try:
            number = float(value) if isinstance(value, str) else value
        except ValueError:
            continue
        if number is not None and is_number(number, _MAX_AMOUNT) and number >= 0:
            return float(number)
    return None


def seconds_between(start: Any, end: Any) -> float | None:
    """Between two epoch times or two ISO times."""
    try:
        if isinstance(start, str):
            return amount({"": (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()}, "")
        return amount({"": end - start}, "")
    except (TypeError, ValueError, OverflowError):
        return None


def usage(reply: Any) -> Usage | None:
    """Read a reply's usage as a live call's is read. Loggers write 0 where a stream reported nothing."""
    found = Usage.of(reply)
    return found if found.input_tokens and found.output_tokens is not None else None


def tokens(sent: float | None, written: float | None, cached: float | None) -> Usage | None:
    counts = {"prompt_tokens": sent, "completion_tokens": written, "prompt_tokens_details": {"cached_tokens": cached}}
    return usage({"usage": counts})


def _body(sent: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """A body with "messages", or else a Responses body."""
    sent = decoded(sent)
    if isinstance(sent, str) and _CLIPPED_JSON.match(sent):
        raise LeftOut("broken")
    if isinstance(sent, dict):
        body = settings | sent
        if "messages" in body:
            return body | {"messages": unredacted(decoded(body["messages"]) or None)}
        if not body.keys() & {"input", "instructions", "prompt"}:
            raise LeftOut("unsupported" if body else "redacted")
        return body
    if isinstance(sent, str) or settings.get("input") is not None or any(map(_is_item, sent)):
        return settings | {"input": sent}
    return settings | {"messages": unredacted(sent or None)}


def _is_item(entry: dict[str, Any]) -> bool:
    content = entry.get("content")
    parts = content if isinstance(content, list) else ()
    is_typed = any(isinstance(part, dict) and part.get("type") in ("input_text", "output_text") for part in parts)
    return is_typed or ("role" not in entry and "type" in entry)


def _reply(got: Any) -> dict[str, Any]:
    """A completion, or else a Responses reply."""
    if isinstance(got, str) and _EVENTS.match(got):
        return (wire_of(next(filter(None, sse.read_events(got)))) or CHAT_COMPLETIONS).from_stream(got)
    value = decoded(got)
    if isinstance(value, str) and _CLIPPED_JSON.match(value) and re.search(r'"(role|choices|object|call_id)"', value):
        raise LeftOut("broken")
    if isinstance(value, dict):
        if value.get("error") or value.get("object") == "error":
            raise LeftOut("failed")
        if value.get("object") in ("list", "text_completion") or "answers" in value:
            raise LeftOut("not_chat")
        if "choices" in value or isinstance(value.get("output"), list):
            return value
        if value.get("text") == "redacted-by-litellm" or not value:
            raise LeftOut("redacted")
    items = value if isinstance(value, list) else [value]
    if items and all(isinstance(item, dict) for item in items):
        if any(item.get("type") in _ITEM_TYPES and _is_item(item) for item in items):
            return {"output": items}
        if items[0].get("role") == "assistant" or "tool_calls" in items[0]:
            return {"choices": [{"message": items[0]}], "usage": items[0].get("usage")}
    return {"choices": [{"message": {"content": as_text(got)}}]}
