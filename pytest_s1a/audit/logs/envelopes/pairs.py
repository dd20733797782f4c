"""A request beside its response: an app's own log, a cassette, or the log of `s1a proxy`."""

from __future__ import annotations

from dataclasses import replace

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.parsing import Contents, Facts
from pytest_s1a.audit.logs.served import About
from pytest_s1a.audit.logs.values import amount, decoded, name, usage
from pytest_s1a.wires.wire import Json

WHOLE_FILE = "\0"  # as a conversation's id: all of a file's calls are one conversation
_CONVERSATION_KEYS = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "conversation")
# Beside "messages", these are a log's or a data set's own columns, and no fields of a request.
_COLUMNS = ("text", "prompt", "input", "instructions", "conversation", "container", "background")


def is_pair(entry: Json) -> bool:
    if "request" in entry:
        return "response" in entry or "error" in entry
    return "messages" in entry and "response" in entry


def is_proxys(entry: Json) -> bool:
    return isinstance(entry.get("s1a"), dict) and "sampled" in entry["s1a"]


def read(entry: Json) -> Contents:
    """Read two bodies, or two objects that each have a "body", as in a cassette."""
    sent = decoded(entry["request"]) if "request" in entry else request_fields(entry)
    got = entry.get("response")
    outer = got if isinstance(got, dict) and "body" in got else {}
    is_cassette = "answered" in outer
    if is_cassette and outer["role"] != "chat":
        raise LeftOut("not_chat")
    if entry.get("error") or has_failed(entry) or has_failed(outer) or outer.get("answered") is False:
        raise LeftOut("failed")
    if entry.get("cached") is True or entry.get("cache_hit") is True:
        raise LeftOut("cached")
    if outer:
        got = outer["body"]
        got = got.get("string", got) if isinstance(got, dict) else got
    milliseconds = amount(entry, "latency_ms", "duration_ms")
    facts = Facts(
        conversation=WHOLE_FILE if is_cassette else conversation_of(entry),
        model=name(entry, "model"),
        usage=usage({"usage": decoded(entry.get("usage"))}),
        dollars=amount(entry, "dollars", "cost_usd", "cost"),
        seconds=amount(entry | outer, "seconds", "latency_s") or (milliseconds and milliseconds / 1000),
        ids=(name(entry, "request_id"),),
        site=name(entry, "site"),
        task=name(entry, "task_id"),
    )
    sent = sent.get("body", sent) if isinstance(sent, dict) else sent
    return Contents(sent, got, facts, is_exact="request" in entry)


def read_proxys(entry: Json) -> Contents:
    """Read a line of the proxy's log, if the chat model answered it."""
    about = About.read(entry["s1a"])
    if "response" not in entry:
        raise LeftOut("failed" if entry.get("error") else "unchecked" if about.sampled else "unsampled")
    contents = read(entry)
    # A check may find the provider's cache cold, and cost more than the turn would have.
    avoided = about.site and about.site.check and about.site.check.avoided
    facts = replace(contents.facts, served=about.served, dollars=avoided or contents.facts.dollars)
    return replace(contents, facts=facts)


def request_fields(entry: Json) -> Json:
    return {key: value for key, value in entry.items() if key not in _COLUMNS}


def conversation_of(entry: Json) -> str | None:
    return name(entry, *_CONVERSATION_KEYS)


def has_failed(holder: Json) -> bool:
    code = amount(holder, "status_code", "status") or amount(holder.get("status"), "code")
    return bool(code and code >= 300) or holder.get("status") in ("error", "failed", "failure")
