"""What real exports hold, as tickets and as cases."""

import json
import re

import pytest

from benchmarks.ticket_router.environment import SCENARIO, load
from pytest_s1a import DataError, Question, read_cases, read_records
from tests.data.test_records import jsonl, table

PLAIN = "text,label\nLate,delivery\nTwice,billing\n"
PAIRS = [("Late", "delivery"), ("Twice", "billing")]


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "export").write_text(text, "utf-8")
        return tmp_path / "export"

    return save


def tickets(path, **settings):
    inbox = load(path, {**SCENARIO.settings, **settings})
    return sorted((ticket.description, ticket.label) for ticket in inbox.tickets), inbox.note or ""


def cases(path, **options):
    found = read_cases(path, **options)
    return sorted((case.state, case.expected) for case in found), " ".join(found.notes)


@pytest.fixture(params=[tickets, cases])
def read(request, save):
    return lambda text, **options: request.param(save(text), **options)


@pytest.mark.parametrize("gap", "\t|")
def test_quotes_in_an_unquoted_tsv_do_not_join_rows(read, gap):
    rows = [('"Broken', "a"), ("Late", "b"), ('The screen is 27"', "c")]
    found, note = read("".join(f"{text}{gap}{label}\n" for text, label in [("text", "label"), *rows]))
    assert found == rows
    assert "those from line 2 on would join whole rows" in note


def test_a_quoted_tsv_keeps_its_cells_of_several_lines(read):
    rows = [("A\tpasted\ntable", "a"), ("Two\nlines", "b")]
    assert read(table([("text", "label"), *rows], "\t"))[0] == rows


@pytest.mark.parametrize("label", ["", "-", "#N/A", "NULL", "null", "\\N", "#REF!"])
def test_a_mark_for_no_value_is_no_label(read, label):
    text = f"{PLAIN}Hello,{label}\n"
    with pytest.raises(DataError, match=r"line 4: .* is empty.*skip_unlabelled=on"):
        read(text)
    found, note = read(text, skip_unlabelled=True)
    assert found == PAIRS
    assert "Left out 1 of 3 rows as unlabelled." in note


def test_na_and_007_stay_labels(read):
    assert read("text,label\nA,NA\nB,007\nC,7\n")[0] == [("A", "na"), ("B", "007"), ("C", "7")]


def test_a_dash_is_an_answer_where_it_is_an_option_and_a_value_in_any_other_column(save):
    path = save("text,options,label\n3 ? 1 = 2,+|-,-\n")
    assert read_cases(path)[0].expected == read_records(path, required=["label"])[0]["label"] == "-"
    assert read_cases(save("text,label\nx,NULL\n"), question=Question("choice", None, {"NULL": None, "0": None}))


@pytest.mark.parametrize("footer", ["Total,", "Total,2", "Grand total:,2", ",Total", "Total: 2 tickets"])
def test_a_footer_is_refused_or_left_out(read, footer):
    with pytest.raises(DataError, match=r"line 4: .*skip_unlabelled=on"):
        read(f"{PLAIN}{footer}\n")
    assert read(f"{PLAIN}{footer}\n", skip_unlabelled=True)[0] == PAIRS


def test_a_json_record_without_the_key_is_unlabelled(read):
    text = jsonl([{"text": "New"}, *({"text": text, "label": label} for text, label in PAIRS)])
    assert read(text, skip_unlabelled=True)[0] == PAIRS


def test_a_file_with_no_label_at_all_is_refused_all_the_same(read):
    with pytest.raises(DataError, match="as in every row"):
        read("text,label\nLate,\nTwice,-\n", skip_unlabelled=True)


def test_numbered_labels_are_read_as_their_names(read):
    found, note = read("text,label,label_text\nLate,11,delivery\nTwice,32,billing\n")
    assert found == PAIRS
    assert "label_text" in note


@pytest.mark.parametrize("rows", ["A,a,First\nB,b,Second\n", "A,1,Since…\nB,2,As…\nC,1,Because…\n"])
def test_a_column_that_only_explains_the_label_does_not_replace_it(read, rows):
    assert [label for _, label in read("text,label,label_text\n" + rows)[0]] == re.findall(",(.),", rows)


def test_numbers_stay_where_the_column_is_chosen_or_the_question_is_yes_or_no(save):
    path = save("text,label,label_text,question\nA,0,ham,Spam?\nB,1,spam,Spam?\n")
    assert tickets(path, columns={"label": "label"})[0] == [("A", "0"), ("B", "1")]
    assert cases(path)[0] == [("A", "false"), ("B", "true")]


def test_the_labels_of_plain_cases_are_the_options_whatever_their_order_and_spelling(save):
    found = read_cases(save(PLAIN))
    assert [list(case.question.options) for case in found] == [["billing", "delivery"]] * 2
    assert found.notes == ['The options are the labels in the column "label": billing, delivery.']
    other = read_cases(save("text,category\nTwice,BILLING\nNew, Billing.\nLate,Delivery\n"))
    assert json.dumps(other[0].question.to_wire()) == json.dumps(found[1].question.to_wire())


def test_each_question_has_its_own_labels_as_options(save):
    found = read_cases(save("text,question,label\nA,Queue?,x\nB,Queue?,y\nA,Mood?,calm\nB,Mood?,cross\nA,Spam?,no\n"))
    assert [list(case.question.options) for case in found[::2]] == [["x", "y"], ["calm", "cross"], ["true", "false"]]


@pytest.mark.parametrize("count", [1, 256])
def test_labels_that_cannot_be_options_are_refused(save, count):
    with pytest.raises(DataError, match=f"a choice needs 2 to 255, .* holds {count}"):
        read_cases(save("text,label\n" + "".join(f"x,l{n}\n" for n in range(count))))


@pytest.mark.parametrize(
    "body", ["See:\nid,title,text,label\n1,a,b,c\nThanks", "x;id;title;text;label;options;x", "a\n\nid\ttext\tlabel\nb"]
)
def test_a_header_that_a_body_quotes_is_not_the_header(read, body):
    rows = [(body, "a"), ("~", "b")]
    assert read(table([("text", "label"), *rows]))[0] == rows


def test_a_label_may_be_an_object_with_a_name(read):
    assert read(jsonl({"text": text, "category": {"id": 1, "name": label}} for text, label in PAIRS))[0] == PAIRS


def test_a_column_may_be_a_path_into_the_record(save):
    issues = [{"fields": {"Summary": text, "team": {"name": label}}} for text, label in PAIRS]
    path = save(json.dumps({"issues": [*issues, {"fields": {"Summary": "New", "team": None}}]}))
    columns = {"description": "fields.summary", "label": "fields.team.name"}
    assert tickets(path, columns=columns, skip_unlabelled=True)[0] == PAIRS
    assert tickets(save(jsonl({"text": text, "team.name": label} for text, label in PAIRS)))[0] == PAIRS


@pytest.mark.parametrize("cell", ["""['x', "it's"]""", """['x'\n "it's"]""", """{'x': None, "it's": 'Other'}"""])
def test_options_as_python_prints_them(save, cell):
    [case] = read_cases(save(table([("text", "options", "label"), ("A", cell, "x")])))
    assert list(case.question.options) == ["x", "it's"]


def test_ids_that_come_from_a_place_are_marked_and_count_the_rows_left_out(save):
    found = read_cases(save("id,text,label\n,New,\n,Late,a\nT-1,Twice,b\n"), skip_unlabelled=True)
    assert ([case.id for case in found], found.numbered) == (["case-2", "T-1"], {"case-2"})
    assert not read_cases(save("id,text,label\n1,Late,a\n2,Twice,b\n")).numbered
