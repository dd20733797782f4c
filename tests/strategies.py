"""Hypothesis strategies that several tests share."""

import copy

from hypothesis import strategies as st

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)


def _paths(value, path=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield (*path, key)
        yield from _paths(member, (*path, key))


@st.composite
def with_one_value_replaced(draw, document):
    """A copy of `document` in which one member, at any depth, is missing or is any other JSON value."""
    changed = owner = copy.deepcopy(document)
    *way, last = draw(st.sampled_from(list(_paths(document))))
    for key in way:
        owner = owner[key]
    if draw(st.booleans()):
        owner[last] = draw(json_values)
    else:
        del owner[last]
    return changed
