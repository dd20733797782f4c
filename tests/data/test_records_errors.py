"""A file that can't be read gets one message, with its line and the cause."""

import gzip
import io
import os
import zipfile

import pytest

from pytest_s1a import DataError, read_records
from pytest_s1a.core.values import MAX_DEPTH
from pytest_s1a.data import decoding, delimited, json_text, records

COLUMNS = {"id": "id", "body": "body", "label": ("label", "group")}


def workbook():
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return out.getvalue()


def nested(depth):
    return '{"label": "a", "body": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


def message(path):
    with pytest.raises(DataError) as caught:
        read_records(path, COLUMNS, required=["label"], present=["body"], unique="id", hint="Or set {column}.")
    return str(caught.value).removeprefix(str(path))


BAD_FILES = {
    "no_label.csv": (
        "Export\nid,body,desk\n1,x,Group\n",
        ' line 2: no label; columns found: id, body, desk. Name one of them "label". Or set label.',
    ),
    "no_body.csv": ("\nid,Inhalt,Group\n1,x,a\n", " line 2: no body; columns found: id, Inhalt, Group."),
    "no_known_name.csv": ("Export\nNr;Inhalt\n1;x\n", " line 2: no label; columns found: Nr, Inhalt."),
    "no_label.jsonl": ('{"body": "x", "label": "a"}\n{"body": "y"}', " line 2: no label; columns found: body."),
    "empty_labels.csv": (
        'body,Group\n"x\ny",a\nz, \nw\nv,\n',
        ' line 4: label (column "Group") is empty, as on lines 5, 6.',
    ),
    "null_label.json": ('[\n{"body": "x", "label": null}]', " line 2: label is empty. Fill it in"),
    "same_id.csv": ("id,body,label\n7,x,a\n8,y,a\n 7,z,b\n", ' line 4: id "7" is also on line 2.'),
    "list_id.json": ('{"id": [1], "body": "x", "label": "a"}', " line 1: id is a list."),
    "same_column.csv": ("body,Group,group\nx,a,b\n", ' line 1: columns 2 and 3 are both named "Group".'),
    "bare_comma.csv": ("body,label\nx,a\nwell, no,b\n", " line 3: 3 cells, but the header on line 1 has 2."),
    "open_quote.csv": ('body,label\nx,a\n"y,b\nz,c\n', " line 3: a quote in this row isn't closed"),
    "swallowing_quote.csv": ('body,label\n"y,b\n"z",c\n', " line 2: a quote in this row isn't closed"),
    "open_quote.tsv": ('body\tlabel\n"x\ny"\ta\n"z\tb\n', " line 4: a quote in this row isn't closed"),
    "header_only.csv": ("body,label\n", ": there are no records"),
    "late_header.csv": ("\n" * 60 + "body,label\nx,a\n", ": no header in the first 50 lines"),
    "long_title.csv": ("Export\n" * 60 + "body,label\nx,a\n", ": no header in the first 50 lines"),
    "label_in_a_late_row.csv": ("body,desk\n" + "x,a\n" * 60 + "x,Group\n", " line 1: no label"),
    "blank_lines.csv": ("body,label\nx,a" + "\n" * delimited.MAX_LINES, ": over the limit of 10,000,000 lines"),
    "one_line.csv": ("body,label\nx,a" + "," * delimited.MAX_LINE_CHARACTERS, " line 2: over the limit of 16,000,000"),
    "no_comma.json": ('[{"label": "a"}\n{"label": "b"}]', " line 2: not valid JSON at column 1"),
    "last_comma.json": ('[{"label": "a"},\n]', " line 2: not valid JSON at column 1 (a comma stands before"),
    "comment.jsonl": ('// March\n{"label": "a"}', " line 1: not valid JSON at column 1 (JSON has no comments)"),
    "nul.csv": ("body,label\nWhere is it\0,a\n", " line 2: a NUL character"),
    "cut_list.json": ('[{"label": "a"},\n', " line 1: the file ends inside"),
    "label_in_a_late_cell.csv": ("id,body\n" + "1,x\n" * 60 + '2,"a, label, b"\n', " line 1: no label"),
    "open_list.json": ('[{"label": "a"}', " line 1: the file ends inside"),
    "deep_list.json": (f"[{nested(MAX_DEPTH)}]", "nests deeper than 64 levels"),
    "empty.csv": ("\ufeff \n", ": the file is empty"),
    "empty_list.json": ("[]", ": there are no records"),
    "numbers.json": ("[\n1]", " line 2: this is not a record"),
    "two_lists.json": ('{"a": [{"label": 1}], "b": [{"label": 2}]}', " line 1: the records could be any of the lists"),
    "broken.jsonl": ('{"label": "a"}\n{"label": b}\n', " line 2: not valid JSON at column 11"),
    "unclosed.jsonl": ('{"label": "a"\n{"label": "b"}\n', "in the value that starts on line 1"),
    "cut_off.jsonl": ('{"label": "a"}\n{"label": ', " line 2: the file ends inside"),
    "same_key.jsonl": ('{"label": "a", "label": "b"}', ' line 1: the value that starts here has the key "label" twice'),
    "infinite.json": ('{"label": 1e999}', "isn't finite"),
    "long_number.json": ('{"label": ' + "9" * 5000 + "}", "thousands of digits"),
    "deep.json": (nested(MAX_DEPTH + 1), "nests deeper than 64 levels"),
    "very_deep.json": (nested(200_000), "nests deeper than 64 levels"),
    "long_cell.csv": ("body,label\n" + "x" * (delimited.MAX_CELL_CHARACTERS + 1) + ",a", " line 2: a cell is longer"),
    "wide.csv": ("body,label" + ",x" * delimited.MAX_COLUMNS, ": over 16,384 columns"),
    "book.xlsx": (workbook(), "no .xlsx, .xls or .ods workbook, or a damaged one"),
    "packed.csv": (gzip.compress(b"body,label\nx,a\n")[:-4], "the gzip archive is damaged or cut off"),
    "cut.parquet": (b"PAR1\x15\x04", "this Parquet file can't be read"),
    "cut.xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "or a damaged one"),
    "paper.pdf": (b"%PDF-1.7", "this is a PDF document"),
    "picture.csv": (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x01\x00", "not text"),
    "login_page.csv": ("<!DOCTYPE html><title>Sign in</title>", "HTML or XML"),
    "cyrillic.csv": ("body,label\nГде мой заказ,a\n".encode("cp1251"), "give the setting encoding"),
    "japanese.csv": ("body,label\n荷物が届きません,a\n".encode("shift_jis"), "give the setting encoding"),
    "cut_utf16.csv": ("body,label\nx,a".encode("utf-16")[:-1], ": this is not text in Unicode"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_the_message_names_the_line_and_the_cause(tmp_path, name):
    content, wanted = BAD_FILES[name]
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert wanted in message(path)


def test_what_is_no_file_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "no such file" in message(tmp_path / "missing.csv")
    assert "a folder" in message(tmp_path)
    assert "a pipe" in message(tmp_path / "pipe")


def test_nesting_up_to_the_limit_is_read(tmp_path):
    path = tmp_path / "deep.json"
    path.write_text(nested(MAX_DEPTH))
    assert json_text.read_json(path)["label"] == "a"


def test_a_file_over_the_size_limit_is_refused_unread(tmp_path):
    path = tmp_path / "huge.csv"
    with path.open("wb") as file:
        file.truncate(decoding.MAX_BYTES + 1)
    assert "over the limit of 256 MB" in message(path)


@pytest.mark.parametrize(("limit", "value"), [("MAX_RECORDS", 2), ("MAX_VALUES", 4)])
def test_reading_stops_at_the_record_that_passes_a_limit(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(records, limit, value)
    path = tmp_path / "long.csv"
    path.write_text("body,label\n" + "x,a\n" * 5)
    assert message(path).startswith(" line 4: over the limit")


def test_json_values_are_counted_before_they_are_parsed_and_commas_in_texts_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(json_text, "MAX_VALUES", 200_000)
    path = tmp_path / "many.json"
    path.write_text('{"label": "a", "body": "' + '\\",' * 300_000 + '"}')
    assert len(read_records(path)) == 1
    path.write_text('{"label": "a", "body": [' + "[]," * 300_000 + "this is never parsed")
    assert "over the limit of 200,000 values" in message(path)


def test_a_list_is_refused_at_the_record_that_passes_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORDS", 2)
    (path := tmp_path / "long.json").write_text("[" + '{"label": "a", "body": ""},\n' * 3 + "this is never parsed")
    assert message(path).startswith(" line 3: over the limit")


def test_a_document_is_one_value(tmp_path):
    path = tmp_path / "two.json"
    path.write_text("{}\n{}")
    with pytest.raises(DataError, match="line 2: a second JSON value"):
        json_text.read_json(path)


def test_a_file_that_exhausts_the_memory_is_named(tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("pytest_s1a.data.records.JsonText", exhausted)
    (tmp_path / "big.json").write_text('[{"a": 1}]')
    with pytest.raises(DataError, match=r"big\.json: there isn't enough memory"):
        read_records(tmp_path / "big.json")
