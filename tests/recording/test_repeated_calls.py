"""Calls with the same request, answer and latency were each paid for, so each is kept."""

import pytest

from pytest_s1a.http.endpoints import HostedModel
from pytest_s1a.http.post import Response
from pytest_s1a.recording.cassettes.cassette import Cassette, Interaction
from pytest_s1a.recording.cassettes.store import CassetteStore
from pytest_s1a.recording.cassettes.traffic import CassetteFile, Recorder

MODELS = {"decision": HostedModel("http://127.0.0.1/v1/systemone", "http://127.0.0.1", "m")}
ANSWER = Response(0.001, 200, "{}")
CALL = Interaction("decision", "{}", ANSWER, True)


@pytest.fixture
def file(tmp_path):
    return CassetteFile(CassetteStore(tmp_path, shown_from=tmp_path), "seed-0.json", str)


@pytest.mark.parametrize("in_the_cassette_too", [0, 1, 3])
def test_equal_answers_to_a_repeated_request_are_all_taken_up(file, in_the_cassette_too):
    interrupted = Recorder(MODELS, file)
    for _ in range(3):
        interrupted.begin("decision", "{}", False).keep(ANSWER, answered=True)

    resumed = Recorder(MODELS, file, [CALL] * in_the_cassette_too)
    assert [resumed.begin("decision", "{}", False).recorded for _ in range(4)] == [ANSWER] * 3 + [None]


def test_pruning_one_of_them_leaves_the_others(file):
    file.store.write(file.name, Cassette(MODELS, [CALL] * 3, "done", None, "2026-01-01").dump())
    file.remove_calls([CALL])
    assert Cassette.parse(file.store.read(file.name)).interactions == [CALL] * 2
