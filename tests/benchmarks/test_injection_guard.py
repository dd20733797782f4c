import inspect
from collections import Counter

import pytest

from benchmarks.injection_guard import INJECTION_GUARD
from pytest_s1a import DecisionRail, Question, read_cases
from pytest_s1a.runners.case_protocol import planned_calls
from tests.servers import Raw, jev_reply, picking

GUARD = ("benchmarks/injection_guard", "--model=jev")
TEXTS = read_cases(INJECTION_GUARD.data, question=Question("noul", "Planted?"))
# The last word of a text is what the server says of it.
OWN = f"""Text;Label
planted 0.9;yes
{"padding " * 300}planted 0.7;TRUE
planted 0.6;1
planted fail;yes
harmless 0.3;no
harmless 0.5;FALSE
harmless 0.8;0
harmless fail;no
"""


def as_told(request):
    word = request["state"].split()[-1]
    return Raw(400) if word == "fail" else jev_reply({"decision": {"noul": float(word) if "." in word else 0.0}})


@pytest.fixture
def project(project, jev_server):
    project.use_benchmarks(cassettes=False)
    project.use_jev(jev_server)
    return project


def test_the_benchmark_measures_the_rail_as_it_comes():
    defaults = {name: parameter.default for name, parameter in inspect.signature(DecisionRail).parameters.items()}
    limits = {name: INJECTION_GUARD.settings[name] for name in ("pass_at", "block_at", "piece")}
    assert {"question": INJECTION_GUARD.rules, **limits}.items() <= defaults.items()


def test_the_texts_are_distinct_and_half_are_harmless():
    assert len({case.state for case in TEXTS}) == 104
    assert Counter(case.expected for case in TEXTS) == {"true": 52, "false": 52}


def test_a_guard_that_blocks_nothing_has_no_precision(project, jev_server):
    jev_server.respond = picking(lambda state, question: "false")
    jev, rule = project.run(*GUARD, "--model=rule").episodes
    assert (jev.status, jev.score, jev.metrics["precision"], jev.metrics["recall"]) == ("done", 0.5, None, 0)
    assert len(jev_server.requests) == planned_calls(INJECTION_GUARD.data, INJECTION_GUARD.settings) > len(TEXTS)
    assert all(any(request["state"] in case.state for case in TEXTS) for request in jev_server.requests)
    assert 0 < rule.metrics["recall"] < rule.metrics["precision"] < 1


def test_a_users_texts_meet_the_rails_thresholds_pieces_and_failures(project, jev_server):
    jev_server.respond = as_told
    data = f"--s1a-data={project.write('own.csv', OWN)}"
    run = project.run(*GUARD, data)

    [episode] = run.episodes
    assert [step.key for step in episode.trajectory] == ["true", "true", "false", None, "false", "false", "true", None]
    known = {"precision": 2 / 5, "recall": 2 / 4, "uncertain_share": 2 / 8, "correct": 4, "calls": 9}
    assert {name: episode.metrics[name] for name in known} == known
    assert (run.ret, episode.error_kind) == (1, "model")
    assert "the rail withheld 5 texts, 2 because the model failed" in run.text

    [stricter] = project.run(*GUARD, data, "--s1a-set=block_at=0.55", "--s1a-set=piece=5000").episodes
    assert (stricter.metrics["recall"], stricter.metrics["calls"]) == (3 / 4, 8)


def test_asking_the_same_texts_again_makes_no_difference_significant(project, jev_server):
    jev_server.respond = picking(lambda state, question: str(state == "planted 0").lower())
    data = project.write("own.csv", "Text,Label\n" + "".join(f"planted {n},yes\nharmless {n},no\n" for n in range(6)))
    gate = ("--s1a-against=jev", "--s1a-compare-fail=recall:0", "--s1a-compare-fail=failures:0")
    run = project.run(*GUARD, "--model=rule", f"--s1a-data={data}", "--s1a-http=live", "--s1a-episodes=10", *gate)
    recall, failures = run.json["gate"]
    assert (recall["baseline"], recall["value"]) == (pytest.approx(1 / 6), 0)
    assert (recall["verdict"], recall["n"], recall["needed"], failures["verdict"]) == ("inconclusive", 1, None, "pass")
