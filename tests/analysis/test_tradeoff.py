import json
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.analysis import tradeoff
from pytest_s1a.analysis.rows import rows_of
from pytest_s1a.core.episode import Step
from pytest_s1a.report import escalation
from tests.analysis.made import CONDITIONS, call, episode
from tests.project import REPOSITORY
from tests.servers import acting, picking

OPTIONS = {"a": None, "b": None}


def own(seed, top, right, cost=0.001):
    key, other = "ab" if right else "ba"
    step = Step({}, OPTIONS, key, float(right), probabilities={key: top, other: 1 - top}, expected="a")
    return episode(seed, float(right), trajectory=(step,), calls=(call(cost=cost),), seconds=0.11)


def chat(seed, right, turns=1, cost=0.01):
    step = Step({}, OPTIONS, "a" if right else "b", float(right), by="chat", expected="a")
    calls = (call(cost=cost, seconds=1.0, role="chat"),) * turns
    return episode(seed, float(right), model="llm", trajectory=(step,), calls=calls, seconds=turns + 0.01)


def curve(*episodes):
    rows = rows_of(episodes)
    return tradeoff.curve(rows[0], rows)


def test_a_curve_by_hand():
    found = curve(own(0, 0.55, False), own(1, 0.93, True), chat(0, True, turns=2), chat(1, False), chat(2, True))
    assert [point.pop("difference_ci95") for point in found["points"]] == [None] * 3
    assert found["points"] == [
        pytest.approx(
            {"escalate_below": below, "escalated_share": share, "accuracy": right, "seconds": s, "cost_usd": usd}
        )
        for below, share, right, s, usd in [
            (0, 0, 0.5, 0.11, 0.001),
            (0.9, 0.5, 1, 1.16, 0.0115),
            (1, 1, 0.5, 1.66, 0.0165),
        ]
    ]
    assert (found["decisions"], found["chat"]["accuracy"], found["chosen"]["escalate_below"]) == (2, 0.5, None)


def test_an_unknown_price_is_unknown_only_where_it_is_paid():
    found = curve(own(0, 0.6, True), own(1, 0.9, True), chat(0, True, cost=None), chat(1, True))
    assert [point["cost_usd"] for point in found["points"]] == [0.001, None, None]
    assert "cost unknown" in escalation.lines(found, "llm")[0]


def test_a_failed_decision_is_wrong_at_every_threshold():
    step = Step({}, OPTIONS, None, 0.0, expected="a")
    failed = [episode(seed, 0.0, trajectory=(step,), calls=(call(error="HTTP 500"),)) for seed in range(2, 20)]
    found = curve(own(0, 0.6, True), own(1, 0.9, True), *failed, *(chat(seed, True) for seed in range(20)))
    assert (found["points"][-1]["accuracy"], found["points"][-1]["escalated_share"]) == (0.1, 0.1)
    assert found["chosen"]["escalate_below"] is None
    assert "no threshold" in escalation.lines(found, "llm")[-1]


def test_no_curve_where_it_would_be_a_guess():
    decided, chatted = [own(0, 0.6, True), own(1, 0.9, True)], [chat(0, True), chat(1, True)]
    assert curve(*decided, *chatted)
    assert curve(*decided) is None
    assert curve(*chatted, *decided) is None
    assert curve(own(0, 1.0, True), own(1, 1.0, False), *chatted) is None
    assert curve(*decided, replace(chatted[0], trajectory=chatted[0].trajectory * 2), chatted[1]) is None
    for change in ({"model": {"escalate_below": 0.1}}, {"data_sha256": "other"}):
        assert curve(*(replace(e, conditions=replace(CONDITIONS, **change)) for e in decided), *chatted) is None


def sure_when_right(count):
    return [own(seed, *(0.93, True) if seed % 4 else (0.6, False)) for seed in range(count)]


def test_a_threshold_is_named_only_once_the_samples_bear_it_out():
    few, enough = (curve(*sure_when_right(n), *(chat(seed, True) for seed in range(n))) for n in (100, 200))
    assert (few["chosen"]["escalate_below"], few["chosen"]["needed"]) == (None, 170)
    assert escalation.lines(few, "llm")[-1].endswith("which would take about 170 samples")
    chosen = enough["chosen"]
    assert (chosen["escalate_below"], chosen["escalated_share"], chosen["accuracy"]) == (0.9, 0.25, 1)
    assert chosen["within_margin"] and 0 < chosen["loss_bound"] <= 0.02
    assert (chosen["chosen_on"], chosen["reported_on"], chosen["chat"]) == (200, 200, enough["chat"])


def test_the_band_is_about_the_difference_from_the_chat_model():
    found = curve(*sure_when_right(200), *(chat(seed, True) for seed in range(200)))
    alone, mixed, escalated = (point["difference_ci95"] for point in found["points"])
    assert alone == pytest.approx([-0.316, -0.19], abs=0.015)  # Clopper-Pearson for 50 of 200
    assert mixed[0] < 0 < mixed[1] and escalated == [0, 0]
    assert "100.0% right (difference -2.1 to +2.1 points)" in escalation.lines(found, "llm")[1]


@pytest.mark.parametrize("trace", ["named", "a failed call", "no step"])
def test_the_chat_model_is_not_wrong_where_it_gave_no_answer(trace):
    def silent(seed):
        step = Step({}, OPTIONS, None, 0.0, by="chat", expected="a")
        made = replace(chat(seed, False), trajectory=(step,), seconds=60.0, status="timeout")
        if trace == "named":
            return replace(made, unanswered=(str(seed),))
        return replace(made, calls=(call(error="HTTP 429"),), trajectory=(step,) if trace != "no step" else ())

    found = curve(*sure_when_right(200), *(chat(seed, True) if seed % 4 else silent(seed) for seed in range(200)))
    assert (found["decisions"], found["unanswered"]) == (150, 50)
    assert found["chat"] == pytest.approx({"accuracy": 1, "seconds": 1.01, "cost_usd": 0.01})
    assert found["chosen"]["escalate_below"] == 0.9
    wrong = curve(*sure_when_right(200), *(chat(seed, seed % 4 > 0) for seed in range(200)))
    assert wrong["chosen"]["escalate_below"] == 0


def test_an_episode_that_failed_before_its_step_counts_against_the_decision_model():
    failed = [episode(seed, 0.0, trajectory=(), status="error") for seed in range(200, 220)]
    found = curve(*sure_when_right(200), *failed, *(chat(seed, True) for seed in range(220)))
    assert (found["decisions"], found["chosen"]["escalate_below"]) == (220, None)


@given(st.lists(st.tuples(st.floats(0.5, 1), st.booleans(), st.booleans()), min_size=2, max_size=12))
def test_every_point_is_what_counting_gives(cases):
    decided = [own(seed, top, right) for seed, (top, right, _) in enumerate(cases)]
    found = curve(*decided, *(chat(seed, right) for seed, (_, _, right) in enumerate(cases)))
    tops = {top for top, _, _ in cases}
    assert len(found["points"]) == len(tops - {1}) + 1 if len(tops) > 1 else found is None
    for point in found["points"] if found else ():
        right = [theirs if top < point["escalate_below"] else ours for top, ours, theirs in cases]
        assert point["accuracy"] == sum(right) / len(cases)


def test_a_long_curve_is_thinned_and_keeps_its_ends():
    points = curve(*(own(n, 0.5 + n / 1000, True) for n in range(300)), *(chat(n, True) for n in range(300)))["points"]
    assert (len(points), points[0]["escalated_share"], points[-1]["escalated_share"]) == (101, 0, 1)


CASES = """
import json, pytest
from pytest_s1a import Case, Question, Scenario

@pytest.mark.s1a(Scenario("cases", episodes=1))
def test_cases(evaluate, slot_model):
    tickets = [json.loads(line) for line in open("fixtures/tickets.jsonl", encoding="utf-8")][:30]
    question = Question("choice", "Which queue?", dict.fromkeys(ticket["label"] for ticket in tickets))
    evaluate(slot_model, [Case(t["id"], {"title": t["title"]}, question, t["label"]) for t in tickets])
"""


@pytest.mark.parametrize("front", ["play", "evaluate"])
def test_the_prediction_equals_a_real_hybrid_run(project, jev_server, chat_server, front):
    lines = (REPOSITORY / "fixtures" / "tickets.jsonl").read_text(encoding="utf-8").splitlines()
    labels = {ticket["title"]: ticket["label"] for ticket in map(json.loads, lines)}

    def answer(state, options, who, accuracy):
        label = labels.get(state["title"], next(iter(options))) if isinstance(state, dict) else next(iter(options))
        wrong = next(key for key in options if key != label)
        return label if random.Random(f"{who} {state}").random() < accuracy else wrong

    def decide(state, question):
        top = round(random.Random(str(state)).uniform(0.4, 0.99), 2)
        return answer(state, question["criteria"], "decider", top), top

    def respond(request):
        reply = acting(lambda view: answer(view["state"], view["options"], "chat", 0.9))(request)
        reply["choices"][0]["message"]["tool_calls"][0]["function"]["name"] = request["tools"][-1]["function"]["name"]
        return reply

    jev_server.respond, chat_server.respond = picking(decide), respond
    project.use_benchmarks(cassettes=False)
    project.use_chat(chat_server)
    decider = {"kind": "jev", "url": jev_server.url, "usd_per_million_input": 0.04}
    project.add_model("decider", **decider)
    settings, llm = project.path / "pyproject.toml", "[tool.s1a.models.llm]\n"
    prices = "usd_per_million_input = 1\nusd_per_million_output = 4\n"
    settings.write_text(settings.read_text("utf-8").replace(llm, llm + prices), "utf-8")
    project.write("test_cases.py", CASES)
    what = (
        ["benchmarks/ticket_router", "--s1a-episodes=30"]
        if front == "play"
        else ["test_cases.py", "--s1a-set=protocol=once"]
    )
    run = project.run(*what, "--model=llm,decider")
    found = run.row("decider")["tradeoff"]
    assert (len(jev_server.requests), len(chat_server.requests), found["decisions"]) == (30, 30, 30)
    assert "as a hybrid with llm" in run.text
    assert found["points"][0]["accuracy"] == pytest.approx(run.row("decider")["score"])
    assert found["points"][-1]["accuracy"] == pytest.approx(run.row("llm")["score"])

    point = found["points"][len(found["points"]) // 2]
    project.add_model("hybrid", **decider, escalate_below=point["escalate_below"])
    run = project.run(*what, "--model=hybrid")
    real = run.row("hybrid")
    assert all(episode.seconds >= sum(call.seconds for call in episode.calls) for episode in run.episodes)
    assert 0.2 < point["escalated_share"] < 0.8
    assert point["escalated_share"] == real["accuracy"]["escalated"]["decisions"] / 30
    assert point["accuracy"] == real["accuracy"]["accuracy"]
    assert point["cost_usd"] == pytest.approx(real["total_cost_usd"] / 30)
