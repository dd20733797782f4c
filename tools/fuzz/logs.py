"""Logs of chat calls, from the file to the sites."""

import gzip
import json

from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.audit.sites.found import find_sites
from pytest_s1a.decide.prompts import Prompt
from pytest_s1a.decide.templates import Template
from tests.audit.logs.made import SAMPLES, pair, sample, turns
from tools.fuzz.checks import harmless, refusal_allowed


def _lines(entries):
    return "\n".join(map(json.dumps, entries)).encode()


class Logs:
    def __init__(self, folder):
        self._folder = folder

    def seeds(self):
        for path in sorted(SAMPLES.iterdir()):
            entries = sample(path.name)
            if path.name.startswith("langfuse"):
                entries[0]["data"] = entries[0]["data"][1:6:2]
            elif path.name.startswith("otel"):
                scope = entries[0]["resourceSpans"][0]["scopeSpans"][0]
                scope["spans"] = scope["spans"][4:7]
            yield "log", _lines(entries[4:7] or entries)
        spans = sample("openinference-chat.jsonl")[5:7]
        for span in spans:
            del span["attributes"]["input.value"], span["attributes"]["output.value"]
        yield "log", _lines(spans)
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
                assert call.line >= 1 and call.request["messages"] and call.message["role"] == "assistant"
            for site in sites:
                assert site.key == "other" or Template.read(site.template.lines).match(Prompt(site.first))
                assert site.name and (site.kind == "text") == bool(site.reason)
                harmless(" ".join([site.name, site.reason or "", *log.notes]))
