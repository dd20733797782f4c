import json
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.cli.main import main
from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.questions import Question
from pytest_s1a.models.local.baselines import First
from pytest_s1a.models.local.wire_answer import wire_answer
from pytest_s1a.models.registry import Registry
from pytest_s1a.models.validation import read_answers
from pytest_s1a.recording.attribution import Attribution
from pytest_s1a.serve.systemone import MAX_BODY_BYTES, MAX_QUESTIONS, create_app
from tests.models.local.asking import ANGER, MIXED, QUEUE, REFUND, TICKET, ask, client_of, serving

REQUEST = {"model": "jev-latest", "state": TICKET, "questions": {"q": QUEUE.to_wire()}}


class Scripted:
    """Answers as `first` does until a test gives it another `decide`."""

    def __init__(self):
        self.decide = First().decide


@pytest.fixture(scope="module")
def running():
    backend = Scripted()
    with serving(create_app(backend, "scripted")) as origin, httpx.Client(base_url=origin, trust_env=False) as client:
        yield backend, client


@pytest.fixture
def backend(running):
    yield running[0]
    vars(running[0]).clear()
    running[0].__init__()


@pytest.fixture(scope="module")
def client(running):
    return running[1]


def post(client, **changes):
    return client.post("/v1/systemone", content=json.dumps({**REQUEST, **changes}))


def jevcompat(origin, report):
    """How many requirements passed and failed."""
    from jevcompat.cli import main

    assert main(["test", origin, "--json", str(report)]) == 0
    summary = json.loads(report.read_text(encoding="utf-8"))["summary"]
    return {level: (summary[level]["passed"], summary[level]["failed"]) for level in ("MUST", "SHOULD")}


@pytest.mark.parametrize("name", ["first", "t5", "chat", "laya"])
def test_a_served_model_passes_jevcompat(request, name, tmp_path):
    table = {"kind": "hf" if name in ("t5", "chat") else name}
    if name != "first":
        table["model"] = request.getfixturevalue("checkpoint")(name)
    if name == "laya":
        table["window"] = 1280  # 255 options take four tokens each at the least
    registry = Registry({"served": table})
    with serving(create_app(registry.backend(registry.settings("served")), "served")) as origin:
        assert jevcompat(origin, tmp_path / "report.json") == {"MUST": (32, 0), "SHOULD": (12, 0)}


def test_the_official_sdk_reads_every_type_and_the_listing(client):
    from typesafe_sdk import TypeSafeClient

    with TypeSafeClient(api_key="unused", base_url=str(client.base_url), compression=False) as sdk:
        reply = sdk.system_one(state=TICKET, questions={name: question.to_wire() for name, question in MIXED.items()})
        assert [model.name for model in sdk.models.list().models] == ["scripted"]
    answers = reply.answers
    assert (answers["queue"].choice, answers["refund"].noul, answers["anger"].score) == ("Billing", 1.0, 0.0)


def test_the_row_of_a_served_model_gets_its_name_and_its_cut(checkpoint):
    table = {"kind": "hf", "model": checkpoint("t5"), "window": 100}
    registry, here = Registry({"served": table}), client_of(**table)
    with serving(create_app(registry.backend(registry.settings("served")), "served")) as origin:
        there = client_of(kind="jev", url=origin)
        served, direct = (ask(client, "x" * 200, MIXED) for client in (there, here))
    assert [answer.probabilities for answer in served.values()] == [answer.probabilities for answer in direct.values()]
    assert there.log.calls[0].cut == here.log.calls[0].cut != {}
    assert (Attribution(there).answered_by, Attribution(there).custom_endpoint) == ("tiny-t5", True)


@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=10), st.sampled_from(["choice", "score"]))
def test_any_distribution_becomes_an_answer_that_both_validators_accept(weights, kind):
    from jevcompat.validate import validate_answer

    levels = [f"level {n}" for n in range(len(weights))]
    question = Question(kind, "Which?", levels if kind == "score" else dict.fromkeys(levels))
    answer = wire_answer(question, [weight / sum(weights) for weight in weights])
    assert validate_answer(question.to_wire(), answer, "q") == []
    assert read_answers({"q": question}, {"answers": {"q": answer}})["q"].top == pytest.approx(
        max(weights) / sum(weights), abs=1e-6
    )


def test_a_sparse_answer_is_completed_and_the_models_own_confidence_kept(backend, client):
    answer = {"probabilities": {"0": 0.0, "1": 0.5, "2": 0.5}, "confidence": 0.9, "action": "private"}
    backend.decide = lambda state, questions: {"answers": {"q": answer}}
    assert post(client, questions={"q": ANGER.to_wire()}).json() == {
        "model": "scripted",
        "answers": {
            "q": {
                "type": "score",
                "score": 1.5,
                "legend": {"0": "calm", "1": "annoyed", "2": "furious"},
                "probabilities": answer["probabilities"],
                "confidence": 0.25,
                "x_model_confidence": 0.9,
            }
        },
        "usage": None,
    }


def test_half_a_surrogate_pair_in_a_key_comes_back(client):
    reply = post(client, questions={"\ud83d": {"type": "choice", "criteria": {"\udc00": None}}})
    assert reply.json()["answers"]["\ud83d"]["choice"] == "\udc00"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "isn't JSON"),
        (b"\xff\xfe\xfa", "isn't JSON"),
        (b"[]", "is an object"),
        (b'{"state": [NaN]}', "NaN is no finite number"),
        (b'{"state": [1e999]}', "1e999 is no finite number"),
        (b'{"state": ' + b"[" * 80 + b"]" * 80 + b"}", "nested more than 64"),
        (b"[" * 100_000, "nested more than 64"),
        ({"state": 7}, "the state is text"),
        ({"assets": {"photo": {}}}, "reads no images"),
        ({"questions": dict.fromkeys(map(str, range(MAX_QUESTIONS + 1)), REFUND.to_wire())}, "1 to 256 ids"),
        ({"questions": {"q": "Refund?"}}, "a question is an object"),
        ({"questions": {"q": {"type": ["noul"]}}}, "choice, noul or score"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_request_is_told_why(client, body, message):
    reply = post(client, **body) if isinstance(body, dict) else client.post("/v1/systemone", content=body)
    assert reply.status_code == 422
    assert message in reply.json()["detail"][0]["msg"]


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_limit_holds_to_the_byte(client, chunked):
    def status(size):
        body = json.dumps(REQUEST).ljust(size).encode()
        return client.post("/v1/systemone", content=iter([body]) if chunked else body).status_code

    assert (status(MAX_BODY_BYTES + 1), status(MAX_BODY_BYTES)) == (413, 200)


def test_other_errors_have_jevs_shape(client):
    compressed = client.post("/v1/systemone", content=b"x", headers={"content-encoding": "zstd"})
    replies = [client.get("/"), client.get("/v1/systemone"), compressed]
    assert [reply.status_code for reply in replies] == [404, 405, 415]
    assert {reply.json()["detail"]["error_type"] for reply in replies} == {"api_usage_error"}


def test_a_type_that_the_model_lacks_is_the_clients_mistake(backend, client):
    backend.types = ("choice",)
    [detail] = post(client, questions={"q": REFUND.to_wire()}).json()["detail"]
    assert (detail["loc"], detail["msg"]) == (
        ["body", "questions", "q", "type"],
        "this model answers only choice questions",
    )


@pytest.mark.parametrize(
    ("outcome", "status", "message"),
    [
        (ModelError("too many options"), 422, "too many options"),
        (OSError("/home/somebody/weights"), 500, "The model raised OSError; the server's log has the rest."),
        ({"answers": {"q": {"choice": "Billing"}}}, 500, "it has no probabilities"),
    ],
)
def test_a_failing_model_leaves_the_server_running(backend, client, outcome, status, message):
    def decide(state, questions):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    backend.decide = decide
    reply = post(client)
    assert (reply.status_code, message in reply.text, "somebody" in reply.text) == (status, True, False)
    backend.decide = First().decide
    assert post(client).status_code == 200


def test_the_probe_is_answered_while_the_model_thinks_and_requests_take_turns(backend, client):
    thinking, done, threads = threading.Event(), threading.Event(), set()

    def decide(state, questions):
        threads.add(threading.get_ident())
        thinking.set()
        done.wait(60)
        return First().decide(state, questions)

    backend.decide = decide
    with ThreadPoolExecutor(3) as pool:
        replies = [pool.submit(post, client) for _ in range(3)]
        thinking.wait(60)
        assert client.get("/v1/models").json()["models"][0]["name"] == "scripted"
        done.set()
    assert ([reply.result().status_code for reply in replies], len(threads)) == ([200] * 3, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_the_command_serves_a_named_model_on_loopback_until_interrupted(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.s1a.models.eager]\nkind = "first"\n')
    # A shell that runs the tests in the background would hand down an ignored SIGINT.
    start = "import signal, sys; from pytest_s1a.cli.main import main; signal.signal(2, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{start}; sys.exit(main())", "serve", "--model", "eager", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = re.fullmatch(
                r"Serving eager at (http://127\.0\.0\.1:\d+/v1/systemone)\n", process.stderr.readline()
            )
            assert ask(client_of(kind="jev", url=ready[1]), TICKET, MIXED)["queue"].key == "Billing"
            process.send_signal(signal.SIGINT)
            assert (*process.communicate(timeout=60), process.returncode) == ("", "", 0)
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "jev"], "no decision model that runs in this process"),
        (["--model", "lava"], 'Did you mean "laya"?'),
        (["--model", "hf:./gone"], "./gone is no folder"),
        (["--model", "first", "--host", ""], "--host is empty"),
    ],
)
def test_the_command_fails_in_one_line(capsys, arguments, message):
    assert main(["serve", "--port", "0", *arguments]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_port_in_use_is_reported_before_the_model_loads(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["serve", "--model", "hf:./gone", "--port", str(port)]) == 1
    assert f"Can't listen on 127.0.0.1:{port}" in capsys.readouterr().err
