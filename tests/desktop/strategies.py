"""Windows for property tests."""

from hypothesis import strategies as st

from pytest_s1a import Control, Observation

NOW = 1_000.0
WORLD = ["山田 花子", "ليلى حداد", "Zoé Ñandú", "e\u0301", "👩‍💻🎉"]
# Few letters, so that secrets overlap, repeat and meet the mask's own.
tangled = st.text("redact[]█ab ", max_size=12)
texts = st.one_of(tangled, st.sampled_from(WORLD), st.text(max_size=8), tangled.map(lambda text: text * 70))
labels = st.one_of(st.sampled_from(["Name", "City", "Password", "PIN", *WORLD]), texts)


@st.composite
def windows(draw, words=texts, names=labels):
    fields = st.fixed_dictionaries(
        {
            "role": st.sampled_from(["textbox", "button", "checkbox"]),
            "label": names,
            "value": words,
            "enabled": st.booleans(),
            "editable": st.booleans(),
            "sensitive": st.sampled_from([False, False, True]),
            "source": st.sampled_from(["accessibility", "ocr"]),
            "actions": st.lists(st.sampled_from(["press", "focus"]), max_size=10),
        }
    )
    controls = [Control(f"native-{n}", **one) for n, one in enumerate(draw(st.lists(fields, max_size=8)))]
    return Observation("app", draw(words), draw(words), controls, captured_at=NOW)


def window_of(*controls, text=""):
    return Observation("app", "title", text, controls, captured_at=NOW)


def field(label, value="", *, id=None, **more):
    return Control(id or label, "textbox", label, value, **{"editable": True, **more})
