"""`embed` learns each site, on a real encoder that is tiny."""

import random
import re

import pytest

from pytest_s1a.models.local.batching import encode_all
from tests.audit.traffic import QUEUES, TOOLS, call, routing, tickets, write_log, write_table
from tests.models.local import tiny_encoder

pytestmark = pytest.mark.usefixtures("encoder")
BENCHMARK = """
import pytest
from pytest_s1a import Scenario


@pytest.mark.s1a(Scenario("logs", episodes=1))
def test_logs(audit, slot_model):
    audit(slot_model, ["calls.jsonl"])
"""


def only_site(s1a, path):
    [site] = s1a("audit", path, "--format", "json").json["sites"]
    return site


def test_a_table_is_learnt_with_no_key_and_nothing_sent(project, s1a, chat_server):
    project.use_chat(chat_server)
    text = s1a("audit", write_table(project, tickets(200))).out
    assert re.match(r"9\d% of your 200 rows", text) and "learnt from your data" in text
    assert chat_server.requests == [] and not (project.path / "results").exists()


def test_tools_and_their_enums_are_learnt(project, s1a):
    answers = [
        (text, "Try a reset." if queue == "account" else ("assign", {"queue": queue})) for text, queue in tickets(200)
    ]
    site = only_site(s1a, write_log(project, [call(*pair, tools=TOOLS) for pair in answers]))
    assert site["learned"] and site["agreement"] == 1 - site["unfamiliar"] / 200 > 0.9
    assert 0.9 * site["decidable"]["calls"] < site["replaceable"]["calls"] <= site["decidable"]["calls"] < 0.8


def test_tools_that_the_requests_lack_are_named(project, s1a):
    calls = [
        call(text, ("refund" if n < 3 else "assign", {"queue": queue}), tools=TOOLS)
        for n, (text, queue) in enumerate(tickets(20))
    ]
    notes = " ".join(s1a("audit", write_log(project, calls), "--dry-run", "--format", "json").json["notes"])
    assert "3 logged tool calls name a tool that their request lacks, such as refund" in notes


def test_text_that_is_pasted_into_the_prompt_is_learnt(project, s1a):
    rng = random.Random(0)

    def noise():
        return "".join(rng.choices("bcdfgh", k=6))

    rows = [(" ".join(f"{noise()} {word} {noise()}" for word in text.split()), queue) for text, queue in tickets(200)]
    calls = [call("Go.", queue, system=f"Route this ticket: {text}") for text, queue in rows]
    assert only_site(s1a, write_log(project, calls))["agreement"] > 0.95


def test_a_site_with_too_few_examples_says_so(project, s1a):
    found = s1a("audit", write_log(project, routing(20)), "--format", "json").json
    assert not found["sites"][0]["learned"] and "Too few examples" in " ".join(found["notes"])


@pytest.fixture
def spelling(project, encoder):
    """An encoder with so many axes that a head can learn a few dozen random labels by heart."""
    tiny_encoder.write(encoder, spells=True)
    rng = random.Random(0)
    return [
        ("".join(rng.sample("abcdefghijklmnopqrstuvwxyz", 3)), rng.choice(list(QUEUES.values()))) for _ in range(36)
    ]


@pytest.mark.parametrize("kin", ["duplicates", "numbered", "conversation"])
def test_no_call_is_judged_by_a_head_that_saw_its_kin(project, s1a, spelling, kin):
    calls = []
    for number, (text, queue) in enumerate(spelling):
        for copy in range(6):
            if kin == "duplicates":  # each copy shares its conversation with a stranger, so the folds part them
                calls.append(call(f"{text}{'.' * copy}", queue, conversation_id=f"{copy}-{(number + copy) % 36 // 2}"))
            elif kin == "numbered":
                calls.append(call(f"{copy} {' '.join([text] * 3)}", queue))
            else:
                calls.append(call(text * 3 + text[copy % 3] * (1 + copy // 3), queue, conversation_id=str(number)))
    site = only_site(s1a, write_log(project, calls))
    assert site["learned"] and site["agreement"] < 0.55


def test_the_order_and_the_ids_of_the_calls_dont_count(project, s1a):
    calls = [call(text, "other" if n % 7 == 0 else queue) for n, (text, queue) in enumerate(tickets(100))]
    named = [{**one, "conversation_id": str(n)} for n, one in enumerate(reversed(calls))]
    assert only_site(s1a, write_log(project, calls)) == only_site(s1a, write_log(project, named))


def test_the_encoders_time_counts_although_it_ran_while_learning(project, s1a, monkeypatch):
    monkeypatch.setattr(
        "pytest_s1a.models.local.embed.encode_all", lambda *given: (encode_all(*given)[0], [50.0] * 200)
    )
    found = s1a("audit", write_log(project, routing(200, seconds=100)), "--format", "json").json
    assert found["replaceable"]["seconds"] == pytest.approx(found["replaceable"]["calls"] - 0.5, abs=0.01)
    project.write("test_it.py", BENCHMARK)
    [episode] = project.run("--model=embed").episodes
    assert episode.score == episode.metrics["replaceable.route-ticket"] > 0.9
    assert episode.seconds >= sum(one.seconds for one in episode.calls) >= 200 * 50


def test_a_site_whose_texts_differ_only_in_numbers_says_so(project, s1a):
    calls = [call(f"money {n} status {400 + n % 2}", ["billing", "account"][n % 2]) for n in range(60)]
    found = s1a("audit", write_log(project, calls), "--format", "json").json
    assert not found["sites"][0]["learned"] and "it has 1 text, too few" in " ".join(found["notes"])
