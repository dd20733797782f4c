import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a import Case, DataError, Question, read_cases
from pytest_s1a.core.keys import find_key

URGENT = Question("noul", "Is it urgent?")
QUEUE = {"type": "choice", "instructions": "Which queue?", "criteria": {"a": "First", "b": "Second", "c": "Third"}}
SIZE = {"type": "score", "instructions": "How large?", "criteria": ["small", "medium", "large"]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="cases.csv", **options):
        (tmp_path / name).write_bytes(content.encode())
        return read_cases(tmp_path / name, **options)

    return read


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def sys1(*cases):
    families = [{"id": "queue", "question": QUEUE}, {"id": "size", "question": SIZE}]
    rows = ",\n".join(json.dumps({"id": f"c{n}", "state": {"n": n}, **case}) for n, case in enumerate(cases))
    return f'{{"version": 2, "families": {json.dumps(families)}, "cases": [\n{rows}]}}'


def test_sys1_suite(read):
    first, second = cases = read(
        sys1(
            {"family": "queue", "option_order": ["c", "a", "b"], "expected": {"type": "choice", "choice": "a"}},
            {"family": "size", "expected": {"type": "score", "level": 0}},
        ),
        "suite.json",
    )
    assert cases.is_sys1
    assert (list(first.question.options), first.expected, first.family) == (["c", "a", "b"], "a", "queue")
    assert (second.state, second.expected) == ({"n": 1}, "0")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"family": "other", "expected": {}}, "the family \"other\" isn't among the suite's: queue, size"),
        ({"family": "size", "expected": {"type": "noul", "noul": True}}, 'must be {"type": "score", "level": ...}'),
        ({"family": "size", "expected": {"type": "score", "level": 3}}, "among the options: the levels 0 to 2"),
        ({"family": "size", "expected": {"type": "score", "level": True}}, "among the options: the levels 0 to 2"),
        (
            {"family": "queue", "option_order": ["a", "a", 1], "expected": {"type": "choice", "choice": "a"}},
            "option_order must name each option once",
        ),
    ],
)
def test_a_broken_sys1_case_is_named_with_its_line(read, case, message):
    with pytest.raises(DataError, match=f"suite.json line 2: .*{re.escape(message)}"):
        read(sys1(case), "suite.json")


def test_jevbench_lines(read):
    noul = {"type": "noul", "instructions": "Allowed?", "criteria": {"true": "It is", "false": "It isn't"}}
    content = jsonl(
        {"id": "p0", "state": "x", "question": noul, "labels": ["no", "yes"], "expected": "no", "group": "p"},
        {"id": "p1", "state": "y", "question": noul, "labels": ["no", "yes"], "expected": "no", "group": "p"},
        {"id": "s", "state": "z", "question": SIZE, "labels": ["0", "1", "2"], "expected": 2, "group": None},
        {"id": "unlabelled", "state": "z", "question": QUEUE, "expected": None},
        {"id": "withdrawn", "state": "z", "question": QUEUE, "expected": "a", "provenance": {"exclude_reason": "x"}},
    )
    cases = read(content, "bench.jsonl")
    assert [(case.sample, case.expected) for case in cases] == [("p", "false"), ("p", "false"), ("s", "2")]
    assert (cases.left_out, cases.is_sys1) == (2, False)


def test_a_table_from_a_spreadsheet_reads_like_clean_jsonl(read):
    saved = (
        "\ufeffMy cases;;;;\r\n\r\nState;Question;Options;Expected;Type\r\n"
        "Où est mon colis ?;Which queue?;Billing | Delivery;delivery ;\r\n;;;;\r\n"
        "Fire!;Is it urgent?;;TRUE;\r\nA whale;How large?;small, large;Large;Score\r\n"
    )
    clean = jsonl(
        {
            "state": "Où est mon colis ?",
            "question": "Which queue?",
            "options": ["Billing", "Delivery"],
            "expected": "Delivery",
        },
        {"state": "Fire!", "question": "Is it urgent?", "expected": True},
        {"state": "A whale", "question": "How large?", "options": ["small", "large"], "expected": 1, "type": "score"},
    )
    assert read(saved) == read(clean, "cases.jsonl")
    assert [(case.question.type, case.expected) for case in read(saved)] == [
        ("choice", "Delivery"),
        ("noul", "true"),
        ("score", "1"),
    ]


@pytest.mark.parametrize("options", ["", "yes|no", "FALSE|TRUE"])
def test_yes_true_and_1_are_one_label(read, options):
    labels = ["yes", "TRUE", "1", " Y", "1.0", "No", "false", "0", "n", "0.0"]
    cases = read("state,question,options,expected\n" + "".join(f"x,Urgent?,{options},{label}\n" for label in labels))
    assert [case.expected for case in cases] == ["true"] * 5 + ["false"] * 5


@pytest.mark.parametrize(
    "cell", ['"[""a, b"", ""c""]"', '"a, b|c"', '"a, b;c"', '"a, b\nc"', '"{""a, b"": null, ""c"": ""C""}"']
)
def test_ways_to_write_options(read, cell):
    [case] = read(f"state,question,options,expected\nx,Which?,{cell},c\n")
    assert list(case.question.options) == ["a, b", "c"]


def test_levels_named_by_numbers_are_not_taken_for_places(read):
    table = "state,question,options,expected,type\nx,Stars?,1|2|3,{},score\n"
    assert read(table.format(1))[0].expected == "0"
    with pytest.raises(DataError, match='line 2: the expected answer "0" isn\'t among the options: 1, 2, 3'):
        read(table.format(0))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,Which?,a|b,c,,", 'the expected answer "c" isn\'t among the options: a, b'),
        ("x,Which?,Ab|aB,ab,,", 'the expected answer "ab" isn\'t among the options'),
        ("x,Which?,a|b,,,", "expected is empty. Fill it in, or leave such rows out"),
        ("x,Which?,,maybe,,", 'there are no options, and the expected answer "maybe" is neither yes nor no'),
        ("x,,,yes,,", "a yes/no case needs its question"),
        ("x,Which?,a b,a,,", 'a choice needs two options or more, parted by "|"'),
        ("x,Which?,a|b|a,a,,", "the options repeat a"),
        ("x,Which?,['a' b],a,,", "options looks like a list, but isn't one"),
        ("x,Which?,a|b,a,essay,", 'the type "essay" is none of'),
        ("x,Which?,a|b,a,yes/no,", "a yes/no question can't have the options a, b"),
        ("x,Which?,a|b,b,,g", 'the group "g" expects "b" here and "a" on line 2'),
    ],
)
def test_a_broken_row_is_named_with_its_line(read, row, message):
    with pytest.raises(DataError, match=re.escape(f"cases.csv line 3: {message}")):
        read(f"state,question,options,expected,type,group\nx,Which?,a|b,a,,g\n{row}\n")


def test_one_question_for_a_file_of_texts_and_labels(read):
    cases = read("text,label,note\nFire!,1,plain\nHello,no,\n", question=URGENT)
    assert cases == [Case("case-1", "Fire!", URGENT, True), Case("case-2", "Hello", URGENT, False)]
    with pytest.raises(DataError, match=r'line 2: the expected answer "spam" .* yes or no'):
        read("text,label\nFire!,spam\n", question=URGENT)


def test_a_file_without_labels_is_refused(read):
    with pytest.raises(DataError, match="no expected; columns found: text, note"):
        read("text,note\nFire!,x\n")
    with pytest.raises(DataError, match="every case is unlabelled or excluded"):
        read(jsonl({"state": "x", "question": QUEUE, "expected": None}), "bench.jsonl")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (("", "x", URGENT, True), "id is a text"),
        (("a", None, URGENT, True), "state is a text"),
        (("a", {"when": object()}, URGENT, True), "fit for JSON"),
        (("a", "x", "Urgent?", True), "question is such as"),
        (("a", "x", QUEUE, "d"), "isn't among the options: a, b, c"),
    ],
)
def test_a_case_checks_its_fields(fields, message):
    with pytest.raises(ValueError, match=message):
        Case(*fields)


@given(st.lists(st.text(max_size=4), unique=True, max_size=4), st.text(max_size=4))
def test_a_label_means_one_of_the_keys_or_none_and_a_key_means_itself(keys, label):
    assert find_key(label, keys) in [*keys, None]
    assert [find_key(key, keys) for key in keys] == keys


VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "a", "yes", "a|b", "choice", "score", "noul", "queue"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "criteria", "instructions", "choice", "a"]), inner, max_size=3)
    ),
    max_leaves=4,
)
FIELDS = ("id", "state", "question", "options", "expected", "type", "group", "family", "option_order", "provenance")
GOOD = [
    {"state": "x", "question": QUEUE, "expected": "a"},
    {"state": "x", "question": "Which?", "options": "a|b", "expected": "a"},
    {"state": "x", "family": "queue", "expected": {"type": "choice", "choice": "a"}},
]


@given(st.sampled_from(GOOD), st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2))
def test_any_damage_gives_a_case_or_a_data_error(tmp_path_factory, good, damage):
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(sys1(good | damage))
    try:
        [case] = read_cases(path)
    except DataError as error:
        assert str(error).startswith(str(path))
    else:
        assert case.expected in case.question.options
