"""Workbooks, gzip and Parquet give the records of the plain file."""

import datetime
import gzip
import json
import sys

import pytest

from pytest_s1a import DataError, read_cases, read_records
from pytest_s1a.data import decoding, workbook
from pytest_s1a.data import parquet as parquet_reader
from tests.data.files import XLS, ods, parquet, raw_xlsx, xlsx
from tests.data.test_records import COLUMNS, ROWS, WANTED, jsonl, table, texts

FORMS = {
    "a.xlsx": lambda: xlsx(Tickets=[["Open tickets"], [], *([None, *row] for row in ROWS), []]),
    "a.xls": XLS.read_bytes,
    "a.ods": lambda: ods(ROWS),
    "a.csv.gz": lambda: gzip.compress(table().encode("utf-16")),
    "a.jsonl.gz": lambda: b"".join(gzip.compress(jsonl([record]).encode()) for record in WANTED),
    "a.parquet": lambda: parquet(ROWS),
    "a workbook named.csv": lambda: xlsx(Tickets=ROWS),
    "a table named.xls": lambda: table(delimiter="\t").encode(),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="a.xlsx"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", FORMS)
def test_any_form_reads_like_the_clean_table(save, name):
    assert texts(save(FORMS[name](), name)) == WANTED


def test_a_cell_reads_as_it_would_in_a_csv_export_and_a_row_is_its_line(save):
    cells = [7, 0.1 + 0.2, "007", True, datetime.date(2026, 3, 1), "#N/A", "x\r\ny"]
    [record] = read_records(save(xlsx(Sheet=[[], list("abcdefg"), [], cells])))
    assert list(record.values()) == ["7", "0.3", "007", "TRUE", "2026-03-01", "", "x\ny"]
    assert record.line == 4


def test_the_only_visible_sheet_with_the_columns_is_read_and_named(save):
    path = save(xlsx(Notes=[["Exported in March"]], Old=ROWS[:2], Tickets=ROWS, Empty=[], hidden=["Old"]))
    records = read_records(path, COLUMNS, required=["label"])
    assert (len(records), records.notes) == (2, ['Read the sheet "Tickets".'])


def test_the_setting_chooses_between_sheets(save):
    path = save(xlsx(March=ROWS[:2], April=ROWS))
    with pytest.raises(DataError, match=r"any of the sheets March, April\. .*sheet=NAME"):
        read_records(path, COLUMNS)
    assert [len(read_records(path, COLUMNS, sheet=name)) for name in ("march", "2")] == [1, 2]
    with pytest.raises(DataError, match='no sheet "May"; sheets found: March, April'):
        read_records(path, COLUMNS, sheet="May")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps the limit on memory")
@pytest.mark.parametrize(("cell", "row"), [("XFD", 1048576), ("CA", 1000000)])
def test_a_stray_cell_far_away_gets_a_message_and_does_not_end_the_process(save, monkeypatch, cell, row):
    monkeypatch.setattr(workbook, "_MAX_MEMORY", 2**28)
    with pytest.raises(DataError, match="Delete stray cells"):
        read_records(save(raw_xlsx([f'<row r="{row}"><c r="{cell}{row}"><v>1</v></c></row>'])))


LONG = [["a"], *[["x" * 1000]] * 200]


@pytest.mark.parametrize(
    "pack",
    [
        lambda: gzip.compress(table(LONG).encode()),
        lambda: xlsx(Sheet=LONG),
        lambda: raw_xlsx(['<row><c t="s"><v>0</v></c></row>'] * 200, shared="x" * 1000),
        lambda: parquet(LONG),
    ],
)
def test_the_limit_holds_for_the_unpacked_size(save, monkeypatch, pack):
    path = save(pack())
    assert path.stat().st_size < 100_000
    for module in (decoding, workbook, parquet_reader):
        monkeypatch.setattr(module, "MAX_BYTES", 100_000)
    with pytest.raises(DataError, match="over the limit"):
        read_records(path)


def test_parquet_keeps_types_as_json_does(save):
    row = [7, float("nan"), ["x"], {"name": "Billing"}, datetime.date(2026, 3, 1), b"caf\xc3\xa9"]
    [record] = read_records(save(parquet([list("abcdef"), row])))
    assert list(record.values()) == [7, None, ["x"], {"name": "Billing"}, "2026-03-01", "café"]


def test_a_hugging_face_class_label_is_read_as_its_name(save):
    features = {"text": {"dtype": "string"}, "label": {"names": ["billing", "delivery"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path = save(parquet([["text", "label"], ["Late", 1], ["Twice", 0], ["Unknown", -1]], metadata))
    assert [case.expected for case in read_cases(path, skip_unlabelled=True)] == ["delivery", "billing"]


def test_parquet_without_pyarrow_names_the_extra(save, monkeypatch):
    path = save(parquet(ROWS))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(DataError, match=r"pytest-s1a\[parquet\]"):
        read_records(path)
