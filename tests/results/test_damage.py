"""Stored results with one value damaged give a message that names the file."""

import json

import pytest

from pytest_s1a.errors import DataError
from pytest_s1a.results import jobs, load, saved
from tests.results.made import episode, row
from tests.results.test_load import store


@pytest.mark.parametrize(
    "damage",
    [{"key": [1]}, {"key": -1}, {"expected": []}, {"sample": 7}]
    + [{"probabilities": {"a": value}} for value in (-1e308, float("inf"), float("nan"), "x")],
    ids=str,
)
def test_a_damaged_step(tmp_path, damage):
    job = store(tmp_path, [episode()])
    (file,) = job.glob(f"*/{jobs.EPISODE}")
    data = json.loads(file.read_text())
    data["trajectory"][0] |= damage
    file.write_text(json.dumps(data))
    with pytest.raises(DataError, match=f"{jobs.EPISODE} is damaged"):
        load.read_rows([job])


def test_an_infinite_seed(tmp_path):
    file = store(tmp_path, [episode()]) / jobs.MANIFEST
    file.write_text(json.dumps(json.loads(file.read_text()) | {"seeds": [float("inf")]}))
    with pytest.raises(DataError, match="is damaged"):
        load.read_rows([tmp_path])


def test_a_number_too_large_for_a_float():
    info = saved.extra_info(row([1])) | {"decision_ms_p50": 10**400}
    with pytest.raises(DataError, match="main is damaged"):
        saved.read_rows({"benchmarks": [{"extra_info": info}]}, "main")
