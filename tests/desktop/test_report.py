import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a import Control, Inspector, Observation, S1AError
from tests.desktop.strategies import NOW, WORLD, field, tangled, window_of, windows

limits = st.fixed_dictionaries({"max_controls": st.integers(1, 8), "max_text_chars": st.integers(0, 40)})


def inspect(observation, **limits):
    return Inspector(clock=lambda: NOW).inspect(observation, **limits)


def copied_texts(report):
    yield from (report[name] for name in ("app", "title", "text"))
    for control in report["controls"]:
        yield from (control.get(name, "") for name in ("role", "label", "value"))
        yield from control.get("actions", ())


def assert_faithful(name, shown, source, marks):
    if name in marks.get("redacted", ()):
        assert shown != source
    elif name in marks.get("clipped", ()):
        assert shown == source[: len(shown)] != source
        assert name == "actions" or len(shown) + marks["clipped"][name] == len(source)
    else:
        assert shown == source


@given(windows(), limits)
def test_what_is_retained_equals_its_source_unless_it_is_marked(observation, limits):
    inspector = Inspector(clock=lambda: NOW)
    report = inspector.inspect(observation, **limits)
    coverage = report["coverage"]
    for name in ("app", "title", "text"):
        assert_faithful(name, report[name], getattr(observation, name), coverage)
    sources = [inspector.control(report["inspection"], shown["ref"]) for shown in report["controls"]]
    assert sources == [control for control in observation.controls if control in sources]
    for shown, source in zip(report["controls"], sources, strict=True):
        for name in ("role", "label", "value"):
            assert_faithful(name, shown.get(name, ""), getattr(source, name), shown)
        if "actions" not in shown.get("redacted", ()):
            assert_faithful("actions", tuple(shown.get("actions", ())), source.actions, shown)
        flags = [shown.get(name, False) for name in ("editable", "disabled", "ocr")]
        assert flags == [source.editable, not source.enabled, source.source == "ocr"]
        assert not source.sensitive
    assert coverage["retained"] == len(sources) <= limits["max_controls"]
    assert coverage["retained"] + sum(coverage.get("omitted", {}).values()) == len(observation.controls)
    assert "native-" not in json.dumps(report)


@given(tangled.filter(str.strip), limits, st.data())
def test_no_protected_value_appears_however_the_report_is_cut(secret, limits, data):
    words = st.lists(st.one_of(tangled, st.just(secret), st.just("x" * 195)), max_size=4).map("".join)
    drawn = data.draw(windows(words, words))
    # The password comes last, where the cap on controls would hide it.
    observation = Observation(secret, drawn.title, drawn.text, [*drawn.controls, field("PIN", secret)], captured_at=NOW)
    assert not any(secret in text for text in copied_texts(inspect(observation, **limits)))


def test_no_cut_leaves_the_start_of_a_secret():
    window = window_of(
        field("Password", "QUINCE-8841"), field("Notes", "x" * 496 + "QUINCE-8841"), text="a QUINCE-8841"
    )
    for length in range(20):
        assert "Q" not in json.dumps(inspect(window, max_text_chars=length))


@given(st.lists(st.sampled_from(WORLD), min_size=1, max_size=5).map(" ".join))
def test_japanese_arabic_accents_and_emoji_survive(words):
    inspector = Inspector(clock=lambda: NOW)
    report = inspector.inspect(window_of(field(words, words), field("Password", "plum"), text=f"{words} plum"))
    assert report["text"] == f"{words} [redacted]"
    assert (report["controls"][0]["label"], report["controls"][0]["value"]) == (words, words)
    result = inspector.prepare_fill(report["inspection"], [{"label": words, "value": words}])
    assert result["plan"] == [{"field": 0, "ref": "c1", "label": words, "value": words}]


def test_the_default_limits_and_their_account():
    fields = [field(f"Field {n}", bounds=(1, 2, 3, 4)) for n in range(70)]
    report = inspect(window_of(field("Password", "plum"), *fields, text="plum" + "x" * 5_000))
    assert report["controls"][0] == {"ref": "c1", "role": "textbox", "label": "Field 0", "editable": True}
    assert len(report["text"]) == 4_000
    assert report["coverage"] == {
        "observed": 71,
        "retained": 64,
        "omitted": {"sensitive": 1, "over_limit": 6},
        "redacted": ["text"],
        "clipped": {"text": 1_010},
    }


def test_only_fields_are_password_like():
    window = window_of(
        Control("1", "link", "Forgot password?"),
        Control("2", "checkbox", "Show password", "on"),
        Control("3", "password text", "Word", "plum"),
        field("API key", "pear", editable=False),
        text="sign on with plum or pear",
    )
    report = inspect(window)
    assert [control["label"] for control in report["controls"]] == ["Forgot password?", "Show password"]
    assert report["text"] == "sign on with [redacted] or [redacted]"


def test_the_largest_window_and_limits_are_accepted():
    window = window_of(*(field(str(n)) for n in range(2_000)), text="x" * 20_000)
    report = inspect(window, max_controls=128, max_text_chars=16_000)
    assert (len(report["controls"]), len(report["text"])) == (128, 16_000)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: window_of(field("A"), field("B", id="A")), '2 controls have the id "A"'),
        (lambda: window_of(*(field(str(n)) for n in range(2_001))), "more than 2,000 controls"),
        (lambda: window_of({"id": "1"}), "list of Control objects"),
        (lambda: field("Quantity", 12), "Control.value must be a str, not int"),
        (lambda: field("A", enabled="no"), "Control.enabled must be a bool"),
        (lambda: field("A", actions="press"), "list of names"),
        (lambda: field("A", source="camera"), '"accessibility" or "ocr"'),
        (lambda: field("A", bounds=(1, 2)), "four whole numbers"),
        (lambda: Observation("app", captured_at=float("nan")), "number of seconds"),
        (lambda: inspect(Observation("app", captured_at=NOW - 30.1)), "expired"),
        (lambda: inspect(Observation("app", captured_at=NOW + 60)), "in the future"),
        (lambda: inspect({"app": "x"}), "needs an Observation"),
        (lambda: inspect(window_of(), max_controls=129), "from 1 to 128"),
        (lambda: inspect(window_of(), max_controls=True), "from 1 to 128"),
        (lambda: inspect(window_of(), max_text_chars=16_001), "from 0 to 16,000"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(S1AError, match=message):
        attempt()
