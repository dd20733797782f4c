"""--s1a-max-cost and --s1a-dry-run."""

import pytest

from tests.project import PARITY
from tests.servers import first_option

DOLLAR_A_CALL = 10_000  # per million tokens, at the server's 100 tokens a call


@pytest.fixture
def parity(project, jev_server):
    project.write("test_parity.py", PARITY)
    project.use_jev(jev_server)
    return project


@pytest.mark.parametrize("workers", [0, 2])
def test_the_limit_stops_a_live_run_and_keeps_what_was_finished(parity, jev_server, workers):
    parity.add_model("jev", usd_per_million_input=DOLLAR_A_CALL)
    run = parity.run("--model=jev", f"-n{workers}")
    made = len(jev_server.requests)
    assert made == 5  # what another worker's call may cost is reserved
    assert run.ret == 1 and "--s1a-max-cost is $5" in run.text and "Traceback" not in run.text
    assert len(run.episodes) == len(list((parity.path / "cassettes").rglob("*.json"))) == made

    rest = parity.run("--model=jev", f"--s1a-max-cost={20 - made}")
    assert rest.ret == 0 and len(jev_server.requests) == 20
    assert parity.run("--model=jev", "--s1a-max-cost=0").row("jev")["cost_usd"] == 1


def test_an_unknown_price_is_warned_of_once_and_only_when_live(parity):
    assert parity.run("--model=jev").text.count('"jev" has no price') == 1
    assert "has no price" not in parity.run("--model=jev").text


def test_an_answer_without_usage_is_warned_of(parity, jev_server):
    parity.add_model("jev", usd_per_million_input=DOLLAR_A_CALL)
    jev_server.respond = lambda request: {"answers": first_option(request)["answers"]}
    run = parity.run("--model=jev", "--s1a-episodes=2")
    assert run.text.count("without its usage") == 1 and run.row("jev")["cost_usd"] is None


def test_a_dry_run_prints_the_plan_and_calls_nothing(parity, jev_server):
    parity.run("--model=jev", "--s1a-episodes=5")
    jev_server.requests.clear()
    results = set((parity.path / "results").iterdir())
    run = parity.run("--model=jev,rule", "--s1a-dry-run", "-n2")
    assert run.ret == 0 and jev_server.requests == [] and set((parity.path / "results").iterdir()) == results
    assert "parity jev: 20 episodes (seeds 0–19); 5 replayed, 15 live; at most 1,560 calls to jev-1.13.0" in run.text
    assert "parity rule: 20 episodes (seeds 0–19); 20 in process; no live call" in run.text


def test_a_dry_run_fails_where_the_run_would(parity):
    run = parity.run("--model=llm", "--s1a-dry-run")
    assert run.ret == 1 and "would fail" in run.text and "OPENAI_API_KEY" in run.text
