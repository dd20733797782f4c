"""What an envelope holds of a call, and the call that this amounts to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.forms.replies import Reply, read_reply
from pytest_s1a.audit.logs.forms.requests import body_of, read_request
from pytest_s1a.audit.logs.joins import Joins
from pytest_s1a.audit.logs.served import Served
from pytest_s1a.audit.logs.values import amount, name, usage
from pytest_s1a.wires import RESPONSES
from pytest_s1a.wires.ids import is_decided
from pytest_s1a.wires.usage import Usage
from pytest_s1a.wires.wire import Json, Wire

OFTEN_OMITTED = ("response_format", "tool_choice")
# What a reply of Responses repeats of its request. The Agents SDK's tracing keeps these nowhere else.
_ECHOED = (
    *("instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "max_output_tokens"),
    *("previous_response_id", "conversation", "prompt"),
)


@dataclass(frozen=True, slots=True)
class Facts:
    """What a log says beside the request and the reply."""

    conversation: str | None = None
    model: str | None = None
    usage: Usage | None = None
    dollars: float | None = None
    seconds: float | None = None
    ids: tuple[str | None, ...] = ()  # the call's own
    parent: str | None = None  # the id of the span around it
    site: str | None = None  # as the app named it
    task: str | None = None
    served: Served | None = None


@dataclass(frozen=True, slots=True)
class Contents:
    """A request and its reply as an envelope holds them, each in any form."""

    sent: Any  # a body, its messages or a prompt
    got: Any
    facts: Facts
    settings: Json = field(default_factory=dict)  # the request's fields that are logged apart
    is_exact: bool = False  # the request has just the fields that were sent
    wire: Wire | None = None  # the request's, if the envelope tells
    omits: tuple[str, ...] = ()  # those of `OFTEN_OMITTED` that the logger leaves out
    lost: tuple[str, ...] = ()
    is_batched: bool = False


@dataclass(frozen=True, slots=True)
class ParsedCall:
    """A call on Chat Completions. The store spells its request, and the index finds its conversation."""

    request: Json
    message: Json
    facts: Facts
    lost: tuple[str, ...] = ()
    closes: int = 0  # on the last call of a conversation that is logged whole: how many answers that has
    omitted: tuple[str, ...] = ()  # those of `OFTEN_OMITTED` that the request may have had


def parse_call(contents: Contents, joins: Joins) -> ParsedCall:
    """Return the call, or raise `LeftOut`."""
    reply = read_reply(contents.got)
    is_exact = contents.is_exact
    has_echo = reply.wire is RESPONSES and not is_exact
    echoed = {key: reply.body[key] for key in _ECHOED if has_echo and reply.body.get(key)}
    body = body_of(
        contents.sent, {key: value for key, value in contents.settings.items() if value is not None} | echoed
    )
    if is_exact and reply.is_bare and isinstance(contents.got, dict) and "model" in body:
        raise LeftOut("broken")  # to a real request, a bare object is some server's error
    facts = _with_reply(contents, body, reply)
    if any(map(is_decided, facts.ids)):  # a decision model would be judged against its own answer
        raise LeftOut("decided")
    wire = contents.wire
    if body.keys().isdisjoint(("messages", "contents")):
        body = joins.whole(body, reply.body)
        wire = RESPONSES
    elif wire is None and reply.wire is not RESPONSES:
        wire = reply.wire
    request, lost = read_request(body, wire, is_exact=is_exact)
    if not request["messages"] or not (lost or any(message.get("content") for message in request["messages"])):
        raise LeftOut("redacted")
    omitted = tuple(key for key in contents.omits if not (has_echo or body.get(key) or key in request))
    lost = tuple(dict.fromkeys((*contents.lost, *lost, *reply.lost)))
    return ParsedCall(request, reply.message, facts, lost, omitted=omitted)


def _with_reply(contents: Contents, body: Json, reply: Reply) -> Facts:
    """Complete an envelope's facts with those of the bodies."""
    facts = contents.facts
    used = usage(reply.body) or facts.usage
    if used and facts.usage and used.cached_tokens is used.cache_write_tokens is None:
        used = replace(used, cached_tokens=facts.usage.cached_tokens, cache_write_tokens=facts.usage.cache_write_tokens)
    return replace(
        facts,
        conversation=facts.conversation or name(body, "conversation"),
        model=name(reply.body, "model") or facts.model or name(body, "model", "modelId"),
        usage=replace(used, service_tier="batch") if used and contents.is_batched else used,
        dollars=facts.dollars or (used.reported_usd if used else amount(reply.body.get("usage"), "cost")),
        ids=(*facts.ids, name(reply.body, "id")),
        task=facts.task or name(body.get("metadata"), "task_id"),
    )
