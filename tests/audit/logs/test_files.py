"""Log files as they are saved, cut and damaged."""

import gzip
import json
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_s1a.audit.logs import entries, reader
from pytest_s1a.audit.logs.formats import is_entry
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
        ("type,traceId,input,output\nGENERATION,t,[],x\n", "saved as a table"),
        (f"[\n{LINES[1]},\n{{oops}},\n{LINES[2]}\n]", "line 3: not valid JSON"),
        ('[{"type": "function", "name": "f"}]', "there are no calls here"),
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


def test_a_log_may_grow_but_not_shrink(tmp_path):
    log = read_logs(write(tmp_path / "log", PAIRS[:2]))
    write(tmp_path / "log", PAIRS)
    assert len(list(log)) == 2
    write(tmp_path / "log", PAIRS[:1])
    with pytest.raises(DataError, match="changed while it was read"):
        list(log)


def test_memory_does_not_follow_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MAX_ENTRY", 2**18)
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
