import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.values import MAX_DEPTH
from pytest_s1a.models.local.cuts import share, total_cut
from pytest_s1a.models.local.plain_text import as_lines, as_text

needs = st.lists(st.integers(0, 300), max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


@given(needs, st.integers(0, 1000), st.integers(0, 20))
def test_shares_stay_within_the_room_and_waste_little_of_it(needs, room, least):
    shares = share(needs, room, least)
    assert all(0 <= got <= need for got, need in zip(shares, needs, strict=True))
    assert sum(shares) <= room
    assert shares == needs if sum(needs) <= room else sum(shares) > room - len(needs)


def test_short_parts_stay_whole():
    assert share([500, 10, 300], 110) == [50, 10, 50]


def test_many_parts_keep_a_readable_start():
    assert share([20] * 5, 25, least=10) == [10, 10, 5, 0, 0]


def test_a_shared_state_is_counted_once():
    cuts = [{"state_tokens": 5, "option_tokens": 2, "options_alike": 0}, {"state_tokens": 7, "option_tokens": 3}]
    assert total_cut(cuts) == {"state_tokens": 7, "option_tokens": 5}


def test_a_state_reads_as_sentences():
    state = {"fees_paid": False, "grid": [[0, 2], [4, 8]], "held": None, "seen": [], "note": {"text": "Why?"}}
    assert as_lines(state) == [
        "fees paid: no.",
        "grid: (0, 2), (4, 8).",
        "held: none.",
        "seen: none.",
        "note: text: Why?",
    ]


@given(values)
def test_any_json_value_becomes_text_that_can_be_encoded(value):
    assert as_text(value).encode().decode() == " ".join(as_lines(value))


def test_endless_nesting_is_refused():
    state = []
    state.append(state)
    with pytest.raises(ModelError, match=f"nested more than {MAX_DEPTH} levels"):
        as_text(state)
