"""Log files as they are saved, cut and damaged."""

import csv
import gzip
import json
import subprocess
import sys
import tracemalloc
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_s1a.audit.logs import entries, reader, store
from pytest_s1a.audit.logs.envelopes import is_entry
from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.audit.sites.found import find_sites
from pytest_s1a.core.errors import DataError
from tests.audit.logs.made import SAMPLES, pair, sample, write

PAIRS = [pair("café\u2028😀", "a"), pair("b", "c"), pair("d", "e")]
LINES = [json.dumps(one, ensure_ascii=False) for one in PAIRS]
LAYOUTS = {
    "lines": ("\n".join(LINES), [1, 2, 3]),
    "blank lines": ("\n" + "\n\n".join(LINES) + "\n", [2, 4, 6]),
    "list": ("[\n" + ",\n".join(LINES) + "\n]", [2, 3, 4]),
    "wrapper": ('{"n": 3, "tags": [1], "calls": [\n' + ",\n".join(LINES) + '\n], "next": null}', [2, 3, 4]),
    "pages": ("".join(f'{{"data": [{line}]}}\n' for line in [*LINES, ""]), [1, 2, 3]),
    "indented": ("\n".join(json.dumps(one, indent=1) for one in PAIRS), [1, 22, 43]),
}


def texts(log):
    return [call.request["messages"][0]["content"] for call in log]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_any_layout_encoding_and_packing(tmp_path, layout, encoding):
    text, lines = LAYOUTS[layout]
    data = text.replace("\n", "\r\n").encode(encoding)
    for content in (data, gzip.compress(data)):
        (tmp_path / "log").write_bytes(content)
        log = read_logs(tmp_path / "log")
        assert (texts(log), [call.line for call in log], log.left_out) == (["café\u2028😀", "b", "d"], lines, {})


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(values, st.integers(1, 9), st.sampled_from([None, 1]))
def test_where_a_chunk_ends_makes_no_difference(tmp_path_factory, value, chunk, indent):
    path, items = tmp_path_factory.getbasetemp() / "chunks", [one | {"extra": value} for one in PAIRS]
    path.write_text(json.dumps({"before": value, "calls": items, "after": value}, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entries, "_CHUNK", chunk)
        assert [entry for _, entry in entries.read_entries(path, is_entry)] == items


def test_an_indented_otlp_file_reads_like_a_compact_one(tmp_path):
    (tmp_path / "log").write_text(json.dumps(sample("otel-chat.json")[0], indent=2))
    assert texts(read_logs(tmp_path / "log")) == texts(read_logs(SAMPLES / "otel-chat.json"))


@pytest.mark.parametrize(
    "content",
    [
        "\n".join([LINES[0][30:], *LINES[1:]]).encode(),
        "\n".join([*LINES[1:], LINES[0][:30]]).encode(),
        "\n".join([LINES[1], "[" * 100_000, LINES[2]]).encode(),
        "\n".join([*LINES[1:], LINES[0]]).encode("cp1252", "ignore"),
        ("[" + ",".join([*LINES[1:], LINES[0][:30]])).encode(),
        gzip.compress("\n".join([*LINES[1:], ""]).encode())[:-4],
    ],
    ids=["no start", "no end", "deep", "not unicode", "list without an end", "gzip without an end"],
)
def test_damage_costs_one_entry(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    log = read_logs(tmp_path / "log")
    assert (texts(log), log.left_out) == (["b", "d"], {"broken": 1})


def test_nan_and_half_an_emoji_are_mended(tmp_path):
    (tmp_path / "log").write_text(2 * (json.dumps(pair("hi \ud83d", "a") | {"cost": float("nan")}) + "\n"))
    assert [(call.request["messages"][0]["content"], call.dollars) for call in read_logs(tmp_path / "log")] == [
        ("hi ?", None)
    ] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"foo": 1}\n{"foo": 2}', 'keys found: foo. The smallest line of a log is {"messages"'),
        ("a,b\n1,2\n", "no text; columns found: a, b.*The smallest line"),
        ("type,traceId,input,output\nGENERATION,t,,x\n", "line 2: redacted"),
        (f"[\n{LINES[1]},\n{{oops}},\n{LINES[2]}\n]", "line 3: not valid JSON"),
        ('[{"type": "function", "name": "f", "description": "Do."}]', "there are no calls here"),
        (json.dumps(pair("a", "[REDACTED]")), r"line 1: redacted.*\(1 redacted\). Export the log with"),
        ("", "empty"),
    ],
)
def test_a_file_without_calls_says_what_to_do(tmp_path, content, message):
    (tmp_path / "log").write_text(content)
    with pytest.raises(DataError, match=message):
        read_logs(tmp_path / "log")


def test_the_smallest_line_is_a_log(tmp_path):
    line = reader.tables.SMALLEST_LINE
    (tmp_path / "log").write_text(line[line.index("{") : -1])
    assert read_logs(tmp_path / "log").calls == 1


def test_the_limits_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(entries.MAX_BYTES + 1)
    with pytest.raises(DataError, match="over the limit of 16 GB"):
        read_logs(tmp_path / "huge")
    (tmp_path / "huge").unlink()
    monkeypatch.setattr(entries, "MAX_ENTRY", 1000)
    long = json.dumps(pair("x" * 2000, "a"))
    for text in (f"{LINES[1]}\n{long}\n", f"[{LINES[1]},\n{long}]"):
        (tmp_path / "log").write_text(text)
        with pytest.raises(DataError, match="line 2: this entry is over the limit"):
            read_logs(tmp_path / "log")


def test_a_log_stays_as_it_was_read(tmp_path):
    log = read_logs(write(tmp_path / "log", PAIRS[:2]))
    write(tmp_path / "log", PAIRS[2:])
    assert texts(log) == texts(log) == ["café\u2028😀", "b"]


def test_a_full_disk_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_SCHEMA", store._SCHEMA + "PRAGMA max_page_count = 8;")
    with pytest.raises(DataError, match=r"temporary file \(database or disk is full\)\. Make room, or set TMPDIR"):
        read_logs(write(tmp_path / "log", [pair("x" * 100_000, "a")]))


def test_what_the_store_forgets_makes_no_difference(monkeypatch):
    expected = list(read_logs(SAMPLES / "pairs-chat.jsonl"))
    monkeypatch.setattr(store, "_CACHE_BYTES", 0)
    assert list(read_logs(SAMPLES / "pairs-chat.jsonl")) == expected


def observations():
    """As a table has them: without what is nested, which is JSON text there."""
    rows = sample("langfuse-langchain_anthropic.json")[0]["data"]
    return [{k: json.dumps(v) if isinstance(v, dict) else v for k, v in row.items()} for row in rows]


def read_alike(path, other):
    calls = [[(c.turn.messages, c.turn.tools, c.message, c.usage) for c in read_logs(one)] for one in (path, other)]
    return calls[0] == calls[1]


@pytest.mark.parametrize(
    ("delimiter", "encoding", "cell"),
    [
        (",", "utf-8", lambda value: value),
        (";", "utf-8-sig", lambda value: value or "\\N"),
        (",", "utf-16", json.dumps),
    ],
    ids=["plain", "ClickHouse's nulls", "each cell as JSON"],
)
def test_a_log_in_csv(tmp_path, delimiter, encoding, cell):
    rows = observations()
    with (tmp_path / "log.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows([rows[0], *(map(cell, row.values()) for row in rows)])
    assert read_alike(tmp_path / "log.csv", SAMPLES / "langfuse-langchain_anthropic.json")


def test_a_logs_columns_may_be_named_in_words(tmp_path):
    (tmp_path / "log.csv").write_text(
        "Observations\n\nTrace ID,TYPE,Input,Output,Total Cost\nt,GENERATION,late,ship,2\n"
    )
    [call] = read_logs(tmp_path / "log.csv")
    assert (texts([call]), call.message["content"], call.dollars, call.is_label) == (["late"], "ship", 2, False)


def test_a_log_in_parquet_with_maps_and_times(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    rows = observations()
    start = datetime(2027, 5, 3, 9)
    counts = [list(json.loads(row["usageDetails"]).items()) for row in rows]
    columns = {
        **{key: [row[key] for row in rows] for key in ("id", "type", "input", "output")},
        "trace_id": [row["traceId"] for row in rows],
        "usage_details": arrow.array(counts, arrow.map_(arrow.string(), arrow.uint64())),
        "total_cost": [Decimal("0.25")] * len(rows),
        "start_time": [start] * len(rows),
        "end_time": [start + timedelta(seconds=1.5)] * len(rows),
    }
    pytest.importorskip("pyarrow.parquet").write_table(arrow.table(columns), tmp_path / "log")
    assert read_alike(tmp_path / "log", SAMPLES / "langfuse-langchain_anthropic.json")
    assert {(call.dollars, call.seconds) for call in read_logs(tmp_path / "log")} == {(0.25, 1.5)}


@pytest.mark.parametrize("way", ["to_csv", "to_parquet", "to_json"])
def test_phoenixs_dataframe_as_pandas_saves_it(tmp_path, way):
    pytest.importorskip("pyarrow")
    frame = pytest.importorskip("pandas").DataFrame(sample("phoenix-langchain.jsonl"))
    del frame["attributes.metadata"]  # Parquet has no type for it
    getattr(frame, way)(tmp_path / "log", **({"orient": "records"} if way == "to_json" else {}))
    assert read_alike(tmp_path / "log", SAMPLES / "phoenix-langchain.jsonl")


@pytest.mark.parametrize("indent", [None, 2])
def test_langfuses_download_of_a_trace(tmp_path, indent):
    rows = sample("langfuse-langchain.json")[0]["data"]
    trace = {"id": "t", "name": "shop", "input": "Hi", "observations": [row | {"input": None} for row in rows]}
    twice = [row | {"input": json.dumps(row["input"])} for row in rows]
    (tmp_path / "log").write_text(json.dumps({"trace": trace, "scores": [], "observations": twice}, indent=indent))
    assert read_alike(tmp_path / "log", SAMPLES / "langfuse-langchain.json")


def test_memory_does_not_follow_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MAX_ENTRY", 2**18)
    monkeypatch.setattr(store, "_CACHE_BYTES", 2**18)
    monkeypatch.setattr("pytest_s1a.audit.sites.sample._MAX_CHARACTERS", 2**18)
    path = write(tmp_path / "log", [{"data": [pair(f"{n} " + "x" * 20_000, "a", system="Sort.") for n in range(600)]}])
    tracemalloc.start()
    try:
        assert find_sites(read_logs(path)).totals.calls == 600
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_the_import_is_light():
    heavy = "{'numpy', 'pandas', 'openai', 'pytest', 'httpx'}"
    code = f"import sys, pytest_s1a.audit.logs.reader, pytest_s1a.audit.sites.found; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
