import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.http.endpoints import HostedModel
from pytest_s1a.http.post import Response
from pytest_s1a.recording.cassettes import diff
from pytest_s1a.recording.cassettes.cassette import Cassette, Interaction, parse_interaction
from tests.strategies import json_values, with_one_value_replaced

MODELS = {"decision": HostedModel("http://127.0.0.1:1/v1/systemone", "http://127.0.0.1:1", "asked", "answered")}
seconds = st.floats(0, 1000)
responses = st.builds(
    Response,
    seconds,
    st.sampled_from([0, 200, 429, 529]),
    st.text(),
    st.dictionaries(st.just("retry-after"), st.text()),
    st.none() | st.text(min_size=1),
    seconds,
)
interactions = st.lists(st.builds(Interaction, st.just("decision"), st.text(), responses, st.booleans()), max_size=3)

# Format 1, as it was released. It must open in every later release.
FORMAT_1 = """{"version": 1, "metadata": {"s1a": {"format": 1, "recorded": "2026-12-25", "status": "error",
"timeout": 60, "models": {"decision": {"url": "http://127.0.0.1:1/v1/systemone", "origin": "http://127.0.0.1:1",
"asked": "asked", "answered": "answered"}}}},
"interactions": [{"request": {"method": "POST", "uri": "http://127.0.0.1:1/v1/systemone",
"body": "{}", "headers": {"content-type": ["application/json"]}}, "response": {"role": "decision", "answered": false,
"latency_s": 0.25, "status": {"code": 429, "message": "Too Many Requests"}, "headers": {"retry-after": ["1"]},
"body": {"string": "slow"}, "pause_s": 0.5}}]}"""


def test_format_1_opens():
    call = Interaction("decision", "{}", Response(0.25, 429, "slow", {"retry-after": "1"}, None, 0.5), False)
    assert Cassette.parse(FORMAT_1.encode()) == Cassette(MODELS, [call], "error", 60, "2026-12-25")


@given(interactions)
def test_a_cassette_survives_its_file(calls):
    cassette = Cassette(MODELS, calls, "done", 60.0, "2026-12-25")
    assert Cassette.parse(cassette.dump().encode()) == cassette
    assert Cassette.parse(b"\xef\xbb\xbf" + cassette.dump().replace("\n", "\r\n").encode()) == cassette


@given(with_one_value_replaced(json.loads(FORMAT_1)))
def test_damage_is_a_value_error_or_harmless(document):
    try:
        cassette = Cassette.parse(json.dumps(document).encode())
    except ValueError:
        return
    assert all(isinstance(call.request, str) and call.response.seconds >= 0 for call in cassette.interactions)


@given(json_values, json_values)
def test_a_diff_is_short_and_printable(old, new):
    lines = diff.describe(json.dumps(old), json.dumps(new)).split("\n")
    assert len(lines) <= 10 and not any("\x1b" in line or "\r" in line for line in lines)


def test_a_diff_shows_where_two_long_texts_part():
    shown = diff.describe(json.dumps({"rules": "x" * 900 + "old"}), json.dumps({"rules": "x" * 900 + "new"}))
    assert "request.rules" in shown and 'xold"' in shown and 'xnew"' in shown and len(shown) < 200


def test_times_and_ids_count_as_volatile():
    assert diff.is_volatile("It is 2026-12-25T10:00:01.5", "It is 2026-12-26T09:30:00.25")
    assert not diff.is_volatile("order 17", "order 18")


@pytest.mark.parametrize("text", ['"1"', '"retry-after"', '"slow"'])
def test_half_a_character_is_damage_since_it_could_not_be_written_again(text):
    with pytest.raises(ValueError, match="surrogates"):
        parse_interaction("", json.loads(FORMAT_1.replace(text, '"\\ud800"'))["interactions"][0]["response"])
