"""Files as people save them give the records of the clean file."""

import codecs
import csv
import io
import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pytest_s1a import DataError, read_records
from pytest_s1a.data.json_text import read_json

COLUMNS = {"title": ("title", "subject"), "body": ("body", "description"), "label": ("label", "group")}
ROWS = [
    ["Subject", "Body", "Group"],
    ["Café order", 'He said "no"; twice,\nthen left', "Billing"],
    ["Größe", "Costs 5 € – too much", "Returns"],
]
WANTED = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS[1:]]


def table(rows=ROWS, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return out.getvalue()


def jsonl(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def texts(path):
    records = read_records(path, COLUMNS, required=["label"])
    return [{column: record.text(column) for column in COLUMNS} for record in records]


TABLES = {
    "clean": table(),
    "utf-8 with a mark": table().encode("utf-8-sig"),
    "utf-16 tabs": table(delimiter="\t").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + table().encode("utf-16-be"),
    "utf-16 without a mark": table().encode("utf-16-le"),
    "utf-16 big-endian without a mark": table().encode("utf-16-be"),
    "utf-32": table().encode("utf-32"),
    "windows-1252 semicolons": table(delimiter=";").encode("cp1252"),
    "pipes": table(delimiter="|"),
    "crlf": table().replace("\n", "\r\n"),
    "cr": table().replace("\n", "\r"),
    "no final line end": table().rstrip(),
    "ctrl-z": table() + "\x1a",
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "excel's sep line": "sep=;\n" + table(delimiter=";"),
    "header case and spaces": table([[" SUBJECT ", "body:", "Group "], *ROWS[1:]]),
    "title rows": 'Tickets, March "final\n\nGroup:;All;\n' + table(delimiter=";"),
    "title that is a column's name": "Group\n" + table(),
    "blank rows": table([[], ROWS[0], ["", "", ""], ROWS[1], [" "], ROWS[2], [], []]),
    "extra columns": table([["", *row, "Due\ndate", "x", "x"] for row in ROWS]),
    "trailing delimiters": table([ROWS[0], *([*row, "", ""] for row in ROWS[1:])]),
    "other order": table([row[::-1] for row in ROWS]),
    "joined exports": table(ROWS[:2]).encode("utf-8-sig") + table(ROWS[::2]).encode("utf-8-sig"),
    "decomposed accents and hard spaces": table().replace("é ", "e\u0301\u00a0"),
    "in a markdown fence": f"```csv\n{table()}```\n",
    "json under the wrong name": json.dumps(WANTED),
}
JSON_FILES = {
    "lines.jsonl": jsonl(WANTED),
    "gaps.ndjson": "\n" + jsonl(WANTED).replace("}\n", "}\r\n\r\n"),
    "lines.json": jsonl(WANTED).encode("utf-16"),
    "list.json": json.dumps(WANTED, indent=2).encode("utf-8-sig"),
    "aliases.json": json.dumps([dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]),
    "wrapped.json": json.dumps({"users": [{"name": "x"}], "tickets": WANTED, "next_page": None}),
    "pages.json": jsonl({"results": [record]} for record in WANTED),
    "fenced.json": f"```json\n{json.dumps(WANTED)}\n```",
    "no_suffix": jsonl(WANTED),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_in_any_form_reads_like_the_clean_one(save, form):
    assert texts(save(TABLES[form])) == WANTED


@pytest.mark.parametrize("name", JSON_FILES)
def test_json_in_any_form_reads_like_the_table(save, name):
    assert texts(save(JSON_FILES[name], name)) == WANTED


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.csv", "sep=,\nReport\n\n" + table().replace("Billing\n", "Billing\n\n"), [5, 8]),
        ("a.jsonl", '\n{"label": 1}\n\n{"label": 2}', [2, 4]),
        ("a.json", '{"count": "[{",\n "rows": [\n  {"label":\n 1},\n\n  {"label": 2}]}', [3, 6]),
    ],
)
def test_a_record_knows_the_line_on_which_it_starts(save, name, content, lines):
    records = read_records(save(content, name), COLUMNS)
    assert [record.line for record in records] == lines
    assert str(records[1].error("bad \x1b[2J.")).endswith(f"{name} line {lines[1]}: bad \\x1b[2J.")


@pytest.mark.parametrize("text", ["£5", "€ 3 or\u00a0£2", "Is there a \u00a0€1 fee?", "5 °C ±", "→ ✓"])
@pytest.mark.parametrize("rows", [1, 10, 500])
def test_valid_utf8_is_never_taken_for_windows_1252(save, text, rows):
    records = read_records(save("body,label\n" + f"{text},a\n" * rows), COLUMNS)
    assert (records[-1]["body"], records.notes) == (text, [])


@pytest.mark.parametrize(
    ("text", "encoding", "given"), [("Café", "cp1252", ""), ("Где заказ", "cp1251", "Windows-1251")]
)
def test_an_encoding_other_than_unicode_is_named(save, text, encoding, given):
    records = read_records(save(f"body,label\n{text},a\n".encode(encoding)), COLUMNS, encoding=given)
    assert records[0]["body"] == text
    assert f"Read the file as {encoding}." in records.notes[0]


@pytest.mark.parametrize(("given", "cause"), [("utf-8", "can't decode byte 0xe9"), ("klingon", "unknown encoding")])
def test_a_wrong_encoding_is_refused(save, given, cause):
    with pytest.raises(DataError, match=cause):
        read_records(save(b"body\ncaf\xe9 noir\n"), encoding=given)


def test_the_better_name_wins_and_other_columns_keep_theirs(save):
    [record] = read_records(save("Group,Label, Due \na,b,c\n"), COLUMNS)
    assert dict(record) == {"Group": "a", "label": "b", "Due": "c"}
    assert record.headers["label"] == "Label"


def test_a_column_named_like_a_wanted_one_does_not_replace_the_chosen_one(save):
    [record] = read_records(save("Team,label\na,b\n"), {"label": "team"})
    assert dict(record) == {"label": "a"}


def test_without_wanted_columns_the_header_is_found_by_its_shape(save):
    records = read_records(save("Report, March\n\n" + table(delimiter=";")))
    assert [list(record.values()) for record in records] == ROWS[1:]
    assert list(records[0]) == ROWS[0]


def test_unquoted_tsv_may_start_a_cell_with_a_quote(save):
    path = save('title\tlabel\n"Urgent" he says\ta\n"open\tb\n', "dump.tsv")
    assert [record["title"] for record in read_records(path, COLUMNS)] == ['"Urgent" he says', '"open']


def test_a_single_record_that_holds_a_list_is_not_taken_for_a_wrapper(save):
    record = {"label": "a", "body": [{"role": "user"}]}
    assert [dict(found) for found in read_records(save(json.dumps(record), "a.json"), COLUMNS)] == [record]
    assert [dict(found) for found in read_records(save(json.dumps(record), "a.jsonl"))] == [record]


def test_json_scalars_read_as_the_text_that_a_table_would_hold(save):
    [record] = read_records(save('{"a": 7, "b": 7.0, "c": true, "d": null, "e": NaN, "f": 0.5}', "a.json"))
    assert [record.text(column) for column in "abcdefg"] == ["7", "7", "true", "", "", "0.5", ""]


def test_half_an_emoji_is_replaced_and_a_whole_one_kept(save):
    assert read_json(save(r'["\ud83d", "\ud83d\ude00", "\\ud83d"]')) == ["\ufffd", "😀", r"\ud83d"]


CELL = st.text(st.sampled_from("aé ,;\t|\"'\n\x0c\u2028中"), max_size=8)


@settings(max_examples=120, deadline=None)
@given(
    cells=st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, cells, delimiter, encoding, line_end):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    rows = [ROWS[0], *([title, body, "x"] for title, body in cells)]
    path.write_bytes(table(rows, delimiter).replace("\n", line_end).encode(encoding))
    assume(not read_records(path, COLUMNS).notes)  # cells that look like whole rows: a note says how they were read
    assert texts(path) == [{"title": title.strip(), "body": body.strip(), "label": "x"} for title, body in cells]


PIECES = [b"label", b'"label"', b"1", b"\xe9", b"\xff\xfe", b"\\ud800", *(bytes([byte]) for byte in b'{}[]",;:\t\n \0')]


@settings(max_examples=300, deadline=None)
@given(content=st.lists(st.sampled_from(PIECES), max_size=14).map(b"".join), suffix=st.sampled_from(["csv", "json"]))
def test_any_bytes_give_records_or_a_message(tmp_path_factory, content, suffix):
    path = tmp_path_factory.getbasetemp() / f"noise.{suffix}"
    path.write_bytes(content)
    try:
        records = read_records(path, COLUMNS, unique="label")
    except DataError as error:
        assert str(error).startswith(str(path))
        assert "\n" not in str(error)
    else:
        assert records
