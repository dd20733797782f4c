"""Benchmarks among a team's other tests and fixtures."""

import pytest

from tests.lights import BENCHMARK, TASKS
from tests.project import PLUGINS

UNIT_TEST = "def test_unit():\n    assert 1 + 1 == 2\n"

ASYNC_TESTS = """
import asyncio

import pytest
import pytest_asyncio
from agent import ask
from pytest_s1a import Scenario

LIGHTS = Scenario("lights", episodes=2, timeout=30)

@pytest_asyncio.fixture
async def echo():
    async def serve(reader, writer):
        while line := await reader.readline():
            writer.write(line)
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1")
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())

    async def echo(text):
        writer.write(text.encode() + b"\\n")
        return (await reader.readline()).decode().strip()

    yield echo
    writer.close()
    server.close()

def play(run_app, slot_model, echo):
    async def app(endpoint):
        return ask(await echo("Light the hall"), {})

    async def score(output):
        return await echo(output) == "It is on."

    assert run_app(slot_model, app, score=score).score == 1

@pytest.mark.s1a(LIGHTS)
def test_plain(run_app, slot_model, echo):
    play(run_app, slot_model, echo)

@pytest.mark.asyncio
@pytest.mark.s1a(LIGHTS)
async def test_async(run_app, slot_model, echo):
    play(run_app, slot_model, echo)
    assert await echo("still there") == "still there"

@pytest.mark.asyncio
@pytest.mark.s1a(Scenario("slow", episodes=1, timeout=1))
async def test_out_of_time(run_app, slot_model, echo):
    async def app(endpoint):
        ask("Light the hall", {})
        await asyncio.sleep(600)

    assert run_app(slot_model, app, score=bool).status == "timeout"
    assert await echo("still there") == "still there"
"""


@pytest.mark.parametrize("flags", [[], ["--s1a-http=live"]])
def test_nothing_is_paid_for_without_model(lights, flags):
    run = lights.run("-rs", *flags)
    assert (run.ret, lights.chat.requests) == (0, []) and "--model=random" in run.text
    assert lights.run("--model=random", *flags).row("random")["live_calls"] == len(lights.chat.requests) > 0


@pytest.mark.parametrize("flags", [["--s1a-http=replay"], ["--s1a-http=replay", "-n2"], []])
def test_a_missing_cassette_fails_only_its_own_test(lights, flags):
    lights.set_tasks(TASKS[2:])
    lights.run("--model=llm")
    lights.set_tasks(TASKS)
    lights.project.write("test_unit.py", UNIT_TEST)
    lights.project.go_offline()
    run = lights.run("--model=llm", "-rN", *flags)
    assert (run.ret, run.outcomes["passed"], run.outcomes["failed"]) == (1, 2, 2), run.text
    assert run.text.count("Record it with" if flags else "Set OPENAI_API_KEY") == 1
    assert (run.row("llm")["episodes"], run.row("llm")["finished"]) == (1, False)


def test_an_async_app_and_its_scorer_can_use_an_async_fixture(lights):
    lights.project.write("test_lights.py", ASYNC_TESTS)
    result = lights.project.pytester.runpytest_subprocess(*PLUGINS, "-p", "asyncio", "--model=llm", timeout=120)
    result.assert_outcomes(passed=5)


def test_an_app_that_fails_before_its_first_call_is_not_blamed_on_its_client(lights):
    lights.project.write("agent.py", "def ask(text, lights):\n    raise RuntimeError('no database')\n")
    error = lights.run("--model=llm").episodes[0].error
    assert "RuntimeError: no database" in error and "at import" not in error


def test_a_scorers_error_is_its_own(lights):
    lights.project.write(
        "test_lights.py", BENCHMARK.format(tasks=TASKS, trials=1).replace("lights ==", "lights['attic'] ==")
    )
    text = " ".join(lights.run("--model=llm,jev").text.split())
    assert "no verdict" in text and "sample light-hall: score raised KeyError: 'attic' (test_lights.py:9)" in text
    assert "failed call" not in text and "gave no answer" not in text
