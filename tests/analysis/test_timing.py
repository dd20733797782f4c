import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest_benchmark.stats import Stats

from pytest_s1a.analysis.timing import statistic


@given(st.lists(st.floats(0, 100), min_size=1, max_size=12))
def test_the_statistics_are_those_of_pytest_benchmark(seconds):
    theirs = Stats()
    theirs.data.extend(seconds)
    for field in ("min", "max", "mean", "median", "stddev", "iqr"):
        assert statistic(field, seconds) == pytest.approx(getattr(theirs, field), abs=1e-9)
