import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a import Control, Inspector, S1AError
from tests.desktop.strategies import NOW, field, labels, texts, window_of, windows

FORM = window_of(
    field("Name"),
    field("City"),
    field("Café"),
    field("Account", enabled=False),
    field("Scanned", source="ocr"),
    Control("save", "button", "Save"),
    field("Password", "plum-lantern"),
    field("City", id="beyond the cap"),
    field("Cafe\u0301"),
    field("Last"),
)


def prepare(*fields, window=FORM):
    inspector = Inspector(clock=lambda: NOW)
    return inspector.prepare_fill(inspector.inspect(window, max_controls=6)["inspection"], list(fields))


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ({"label": "City"}, "ambiguous_label"),
        ({"label": "Café"}, "ambiguous_label"),
        ({"label": "name"}, "unknown"),
        ({"label": "Last"}, "unknown"),
        ({"ref": "c7"}, "unknown"),
        ({"label": "Account"}, "disabled"),
        ({"label": "Scanned"}, "not_editable"),
        ({"ref": "c6"}, "not_editable"),
    ],
)
def test_what_cannot_be_placed_stays_with_its_reason(target, reason):
    result = prepare({**target, "value": "York"}, {"label": "Name", "value": ""})
    assert result["executed"] is False
    assert result["unresolved"] == [{"field": 0, **target, "value": "York", "reason": reason}]
    assert result["plan"] == [{"field": 1, "ref": "c1", "label": "Name", "value": ""}]


def test_a_reference_settles_an_ambiguous_label():
    assert prepare({"ref": "c2", "value": "York"})["plan"] == [
        {"field": 0, "ref": "c2", "label": "City", "value": "York"}
    ]


def test_two_values_for_one_control_are_both_held_back():
    result = prepare({"ref": "c1", "value": "Mira"}, {"label": "Name", "value": "Zoé"})
    assert (result["plan"], [entry["reason"] for entry in result["unresolved"]]) == ([], ["repeated_target"] * 2)


def test_a_sensitive_value_is_neither_planned_nor_repeated():
    result = prepare(
        {"label": "Password", "value": "pear-candle"},
        {"label": "Name", "value": "I chose pear-candle"},
        {"ref": "c2", "value": "plum-lantern"},
        {"ref": "c3", "value": "token=quince"},
        {"label": "PIN", "value": "8841"},
        {"label": "plum-lantern", "value": "x"},
    )
    assert [entry["reason"] for entry in result["unresolved"]] == ["sensitive_value"] * 5 + ["unknown"]
    assert not any(
        secret in json.dumps([result["plan"], result["unresolved"]]) for secret in ("pear", "plum", "quince", "8841")
    )


@given(windows(), st.data())
def test_every_field_is_in_the_plan_or_among_the_unresolved(window, data):
    present = [control.label for control in window.controls if control.label] or ["Name"]
    targets = st.one_of(
        st.fixed_dictionaries({"label": st.one_of(st.sampled_from(present), labels.filter(bool)), "value": texts}),
        st.fixed_dictionaries({"ref": st.integers(0, 8).map("c{}".format), "value": texts}),
    )
    fields = data.draw(st.lists(targets, min_size=1, max_size=8))
    inspector = Inspector(clock=lambda: NOW)
    inspection = inspector.inspect(window, max_controls=6)["inspection"]
    result = inspector.prepare_fill(inspection, fields)

    assert sorted(entry["field"] for entry in result["plan"] + result["unresolved"]) == list(range(len(fields)))
    assert len({entry["ref"] for entry in result["plan"]}) == len(result["plan"])
    for entry in result["plan"]:
        control = inspector.control(inspection, entry["ref"])
        assert control.enabled and control.editable and control.source == "accessibility" and not control.sensitive
        assert entry["value"] == fields[entry["field"]]["value"]


def test_the_largest_request_is_accepted():
    fields = [{"ref": f"c{n}", "value": "x" * 2_000 if n < 8 else ""} for n in range(32)]
    result = prepare(*fields)
    assert len(result["plan"] + result["unresolved"]) == 32


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([], "1 to 32"),
        ([{"ref": "c1", "value": ""}] * 33, "1 to 32"),
        ([{"ref": "c1", "value": "x" * 2_001}], "2,001 characters"),
        ([{"ref": "c1", "value": "x" * 2_000}] * 8 + [{"ref": "c1", "value": "x"}], "16,001 characters"),
        ([{"ref": "c1", "label": "Name", "value": ""}], 'either a "ref" or a "label"'),
        (["Name"], 'either a "ref" or a "label"'),
        ([{"ref": "c1", "value": 12}], "must be text, not int"),
        ([{"label": "", "value": "x"}], "is empty"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(S1AError, match=message):
        prepare(*fields)
