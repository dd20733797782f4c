import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import RowKey
from pytest_s1a.report import layout, report, table
from tests.analysis.made import CONDITIONS, call, row

FORMS = {
    "80 columns": lambda rows: "\n".join(table.terminal(rows, 80)),
    "120 columns": lambda rows: "\n".join(table.terminal(rows, 120)),
    "markdown": lambda rows: "\n".join(table.markdown(rows)),
    "csv": table.as_csv,
    "json": lambda rows: json.dumps(report.run_json(rows, ok=True)),
}
every_form = pytest.mark.parametrize("show", FORMS.values(), ids=FORMS)


def words(text):
    return " ".join(text.replace("\\", "").split())


def crowded():
    ladder = {"scenario": "millionaire", "conditions": replace(CONDITIONS, score_range=(0, 1e6), data_size=1500)}
    return [
        row([0, 1] * 50, source="stand-in", answered_by="google/flan-t5-base", cost=None),
        row([1] * 100, model="llm:openai/gpt-4.1-mini-2025-04-14", custom_endpoint=True, cost=0.0000312),
        row([0, 32000, 1e6] * 4, variant="数据.csv,rethink=on", seconds=123.4, **ladder),
        row([1000] * 12, variant="数据.csv,rethink=on", model="rule", source="local", cost=0.0, **ladder),
    ]


@pytest.mark.parametrize("width", [80, 100, 120, 200])
def test_the_table_fits_and_drops_no_figure(width):
    lines = table.terminal(crowded(), width)
    assert max(map(cell_len, lines)) <= width
    for figure in ("0.500", "[0.398, 0.602]", "344,000", "12/1500", "0.000031", "unknown", "+0.500"):
        assert figure in "\n".join(lines)


def test_at_80_columns_a_row_keeps_its_name_and_figures_on_one_line():
    tickets = {"scenario": "ticket_router", "conditions": replace(CONDITIONS, score_range=(-1, 1), data_size=150)}
    rows = [row([-1, 0] * 75, source="stand-in", cost=None, calls=(call(cost=None, seconds=2.7),), **tickets)]
    lines = table.terminal(rows, 80)
    line = lines[lines.index("ticket_router") + 1].split()
    assert (line[:2], line[-1]) == (["jev*", "150/150"], "unknown")


@every_form
def test_who_answered_shows_everywhere(show):
    text = words(show(crowded()))
    assert "stand-in" in text and "google/flan-t5-base" in text
    assert "custom endpoint" in words(show([row([1], custom_endpoint=True)]))


@every_form
def test_caveats_show_everywhere(show):
    flawed = row([1], notes=("generated games",), partial=True, calls=(call(cut={"state_tokens": 12}),))
    text = words(
        show([replace(flawed, missing={1: "stopped"}), Row(RowKey("game", "", "rule"), skipped={0: "no rule"})])
    )
    for caveat in (
        "generated games",
        "partial",
        "12 tokens cut from states",
        "1 of 2 episodes missing",
        "no rule",
        "under 10 samples",
    ):
        assert caveat in text


@pytest.mark.parametrize("form", ["80 columns", "120 columns", "markdown", "csv"])
def test_an_unknown_cost_is_never_a_number(form):
    assert "unknown" in FORMS[form]([row([1], cost=None)])
    assert "unknown" not in FORMS[form]([row([1], cost=0.0)])


def test_foreign_text_stays_text():
    rows = [row([1], variant="=cmd|x", model="\x1b[2J<b>", notes=("[a](http://b) @team\nnext",), metrics={"\x07": 1})]
    assert all(line.isprintable() for line in table.terminal(rows, 80))
    header, _, line, *_, note = table.markdown(rows)
    assert line.replace("\\|", "").count("|") == header.count("|")
    assert not any(mark in line + note for mark in ("<b>", "[a]", "://", "@team"))
    assert next(csv.DictReader(io.StringIO(table.as_csv(rows))))["variant"] == "'=cmd|x"


def test_csv_keeps_numbers_as_numbers():
    _, second = csv.DictReader(
        io.StringIO(table.as_csv([row([1, 0, 0], model="llm"), row([-1, 0, 0], metrics={"x": 2})]))
    )
    assert [float(second[key]) for key in ("score", "score_difference", "metric:x")] == [-1 / 3, -2 / 3, 2]


def test_metrics_need_v_unless_they_count_faults():
    rows = [row([1], metrics={"correct": 12, "invalid_calls": 0, "invalid_keys": 2})]
    assert table.terminal(rows, 120)[-1] == "game jev: in the average episode: 2 picks of an option that wasn't offered"
    assert table.terminal(rows, 120, verbose=True)[-1] == "game jev: correct=12, invalid_calls=0, invalid_keys=2"


def test_markdown_has_the_metrics_only_with_v():
    rows = [row([1], metrics={"correct": 12, "failures": 0})]
    assert "correct" not in "".join(table.markdown(rows))
    assert table.markdown(rows, verbose=True)[-1] == "- **game jev**: correct=12, failures=0"


@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300))
def test_a_number_that_is_not_zero_never_reads_as_zero(value):
    for show in (layout.number, layout.score, layout.dollars):
        read = float(show(value).replace(",", ""))
        assert read == pytest.approx(value, rel=0.5, abs=0)


JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(JSON, st.integers(0, 4))
def test_the_compact_json_is_the_same_json(value, depth):
    assert json.loads(report.dumps(value, depth)) == value


@pytest.mark.parametrize("form", ["80 columns", "120 columns", "markdown"])
def test_no_time_of_a_decision_without_a_decision_model(form):
    chat = row([1] * 10, model="llm", conditions=replace(CONDITIONS, model={"kind": "llm"}))
    assert [" ms" in FORMS[form](rows) for rows in ([chat], [chat, row([1] * 10)])] == [False, True]
