"""Which logger wrote an entry, told by its keys, and the calls in it. Spans have a module of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pytest_s1a.audit.logs import messages, spans
from pytest_s1a.audit.logs.call import LeftOut, Reason
from pytest_s1a.audit.logs.exchange import (
    Exchange,
    Facts,
    amount,
    exchange,
    lost_parts,
    name,
    seconds_between,
    tokens,
    usage,
)
from pytest_s1a.audit.logs.joins import Joins
from pytest_s1a.audit.logs.messages import decoded
from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import shown
from pytest_s1a.wires.errors import ReplyFailed
from pytest_s1a.wires.usage import Usage

# Each of a conversation's calls repeats the messages before it, so the work grows with the square of this.
MAX_MESSAGES = 10_000

_CONVERSATION_KEYS = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id")
_LITELLM_CHAT = ("completion", "acompletion", "responses", "aresponses")


@dataclass
class Context:
    """What lies outside the entry. `tools` come from a file of their own."""

    joins: Joins = field(default_factory=Joins)
    tools: list[dict[str, Any]] | None = None
    used_tools: bool = False
    file: str = ""


_Reader = Callable[[dict[str, Any], Context], Iterator[Exchange | Reason]]


def is_entry(value: Any) -> bool:
    return _reader(value) is not None


def read_entry(value: Any, context: Context) -> Iterator[Exchange | Reason]:
    """The entry's calls, and a reason for each that is left out."""
    reader = _reader(value)
    try:
        if reader:
            yield from reader(value, context)
        else:
            yield "not_chat" if isinstance(value, dict) else "broken"
    except LeftOut as left_out:
        yield left_out.reason
    except ReplyFailed:
        yield "failed"
    # Entries are open-ended, so they are read as they should be, and any misfit ends here.
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        yield "broken"


def _reader(value: Any) -> _Reader | None:
    if not isinstance(value, dict):
        return None
    keys = value.keys()
    if isinstance(value.get("s1a"), dict) and "sampled" in value["s1a"]:
        return _proxy
    if "custom_id" in keys and keys & {"body", "response", "error"} and "request" not in keys:
        return _batch_request if "body" in keys else _batch_result
    if "call_type" in keys and keys & {"messages", "response"}:
        return _litellm
    if spans.is_span(value):
        return _span
    if "type" in keys and keys & {"traceId", "trace_id"}:
        return _langfuse
    if keys & {"request", "messages"} and "response" in keys:
        return _pair
    if "request" in keys and "error" in keys:
        return _pair
    if isinstance(history := value.get("messages"), list) and history and isinstance(history[0], dict):
        return _conversation if "role" in history[0] else None
    return None


def _span(entry: dict[str, Any], context: Context) -> Iterator[Exchange]:
    yield spans.read_span(entry, context.joins)


def _pair(entry: dict[str, Any], context: Context) -> Iterator[Exchange]:
    """Bodies, or envelopes with a "body", as in a cassette."""
    sent, got = decoded(entry.get("request", entry)), entry.get("response")
    envelope = got if isinstance(got, dict) and "body" in got else {}
    is_cassette = "answered" in envelope
    if is_cassette and envelope["role"] != "chat":
        raise LeftOut("not_chat")
    if entry.get("error") or _has_failed(entry) or _has_failed(envelope) or envelope.get("answered") is False:
        raise LeftOut("failed")
    if entry.get("cached") is True or entry.get("cache_hit") is True:
        raise LeftOut("cached")
    if envelope:
        got = envelope["body"]
        got = got.get("string", got) if isinstance(got, dict) else got
    if isinstance(sent, dict):
        sent = sent.get("body", sent)
        # Only a bare prompt has a bare object for its answer. To a real body, it is some server's error.
        if (
            isinstance(got, dict)
            and got
            and not got.keys() & {"choices", "output", "role", "error", "object", "answers"}
        ):
            raise LeftOut("broken")
    milliseconds = amount(entry, "latency_ms", "duration_ms")
    facts = Facts(
        conversation=context.file if is_cassette else name(entry, *_CONVERSATION_KEYS),
        model=name(entry, "model"),
        usage=usage({"usage": entry.get("usage")}),
        dollars=amount(entry, "dollars", "cost_usd", "cost"),
        seconds=amount(entry | envelope, "seconds", "latency_s") or (milliseconds and milliseconds / 1000),
        ids=(name(entry, "request_id"),),
        site=name(entry, "site"),
    )
    yield exchange(sent, got, facts, context.joins, is_body="request" in entry)


def _proxy(entry: dict[str, Any], context: Context) -> Iterator[Exchange]:
    """The chat model answers the hard turns, so all of its answers beside a few checks of the decided ones would
    drown those checks' disagreements. Only the turns that were drawn before anyone answered are a fair sample."""
    if (version := entry["s1a"].get("format", 1)) != 1:
        raise DataError(f"this proxy's log has format {shown(version)}, and this release reads 1. Upgrade pytest-s1a.")
    if entry["s1a"]["sampled"] is not True:
        raise LeftOut("unsampled")
    if "response" not in entry:
        raise LeftOut("failed" if entry.get("error") else "unchecked")
    yield from _pair(entry, context)


def _has_failed(holder: dict[str, Any]) -> bool:
    code = amount(holder, "status_code", "status") or amount(holder.get("status"), "code")
    return bool(code and code >= 300) or holder.get("status") in ("error", "failed", "failure")


def _conversation(entry: dict[str, Any], context: Context) -> Iterator[Exchange | Reason]:
    given = entry["messages"]
    if len(given) > MAX_MESSAGES:
        raise LeftOut("unsupported")
    history = [messages.message(one) for one in given]
    if not (turns := [position for position, one in enumerate(history) if one["role"] == "assistant"]):
        raise LeftOut("unpaired")
    if context.tools and not entry.get("tools"):
        entry, context.used_tools = entry | {"tools": context.tools}, True
    request = messages.chat_request(entry, [])
    facts = Facts(conversation=name(entry, *_CONVERSATION_KEYS), model=name(entry, "model"), site=name(entry, "site"))
    first_user = next((position for position, one in enumerate(history) if one["role"] == "user"), 1)
    for position in turns:
        # A greeting before the user's first word is the application's own text.
        if given[position].get("weight") == 0 or position < first_user:
            yield "excluded"
        else:
            sent, closes = request | {"messages": history[:position]}, len(turns) if position == turns[-1] else 0
            yield Exchange(sent, history[position], facts, lost_parts(entry), closes)


def _batch_request(entry: dict[str, Any], context: Context) -> Iterator[Exchange]:
    custom_id = str(entry["custom_id"])
    result = context.joins.result_of(custom_id, entry["body"])
    if not entry.get("url", "/responses").endswith(("/chat/completions", "/responses")):
        raise LeftOut("not_chat")
    yield exchange(entry["body"], result, Facts(ids=(f"batch {custom_id}",)), context.joins)


def _batch_result(entry: dict[str, Any], context: Context) -> Iterator[Exchange]:
    response = entry.get("response") or {}
    has_failed = entry.get("error") or _has_failed(response)
    context.joins.add_result(str(entry["custom_id"]), None if has_failed else response.get("body"))
    yield from ()


def _litellm(entry: dict[str, Any], context: Context) -> Iterator[Exchange]:
    if entry.get("status") == "failure":
        raise LeftOut("failed")
    if entry["call_type"] not in _LITELLM_CHAT:
        raise LeftOut("unsupported" if "anthropic" in entry["call_type"] else "not_chat")
    if entry.get("cache_hit") in (True, "True", "true"):
        raise LeftOut("cached")
    facts = Facts(
        conversation=name(entry, "session_id"),
        model=name(entry, "model"),
        usage=usage({"usage": entry}),
        dollars=amount(entry, "response_cost", "spend"),
        seconds=seconds_between(entry.get("startTime"), entry.get("endTime")),
        ids=(name(entry, "litellm_call_id"),),
    )
    settings = decoded(entry.get("model_parameters")) or {}
    if "responses" in entry["call_type"]:
        settings = settings | {"input": ""}
    yield exchange(entry.get("messages"), entry.get("response"), facts, context.joins, settings)


def _langfuse(entry: dict[str, Any], context: Context) -> Iterator[Exchange]:
    """The API writes its keys in camel case, and the blob export in snake case."""
    fields = {key.replace("_", "").lower(): value for key, value in entry.items()}
    if fields["type"].upper() != "GENERATION":
        raise LeftOut("not_chat")
    if fields.get("level") == "ERROR":
        raise LeftOut("failed")
    facts = Facts(
        conversation=name(fields, "sessionid"),
        model=name(fields, "model", "providedmodelname"),
        usage=_langfuse_usage(decoded(fields.get("usagedetails") or fields.get("usage")) or {}),
        dollars=amount(fields, "totalcost", "calculatedtotalcost")
        or amount(decoded(fields.get("costdetails")), "total"),
        seconds=seconds_between(fields.get("starttime"), fields.get("endtime")) or amount(fields, "latency"),
        ids=(name(fields, "id"),),
        parent=name(fields, "parentobservationid"),
    )
    settings = {
        key: decoded(holder[key])
        for holder in (decoded(fields.get("modelparameters")), decoded(fields.get("metadata")))
        for key in ("response_format", "tool_choice", "tools")
        if isinstance(holder, dict) and key in holder
    }
    yield exchange(fields.get("input"), fields.get("output"), facts, context.joins, settings)


def _langfuse_usage(given: dict[str, Any]) -> Usage | None:
    """Langfuse's own counts don't overlap: "input" leaves out "input_cached_tokens"."""
    if "input" not in given:
        return usage({"usage": given})
    sent, written = (sum(amount(given, key) or 0 for key in given if side in key) for side in ("input", "output"))
    return tokens(sent, written, amount(given, "input_cached_tokens", "input_cache_read", "cache_read_input_tokens"))
