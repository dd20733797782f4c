"""Our clients against servers that others wrote."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
from jevcompat import mock

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.questions import Question
from pytest_s1a.recording.attribution import Attribution
from tests.models.local.asking import MIXED, TICKET, ask, client_of
from tests.project import PARITY

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_SECONDS = 300

# One request that gives each of the mock's faults something to break.
STATE = [TICKET, "Refund me."]
QUESTIONS = {
    **MIXED,
    "odd id 🎯": Question("choice", {"task": "route"}, {"환불": "refund", "배송": "delivery"}),
    "one_sided": Question("noul", None, {"true": "threatens a chargeback"}),
    "long_menu": Question("choice", "Which?", {f"queue {n}": "other" for n in range(65)}),
    "ten_levels": Question("score", "How much?", [f"level {n}" for n in range(10)]),
}
REFUSED = "HTTP 422"
MODEL_ERRORS = {
    "xssi-200": "no whole JSON",
    "reject-array-state": REFUSED,
    "strict-ids": REFUSED,
    "string-only-text": REFUSED,
    "noul-two-sided": REFUSED,
    "noul-needs-instructions": REFUSED,
    "no-null-description": REFUSED,
    "cap-64": REFUSED,
    "cap-5-levels": REFUSED,
    "first-question-only": "it is missing",
    "nfd-keys": "no probability for",
    "choice-key-case": "no probability for",
    "score-keys-1-based": "no probability for",
    "boolean-type": "the answer's type is 'boolean'",
    "noul-range": "not a number from 0 to 1",
    "confidence-over": "not a number from 0 to 1",
    "choice-sum": "the probabilities total",
    "score-sum": "the probabilities total",
    "choice-second": "the best has",
}
STOPS = {"wrong-route": "HTTP 404.*Check the URL"}
OTHER_ANSWERS = ("id-leaks", "batch-leaks", "order-leaks")  # valid, and no single reply can show what is wrong


@contextmanager
def jevcompat_mock(**config):
    """The server of `jevcompat mock`, without a process for each fault."""
    with mock.make_server(mock.MockConfig(**config)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def mocks_own(fault=None):
    request = {"state": STATE, "questions": {name: question.to_wire() for name, question in QUESTIONS.items()}}
    return mock.respond(mock.MockConfig(faults=frozenset([fault] if fault else [])), request)


@pytest.mark.parametrize("fault", [None, *mock.FAULTS])
def test_each_fault_of_the_mock_is_an_error_or_leaves_the_answers_right(fault):
    with jevcompat_mock(faults=frozenset([fault] if fault else [])) as origin:
        client = client_of(kind="jev", url=origin)
        if message := (MODEL_ERRORS | STOPS).get(fault):
            with pytest.raises(SetupError if fault in STOPS else ModelError, match=message):
                ask(client, STATE, QUESTIONS)
            assert [bool(call.error) for call in client.log.calls] == [True]
            return
        answers = ask(client, STATE, QUESTIONS)
    expected = mocks_own(fault if fault in OTHER_ANSWERS else None)
    for name, theirs in expected["answers"].items():
        assert answers[name].probabilities.items() >= theirs.get("probabilities", {"true": theirs.get("noul")}).items()
    assert client.log.calls[0].input_tokens == (None if fault == "no-usage" else expected["usage"]["input_tokens"])


@pytest.mark.parametrize("fault", [None, "auth-plain", "auth-invalid-403-text", "text-errors"])
def test_the_mock_takes_our_key_and_its_refusals_stop_the_run(monkeypatch, fault):
    with jevcompat_mock(key="the-right-key", faults=frozenset([fault] if fault else [])) as origin:
        for key in ("", "the-wrong-key"):
            monkeypatch.setenv("MOCK_KEY", key)
            with pytest.raises(SetupError, match=r"HTTP 40[13].*Check the key in MOCK_KEY"):
                ask(client_of(kind="jev", url=origin, key_env="MOCK_KEY"), TICKET, MIXED)
        monkeypatch.setenv("MOCK_KEY", "the-right-key\n")
        assert list(ask(client_of(kind="jev", url=origin, key_env="MOCK_KEY"), TICKET, MIXED)) == list(MIXED)


def test_the_mocks_rate_limit_is_retried_and_counted():
    with jevcompat_mock(busy_every=2) as origin:
        client = client_of(kind="jev", url=origin)
        assert ask(client, TICKET, MIXED) == ask(client, TICKET, MIXED)
    assert [call.error for call in client.log.calls] == [None, "HTTP 429: slow down", None]


@pytest.fixture(scope="module")
def transformers_serve(transformers, download, tmp_path_factory):
    if not transformers.utils.import_utils.is_serve_available():
        pytest.skip("needs transformers[serving]")
    download(SMOL)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    origin, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("transformers-serve") / "log"
    options = f"--host 127.0.0.1 --port {port} --device cpu --dtype float32".split()
    quiet = {"HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", *options]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=os.environ | quiet, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_up(origin):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.3)
            yield origin
        finally:
            process.kill()


def is_up(origin):
    try:
        return httpx.get(f"{origin}/health", trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False


def test_transformers_serve_answers_our_client_as_the_model_does_in_process(transformers_serve):
    client = client_of(kind="jev", url=transformers_serve, model=SMOL, deadline=START_SECONDS)
    served, here = ask(client, TICKET, MIXED), ask(client_of(kind="hf", model=SMOL), TICKET, MIXED)
    for name in MIXED:
        assert served[name].probabilities == pytest.approx(here[name].probabilities, abs=1e-3)
    assert client.log.calls[0].input_tokens > 0
    assert (Attribution(client).custom_endpoint, client.log.calls[0].cost_usd) == (True, None)


def test_a_refusal_of_transformers_serve_is_told_in_its_words(transformers_serve):
    menu = Question("choice", "Which?", {str(n): None for n in range(27)})
    with pytest.raises(ModelError, match=r"HTTP 4\d\d.*at most 26 options"):
        ask(client_of(kind="jev", url=transformers_serve, model=SMOL, deadline=START_SECONDS), TICKET, {"q": menu})


def test_a_real_chat_model_that_calls_no_tool_gives_a_bounded_episode(transformers_serve, project):
    project.write("test_parity.py", PARITY)
    project.add_model("llm", url=f"{transformers_serve}/v1", model=SMOL, temperature=0, deadline=START_SECONDS)
    run = project.run("--model=llm", "--s1a-episodes=1", "--s1a-http=live")
    [episode] = run.episodes
    assert (episode.status, episode.steps, episode.score, episode.error) == ("blocked", 0, 0.0, None)
    assert "the model answered in text" in run.text
    [call] = episode.calls
    assert call.input_tokens > 0 and call.output_tokens > 0
    assert run.row("llm")["answered_by"].startswith(SMOL)
