"""Logs of chat calls, from the file to the sites."""

import contextlib
import csv
import gzip
import io
import json
import re

from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.audit.sites.found import find_sites
from pytest_s1a.decide.prompts import Prompt
from pytest_s1a.decide.templates import Template
from pytest_s1a.wires import MESSAGES
from tests.audit.logs.made import SAMPLES, pair, sample, turns
from tests.audit.logs.shapes import BEDROCK, forms, in_envelopes, ingested, spans_of, with_whole_bodies
from tools.fuzz.checks import harmless, refusal_allowed

_OTHER_SPAN = re.compile(r'"(CHAIN|TOOL|AGENT|SPAN|execute_tool|invoke_\w+|ai\.generateText|ai\.toolCall)"')


def _lines(entries):
    return "\n".join(map(json.dumps, entries)).encode()


def _few(entries):
    """Keep some of a sample's chat calls, since a small input is changed in the right place more often."""
    if "data" in entries[0]:
        return [{"data": _few(entries[0]["data"][::-1])}]
    if "resourceSpans" in entries[0]:
        scope = entries[0]["resourceSpans"][0]["scopeSpans"][0]
        scope["spans"] = _few(scope["spans"])
        return entries
    calls = [entry for entry in entries if not _OTHER_SPAN.search(json.dumps(entry))]
    with_result = [entry for entry in calls if "shipped" in str(entry)]
    return [entry for entry in calls if "urgent" in str(entry)][:1] + with_result[:1]


def _tables(rows):
    """Yield observations as CSV, and as Parquet if that can be written here."""
    rows = [{key: value if isinstance(value, str) else json.dumps(value) for key, value in row.items()} for row in rows]
    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(row.values() for row in rows)])
    yield "log", text.getvalue().encode()
    with contextlib.suppress(ImportError):
        import pyarrow.parquet

        data = io.BytesIO()
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), data, compression="none")
        yield "log", data.getvalue()


class Logs:
    def __init__(self, folder):
        self._folder = folder

    def seeds(self):
        for path in sorted(SAMPLES.iterdir()):
            yield "log", _lines(_few(sample(path.name)))
        for name in ("openinference-chat.jsonl", "openinference-anthropic.jsonl", "openinference-agents.jsonl"):
            spans = _few(sample(name))
            for span in spans:
                del span["attributes"]["input.value"], span["attributes"]["output.value"]
            yield "log", _lines(spans)
        for name in ("ai-vercel.json", "openinference-agents.jsonl", "otel-pydantic_ai.json"):
            yield "log", _lines(_few([ingested(attributes) for attributes in spans_of(name)]))
        for history, tools in forms().values():
            yield from (("log", _lines([entry])) for entry in in_envelopes(history, tools, history[2]))
        claude = sample("pairs-anthropic.jsonl")[3]
        for entries in with_whole_bodies(MESSAGES, claude["request"], claude["response"]):
            yield "log", _lines(entries)
        yield "log", _lines([BEDROCK])
        yield from _tables(_few(sample("langfuse-langchain.json"))[0]["data"])
        first, second = sample("pairs-responses.jsonl")[5:7]
        second["request"]["previous_response_id"] = first["response"]["id"]
        yield "log", _lines([second, first])
        request = {"custom_id": "1", "url": "/v1/responses", "body": first["request"]}
        yield "log", _lines([{"custom_id": "1", "response": {"status_code": 200, "body": first["response"]}}, request])
        yield "log", _lines({"messages": turns(*"abcd"[:length], system="Hi.")} for length in (2, 4))
        named = [pair("a", "b", system=f"Help {name} today.") for name in ("Ann", "Bo", "Cy")]
        yield "log", json.dumps({"calls": named}, indent=1).encode("utf-16")
        yield "log", gzip.compress(_lines(named))
        yield "log", json.dumps(first["request"]["tools"]).encode()
        yield "log", b"text,label\nlate,shipping\nbill,payment\n"

    def check(self, name, content):
        path = self._folder / name
        path.write_bytes(content)
        with refusal_allowed():
            log = read_logs(path)
            calls = list(log)
            sites = find_sites(calls)
            assert len(calls) == log.calls == sites.totals.calls > 0
            for call in calls:
                json.dumps(
                    [call.request, call.message, call.conversation], ensure_ascii=False, allow_nan=False
                ).encode()
                harmless(" ".join([*call.lost, call.turn.obstacle or ""]))
                assert call.line >= 1 and call.request["messages"] and call.message["role"] == "assistant"
            for site in sites:
                assert site.key == "other" or Template.read(site.template.lines).match(Prompt(site.first))
                assert site.name and (site.kind == "text") == bool(site.reason)
                harmless(" ".join([site.name, site.reason or "", *log.notes]))
