"""What a model is shown of a window, and what that costs in tokens. No model runs, and nothing is executed."""

import pytest

from benchmarks.context.comparisons import encoding
from benchmarks.context.tables import TABLES

pytestmark = [pytest.mark.context, pytest.mark.filterwarnings("ignore:open_binary is deprecated")]  # in bpe-openai


@pytest.fixture
def measure(request):
    try:
        encoding()
    except ModuleNotFoundError:
        pytest.skip("counting tokens needs an extra: pip install 'pytest-s1a[context]'")

    def measure_and_show(name):
        rows = TABLES[name].measure()
        request.node.user_properties.append(("table", TABLES[name].render(rows)))  # benchmarks/conftest.py prints it
        return rows

    return measure_and_show


def test_compact_report(measure):
    form = measure("report")["form-24"]
    assert form.coverage == "25/25 controls"
    assert form.reduction >= 0.35


def test_batch_preparation(measure):
    assert all(row.after <= row.before for row in measure("fill").values())


def test_jev_request(measure):
    assert all(row.after < row.before for row in measure("request").values())
