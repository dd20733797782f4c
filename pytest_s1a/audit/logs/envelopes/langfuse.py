"""Langfuse's observations: from its API, a trace's download, or an export."""

from __future__ import annotations

import re
from typing import Any

from pytest_s1a.audit.logs.call import LeftOut
from pytest_s1a.audit.logs.envelopes import spans
from pytest_s1a.audit.logs.forms.unserved import api_of
from pytest_s1a.audit.logs.parsing import OFTEN_OMITTED, Contents, Facts
from pytest_s1a.audit.logs.values import amount, decoded, first, members, name, parse, seconds_between, tokens, usage
from pytest_s1a.wires.usage import Usage
from pytest_s1a.wires.wire import Json


def is_observation(entry: Json) -> bool:
    return "type" in entry and ("traceId" in entry or "trace_id" in entry)


def read(entry: Json) -> Contents:
    # The API writes its keys in camel case, the blob export in snake case, and a spreadsheet as words.
    fields = {key.replace("_", "").replace(" ", "").lower(): value for key, value in entry.items()}
    if fields["type"].startswith('"'):  # a CSV file with each cell as JSON
        fields = {key: value and parse(value) for key, value in fields.items()}
    metadata = members(fields.get("metadata"))
    # Of a span that another library wrote, Langfuse keeps all attributes but the input and the output.
    flat = {key.removeprefix("attributes."): value for key, value in metadata.items() if key.startswith("attributes.")}
    attributes = members(metadata.get("attributes")) | flat
    if fields["type"].strip().upper() != "GENERATION" or spans.is_around_calls(attributes):
        raise LeftOut("not_chat")
    if fields.get("level") == "ERROR":
        raise LeftOut("failed")
    parameters = members(fields.get("modelparameters"))
    counts = members(fields.get("usagedetails")) or members(fields.get("usage"))
    facts = Facts(
        conversation=name(fields, "sessionid"),
        model=name(fields, "model", "providedmodelname"),
        usage=_usage(counts, name(parameters, "service_tier")),
        dollars=amount(fields, "totalcost", "calculatedtotalcost")
        or amount(members(fields.get("costdetails")), "total"),
        seconds=seconds_between(fields.get("starttime"), fields.get("endtime")) or amount(fields, "latency"),
        ids=(name(fields, "id"), name(attributes, "gen_ai.response.id")),
        parent=name(fields, "parentobservationid"),
        task=name(metadata, "task_id"),
    )
    settings = {
        "tools": metadata.get("tools") or _tools(members(fields.get("tooldefinitions"))),
        "tool_choice": metadata.get("tool_choice"),
        "response_format": first(metadata, "response_format", "text_format"),
    }
    # Among the parameters, "system" is the provider's name.
    settings = parameters | {"system": None} | {key: value for key, value in settings.items() if value}
    sent = fields.get("input")
    got = fields.get("output")
    if attributes:
        return spans.with_attributes(attributes, sent, got, facts, settings)
    omits: tuple[str, ...] = OFTEN_OMITTED
    # Only Langfuse's wrapper of OpenAI's SDK always writes this parameter. What it omits depends on the API.
    if "presence_penalty" in parameters and "ls_provider" not in metadata:
        is_chat = "role" in members(got) and "type" not in members(got)
        omits = ("tool_choice",) if is_chat else ("response_format",)
    return Contents(sent, got, facts, settings, omits=omits, lost=api_of(name(metadata, "ls_provider")))


def _tools(definitions: Json) -> list[Any]:
    """List the tools that Langfuse found in a call, and keeps under their names."""
    return [decoded(definition) | {"name": tool} for tool, definition in definitions.items()]


def _usage(counts: Json, tier: str | None) -> Usage | None:
    """Read a provider's own usage, or Langfuse's, in which "input" leaves out "input_cached_tokens" and its like."""
    if "input" not in counts:
        return usage({"usage": counts, "service_tier": tier})

    def total(pattern: str) -> float:
        return sum(amount(counts, key) or 0 for key in counts if re.search(pattern, key))

    return tokens(
        total("input"),
        total("output"),
        cached=total("cached|cache_read"),
        written=total("cache_creation|cache_write|ephemeral"),
        written_for_an_hour=total("_1h"),
        tier=tier,
    )
