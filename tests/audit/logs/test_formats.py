"""What each envelope holds, and what is left out."""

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


def essence(paths):
    calls = ([call.conversation, call.request, call.message, call.lost] for call in read_logs(paths))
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


def test_any_log_takes_its_tools_from_a_file_where_its_prompt_calls_some(tmp_path):
    sent = sample("pairs-agents_chat.jsonl")
    tools = write(tmp_path / "tools.json", [sent[2]["request"]["tools"]])
    log = read_logs([SAMPLES / "openinference-agents_chat.jsonl", tools])
    assert [call.request.get("tools") for call in log] == [one["request"].get("tools") for one in sent]
    assert (log.notes, [call.lost for call in log][2:]) == ([], [(), ()])


def test_tools_that_are_only_named_count_as_not_logged(tmp_path):
    text = (SAMPLES / "openllmetry-chat.jsonl").read_text(encoding="utf-8")
    (tmp_path / "log").write_text(text.replace("functions.0.description", "a").replace("functions.0.parameters", "b"))
    assert not any(call.request.get("tools") for call in read_logs(tmp_path / "log"))


def test_a_tool_may_have_been_forced_unless_the_log_shows_an_answer_without_one(tmp_path):
    rows = [row for row in sample("langfuse-langchain.json")[0]["data"] if "find_order" in row["input"]]
    answer, call = (row for row in rows if row["type"] == "GENERATION")
    assert [one.unlogged for one in read_logs(write(tmp_path / "log", [call, answer]))] == [(), ()]
    [alone] = read_logs(write(tmp_path / "log", [call]))
    assert alone.unlogged == ("tool choice",)
    assert [one.unlogged for one in read_logs(write(tmp_path / "log", PAIRS[5:6]))] == [()]


def test_spans_without_content_among_others_ask_for_the_content(tmp_path):
    spans = sample("openinference-agents.jsonl")
    for span in spans:
        span["attributes"] = {key: value for key, value in span["attributes"].items() if "put" not in key}
    with pytest.raises(DataError, match=r"redacted.*\(14 not_chat, 4 redacted\). Export the log with"):
        read_logs(write(tmp_path / "log", spans))


def test_openinferences_messages_may_be_numbered_from_one(tmp_path):
    attributes = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.role": "assistant"}
    attributes |= {"llm.output_messages.0.message.content": "b"}
    for number in range(11, 0, -1):
        message = {"role": ("assistant", "user")[number % 2], "content": str(number)}
        attributes |= {f"llm.input_messages.{number}.message.{key}": value for key, value in message.items()}
    [call] = read_logs(write(tmp_path / "log", [{"attributes": attributes}]))
    assert call.request["messages"] == turns(*map(str, range(1, 12)))


def test_a_spend_logs_made_up_sessions_split_no_conversation(tmp_path):
    rows = sample("spend-anthropic.jsonl")[2:]
    assert len({row["session_id"] for row in rows}) == 2
    assert len({call.conversation for call in read_logs(write(tmp_path / "log", rows))}) == 1
    for row in rows:
        row["proxy_server_request"] = json.loads(row["proxy_server_request"]) | {"litellm_session_id": "s"}
    assert {call.conversation for call in read_logs(write(tmp_path / "log", rows))} == {"s"}


def test_what_is_lost_can_be_printed(tmp_path):
    [call] = read_logs(write(tmp_path / "log", [pair("a", "b", **{"\x1b[2J": 1})]))
    assert call.lost == ("\\x1b[2J",)


def test_a_task_and_a_site_are_taken_where_they_are_logged(tmp_path):
    observation = sample("langfuse-parse.json")[0]["data"][0] | {"metadata": {"task_id": "c"}}
    lines = [{"messages": turns("a", "b"), "task_id": 0}, pair("c", "d") | {"task_id": "b", "site": "s"}, observation]
    calls = read_logs(write(tmp_path / "log", [*lines, pair("e", "f")]))
    assert [(call.task, call.site) for call in calls] == [("0", None), ("b", "s"), ("c", None), (None, None)]


def test_a_conversations_calls_before_an_image_can_be_decided(tmp_path):
    image = {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1/a.png"}}
    log = read_logs(write(tmp_path / "log", [{"system": "Look.", "messages": turns("a", "b", [image], "c")}]))
    assert [(call.turn.messages[0].text, call.lost) for call in log] == [("Look.", ()), ("Look.", ("messages: image",))]


def test_a_date_or_an_id_in_the_prompt_makes_no_new_sample_but_a_question_there_does(tmp_path):
    prompts = ["Monday, 3 May: T17", "Friday, 4 June: T18", "Is it late?"]
    log = read_logs(write(tmp_path / "log", [pair("a", "b", system=prompt) for prompt in prompts]))
    first, second, third = (call.conversation for call in log)
    assert first == second != third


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
    numbered = {key: value for key, value in span["attributes"].items() if "put.value" not in key}
    cases = [
        (payload | {"cache_hit": True}, "cached"),
        (payload | {"messages": turns("redacted-by-litellm")}, "redacted"),
        (payload | {"response": None}, "redacted"),
        (payload | {"messages": json.dumps(payload["messages"])[:40]}, "broken"),
        (payload | {"call_type": "aembedding"}, "not_chat"),
        ({"attributes": {"gen_ai.operation.name": "chat"}}, "redacted"),
        (pair("a", "b") | {"status": 500}, "failed"),
        (pair("a", "b", model="m") | {"response": {"detail": "Not found"}}, "broken"),
        (pair("a", "b") | {"response": ""}, "redacted"),
        (pair("", "b"), "redacted"),
        (pair(None, "b"), "redacted"),
        ({"request": {"input": [], "previous_response_id": "r"}, "response": "b"}, "redacted"),
        (pair("a", [{"type": "hologram"}]), "unsupported"),
        (payload | {"messages": [{"role": "user", "blocks": ["a"]}]}, "unsupported"),
        (payload | {"messages": [{"role": "user", "parts": [{"type": "hologram"}]}]}, "unsupported"),
        (payload | {"messages": [{"role": "user", "parts": [{"type": "text"}]}]}, "redacted"),
        (payload | {"messages": [{"role": "narrator", "content": "a"}]}, "unsupported"),
        (payload | {"model_parameters": {"tools": [{"type": "function", "function": {}}]}}, "broken"),
        (payload | {"messages": "{}"}, "redacted"),
        (span | {"attributes": numbered | {"llm.input_messages.3.message.role": "user"}}, "redacted"),
        (span | {"attributes": numbered, "droppedAttributesCount": 1}, "redacted"),
        (span | {"attributes": numbered | {"llm.output_messages.0.message.content": None}}, "redacted"),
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
