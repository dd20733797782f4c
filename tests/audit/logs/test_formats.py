"""One traffic in every format. tools/log_samples.py wrote the samples, with the real libraries."""

import gzip
import json

import pytest

from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.audit.sites.found import find_sites
from pytest_s1a.core.errors import DataError
from pytest_s1a.http.endpoints import HostedModel
from pytest_s1a.http.post import Response
from pytest_s1a.recording.cassettes.cassette import Cassette, Interaction
from tests.audit.logs.made import SAMPLES, pair, sample, turns, write
from tests.wires import openai as wires

PAIRS = sample("pairs-chat.jsonl")
WITHOUT_SCHEMAS = ("otel-chat.json", "otel-responses.json", "langfuse-responses.json")


def essence(paths, *, schemas=True):
    left_out = () if schemas else ("response_format",)
    calls = (
        [call.conversation, {k: v for k, v in call.request.items() if k not in left_out}, call.message, call.lost]
        for call in read_logs(paths)
    )
    return sorted(json.dumps(call, sort_keys=True) for call in calls)


def tokens(call):
    return call.usage.input_tokens, call.usage.output_tokens, call.usage.cached_tokens or 0


def outline(paths):
    return sorted((s.key, s.name, s.kind, s.labels, s.totals.calls) for s in find_sites(read_logs(paths)))


def assert_same_traffic(paths):
    assert essence(paths) == essence(SAMPLES / "pairs-chat.jsonl")
    assert outline(paths) == outline(SAMPLES / "pairs-chat.jsonl")


def test_a_call_has_what_was_sent_and_answered():
    calls = list(read_logs(SAMPLES / "litellm-responses.jsonl"))
    call = calls[5]
    assert call.request == {
        "messages": turns("Where is order A1", system="You run a shop."),
        "tools": PAIRS[5]["request"]["tools"],
    }
    function = {"name": "find_order", "arguments": '{"order":"A1"}'}
    assert call.message["tool_calls"] == [{"id": "call_A1", "type": "function", "function": function}]
    assert (call.path.name, call.line, call.dollars) == ("litellm-responses.jsonl", 6, 1.53e-05)
    assert [one.conversation == call.conversation for one in calls] == [False] * 5 + [True] * 2 + [False] * 2
    assert [found[1:] for found in sorted(outline(call.path), key=lambda site: site[1])] == [
        ("route-ticket-billing-tech", "labels", {"billing": 2, "tech": 2}, 4),
        ("run-shop", "tools", {}, 4),
        ("urgency", "fields", {}, 1),
    ]


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
def test_every_library_gives_the_same_calls(name):
    log = read_logs(SAMPLES / name)
    assert (log.calls, log.left_out) == (9, {"failed": 1})
    assert {(call.model, *tokens(call)) for call in log} == {("gpt-4o-mini", 90, 3, 0)}
    assert all(0 < call.seconds < 60 for call in log if not name.startswith("pairs"))
    if name in WITHOUT_SCHEMAS:
        assert essence(SAMPLES / name) == essence(SAMPLES / "pairs-chat.jsonl", schemas=False)
    else:
        assert_same_traffic(SAMPLES / name)


@pytest.mark.parametrize("wire", ["chat", "responses"])
def test_openinference_without_the_raw_bodies(tmp_path, wire):
    spans = sample(f"openinference-{wire}.jsonl")
    for span in spans:
        span["attributes"] = {key: value for key, value in span["attributes"].items() if "put.value" not in key}
    expected = essence(SAMPLES / "pairs-chat.jsonl", schemas=wire == "chat")
    assert essence(write(tmp_path / "log", spans)) == expected


def test_langfuses_blob_export(tmp_path):
    names = {"traceId": "trace_id", "model": "provided_model_name", "usageDetails": "usage_details"}
    rows = [{names.get(k, k): v for k, v in row.items()} for row in sample("langfuse-chat.json")[0]["data"]]
    times = {"startTime": "2027-05-03 09:00:00.000", "endTime": "2027-05-03 09:00:01.500", "latency": 1500}
    rows[1] |= times | {"usage_details": {"input": 60, "input_cached_tokens": 30, "output": 3}, "total_cost": "0.5"}
    assert_same_traffic(write(tmp_path / "log", rows))
    call = next(iter(read_logs(tmp_path / "log")))
    assert (tokens(call), call.dollars, call.seconds) == ((90, 3, 30), 0.5, 1.5)


def conversations():
    return [
        one["request"] | {"messages": [*one["request"]["messages"], one["response"]["choices"][0]["message"]]}
        for one in PAIRS[:9]
    ]


def test_conversations_logged_at_their_end_or_after_each_turn(tmp_path):
    assert_same_traffic(write(tmp_path / "ends", [one for n, one in enumerate(conversations()) if n not in (5, 7)]))
    assert_same_traffic(write(tmp_path / "each", conversations()))
    assert read_logs(tmp_path / "each").left_out == {"duplicate": 2}


@pytest.mark.parametrize("wrap", [lambda tools: tools, lambda tools: {"tools": tools}])
def test_conversations_take_their_tools_from_a_file(tmp_path, wrap):
    lines = conversations()[5:]
    tools = write(tmp_path / "tools.json", [wrap(lines[0]["tools"])])
    bare = write(tmp_path / "bare", [{"messages": line["messages"]} for line in lines])
    assert essence([tools, bare]) == essence([bare, tools]) == essence(write(tmp_path / "whole", lines))
    assert [site.reason for site in find_sites(read_logs(bare))] == [
        "it calls tools that the log doesn't define; add a JSON file with the list of tools"
    ]
    assert "tools.json wasn't used" in read_logs([tmp_path / "whole", tools]).notes[0]


def test_greetings_and_unweighted_messages_are_no_calls(tmp_path):
    greeting, example = {"role": "assistant", "content": "Hello!"}, turns("2+2", "4")
    lines = [{"messages": [greeting, *example, *turns(f"{n}+1", str(n + 1))]} for n in range(6)]
    log = read_logs(write(tmp_path / "log", lines))
    assert (log.calls, log.left_out) == (12, {"excluded": 6})
    assert "worked examples" in log.notes[0]
    example[1]["weight"] = 0
    log = read_logs(write(tmp_path / "log", lines))
    assert (log.calls, log.notes) == (6, [])


def batch(pairs, url):
    requests = [{"custom_id": str(n), "url": url, "body": one["request"]} for n, one in enumerate(pairs)]
    results = [
        {"custom_id": str(n), "response": {"status_code": 400 if n == 9 else 200, "body": one["response"]}}
        for n, one in enumerate(pairs)
    ]
    return requests, results[::-1]


@pytest.mark.parametrize(("wire", "url"), [("chat", "/v1/chat/completions"), ("responses", "/v1/responses")])
def test_a_batchs_files_in_any_order(tmp_path, wire, url):
    requests, results = batch(sample(f"pairs-{wire}.jsonl"), url)
    strays = [{"custom_id": "0", "error": {"code": "expired"}}, results[1] | {"custom_id": "x"}]
    files = [
        write(tmp_path / "in", [*requests, requests[0] | {"custom_id": "y"}]),
        write(tmp_path / "out", strays + results),
    ]
    assert_same_traffic(files)
    assert_same_traffic(files[::-1])
    assert read_logs(files).left_out == {"unpaired": 2, "failed": 1}
    with pytest.raises(DataError, match="give both files of a batch"):
        read_logs(files[0])


def test_two_batches_with_the_same_ids_are_refused(tmp_path):
    lines = [
        line for pairs in (PAIRS[:1], PAIRS[1:2]) for half in batch(pairs, "/v1/chat/completions") for line in half
    ]
    with pytest.raises(DataError, match='line 3: the custom_id "0" belongs to two different calls'):
        read_logs(write(tmp_path / "log", lines))


def test_a_cassettes_chat_calls_are_one_conversation(tmp_path):
    def played(role, one):
        status = 400 if "error" in one["response"] else 200
        response = Response(seconds=0.25, status=status, body=json.dumps(one["response"]), headers={})
        return Interaction(role, json.dumps(one["request"]), response, status == 200)

    calls = [played("decision", {"request": {"state": "x"}, "response": {}}), *(played("chat", one) for one in PAIRS)]
    models = dict.fromkeys(("chat", "decision"), HostedModel("http://127.0.0.1/v1", "http://127.0.0.1", "m"))
    path = tmp_path / "seed-0.json"
    path.write_text(Cassette(models, calls, "done", None, "2027-05-03").dump(), encoding="utf-8")
    log = read_logs(path)
    assert outline(path) == outline(SAMPLES / "pairs-chat.jsonl")
    assert log.left_out == {"not_chat": 1, "failed": 1}
    assert {(call.conversation, call.seconds) for call in log} == {(str(path), 0.25)}
    assert [call.line for call in log] == list(range(4, 13))


def test_streamed_replies(tmp_path):
    for wire, events in (("chat", wires.completion_events), ("responses", wires.response_events)):
        pairs = [one | {"response": "".join(events(one["response"]))} for one in sample(f"pairs-{wire}.jsonl")[:9]]
        assert_same_traffic(write(tmp_path / wire, [*pairs, pairs[0] | {"response": pairs[0]["response"][:250]}]))
        assert read_logs(tmp_path / wire).left_out == {"broken": 1}


def test_previous_response_id_is_followed_in_any_order(tmp_path):
    pairs = sample("pairs-responses.jsonl")
    for n in (6, 8):
        pairs[n]["request"] |= {"previous_response_id": pairs[n - 1]["response"]["id"]}
        del pairs[n]["request"]["input"][:2]
    assert_same_traffic(write(tmp_path / "log", pairs[::-1]))
    assert [call.lost for call in read_logs(write(tmp_path / "log", pairs[6:7]))] == [("previous_response_id",)]


def test_a_call_with_a_hosted_tool_counts_and_has_nothing_to_decide(tmp_path):
    one = sample("pairs-responses.jsonl")[5]
    one["request"]["tools"].append({"type": "web_search"})
    [site] = find_sites(read_logs(write(tmp_path / "log", [one])))
    assert (site.kind, site.totals.calls) == ("text", 1)
    assert "tools: web_search" in site.reason


def test_what_is_left_out_is_counted_by_reason(tmp_path):
    payload, span = sample("litellm-chat.jsonl")[0], sample("openinference-chat.jsonl")[1]
    inner = span | {"parent_id": span["context"]["span_id"], "context": {"span_id": "0x1"}}
    inner["attributes"] = {key: value for key, value in span["attributes"].items() if key != "output.value"}
    cases = [
        (payload | {"cache_hit": True}, "cached"),
        (payload | {"messages": turns("redacted-by-litellm")}, "redacted"),
        (payload | {"response": None}, "redacted"),
        (payload | {"messages": json.dumps(payload["messages"])[:40]}, "broken"),
        (payload | {"call_type": "aembedding"}, "not_chat"),
        ({"attributes": {"gen_ai.operation.name": "chat"}}, "redacted"),
        (pair("a", "b") | {"status": 500}, "failed"),
        (pair("a", "b") | {"response": {"detail": "Not found"}}, "broken"),
        (pair("a", [{"type": "tool_use", "name": "x"}]), "unsupported"),
        ({"level": "info", "msg": "started"}, "not_chat"),
        (PAIRS[0], "duplicate"),
        (inner, "duplicate"),
    ]
    for entry, reason in cases:
        log = read_logs(write(tmp_path / "log", [payload, span, entry]))
        assert (log.calls, log.first_left_out) == (2, {reason: f"{tmp_path / 'log'} line 3"}), entry


def test_the_same_question_asked_twice_is_two_calls_and_one_sample(tmp_path):
    path = write(tmp_path / "log", [pair("a", "b", id="1"), pair("a", "b", id="2"), pair("c", "b", id="2")])
    first, second, third = (call.conversation for call in read_logs([path, path]))
    assert first == second != third


def test_conversations_are_found_in_any_order_and_past_a_shared_opening(tmp_path):
    lines = [pair("Hi", "Hello")]
    for n in range(6):
        lines.append(pair("Hi", "Hello", f"q{n}", "a", system="It is noon."))
        lines.append(pair("Hi", "Hello", f"q{n}", "a", "more", "b", "so?", "c", system="It is night."))
    found = [call.conversation for call in read_logs(write(tmp_path / "log", lines[::-1]))][::-1]
    assert found[1::2] == found[2::2]
    assert len(set(found)) == 7


def test_a_logged_conversation_id_is_taken_and_no_key_is_kept(tmp_path):
    lines = [pair(text, "b", api_key="sk-secret") | {"session_id": 7, "latency_ms": 250, "cost": 0} for text in "xy"]
    calls = list(read_logs(write(tmp_path / "log", lines)))
    assert {(call.conversation, call.seconds, call.dollars) for call in calls} == {("7", 0.25, None)}
    assert "sk-secret" not in repr(calls)


def test_a_table_is_one_site_with_all_its_labels(tmp_path):
    (tmp_path / "t.csv").write_text("Message;Queue\nlate;Shipping\nLate;shipping\nlost;Shipping\nbill;Pay\nhm;\n")
    log = read_logs(tmp_path / "t.csv")
    [site] = find_sites(log)
    assert (site.name, site.labels, site.is_table) == ("queue", {"Pay": 1, "Shipping": 3}, True)
    assert (log.left_out, len({call.conversation for call in log})) == ({"unlabelled": 1}, 3)
    assert '"Message" is read as the text, and "Queue" as its label' in log.notes[0]


def test_a_table_may_be_packed_or_in_json(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"text,label\nlate,ship\nbill,pay\n"))
    rows = [{"text": "late", "label": "ship"}, {"text": "bill", "label": "pay"}]
    assert essence(tmp_path / "t.csv.gz") == essence(write(tmp_path / "t.jsonl", rows))
    assert essence(tmp_path / "t.csv.gz") == essence(write(tmp_path / "t.json", [{"rows": rows}]))
