"""The gate as a CI job meets it: a real agent, a real server, and the exit code."""

import re
from xml.etree import ElementTree

import pytest

from pytest_s1a.cli.main import main
from tests.plugin.paid import with_paid_model
from tests.project import PARITY, parity_of
from tests.servers import Raw, acting, chat_reply, picking

SAVE = "--benchmark-save=main"
COMPARE = "--benchmark-compare"
SCORE = "--s1a-compare-fail=score:0.05"
TIME = "--benchmark-compare-fail=median:0.2"
RULE = ("--model=rule", "--s1a-episodes=4")
PAID = ("--model=paid", "--s1a-episodes=4")
ALWAYS_ODD = PARITY.replace("rule=Guess.parity", "rule=lambda guess: 'odd'")


@pytest.fixture
def project(project, jev_server):
    return with_paid_model(project, jev_server)


def verdicts(run):
    return {(check["model"], check["metric"]): check["verdict"] for check in run.json["gate"]}


def baselines(project):
    return sorted(project.path.glob(".benchmarks/*/*"))


def fails_cleanly(project, *args, row, verdict):
    run = project.run(*args, "--junitxml=junit.xml")
    assert (run.ret, run.json["ok"]) == (1, False), run.text
    assert f"{verdict.upper():<14}{row}" in run.text
    assert "Traceback" not in run.text and "The gate failed" in run.text
    suite = ElementTree.parse(project.path / "junit.xml").find("testsuite")
    failed = [case for case in suite if case.find("failure") is not None and case.get("classname") == "s1a-gate"]
    assert row in failed[0].get("name") and verdict in failed[0].find("failure").get("message")
    assert int(suite.get("failures")) >= 1 and int(suite.get("tests")) == len(suite.findall("testcase"))
    assert run.outcomes["failed"] >= 1
    return run


def test_an_unchanged_replay_passes_every_time(project, jev_server):
    assert project.run(*PAID, SAVE).ret == 0
    margins = [f"--s1a-compare-fail={metric}:0" for metric in ("score", "cost", "steps", "errors")]
    for _ in range(3):
        run = project.run(*PAID, "--s1a-http=replay", COMPARE, *margins, TIME, "--s1a-strict")
        assert (run.ret, set(verdicts(run).values()), len(verdicts(run))) == (0, {"pass"}, 5), run.text
    assert "the model itself was not exercised" in run.text
    assert len(jev_server.requests) == 4


def test_a_worse_rule_fails_and_does_not_become_the_baseline(project):
    project.run(*RULE, SAVE)
    project.write("test_parity.py", ALWAYS_ODD)
    run = fails_cleanly(project, *RULE, COMPARE, SCORE, SAVE, row="parity rule", verdict="regressed")
    assert "1 of 4 samples changed" in run.text
    assert "sample 3: 1 -> 0, departs at step 1: even -> odd" in run.text
    assert len(baselines(project)) == 1 and "not saved" in run.text


def test_an_extra_model_call_fails_the_cost_gate(project):
    six = ("--model=paid", "--s1a-episodes=6")  # the fewest whose loss can be significant
    project.run(*six, SAVE)
    twice = "self.answer, self.asked = key if hasattr(self, 'asked') else None, True"
    project.write("test_parity.py", PARITY.replace("self.answer = key", twice))
    gates = (SCORE, "--s1a-compare-fail=cost:10%")
    fails_cleanly(project, *six, COMPARE, *gates, row="parity paid", verdict="invalid")  # the cassettes are stale
    project.run(*six, "--s1a-http=record")
    run = fails_cleanly(project, *six, COMPARE, *gates, row="parity paid", verdict="regressed")
    assert verdicts(run) == {("paid", "score"): "inconclusive", ("paid", "cost"): "regressed"}
    assert "not exercised" not in run.text


def test_new_errors_fail_beyond_their_margin_and_stay_in_the_row(project, jev_server):
    project.run(*PAID, SAVE)
    answer = jev_server.respond
    jev_server.respond = lambda request: Raw(500) if request["state"]["number"] == 30 else answer(request)
    live = (*PAID, "--s1a-http=live", COMPARE)
    run = fails_cleanly(project, *live, "--s1a-compare-fail=errors:0", row="parity paid", verdict="regressed")
    assert [run.row("paid")[key] for key in ("episodes", "errors", "score")] == [4, 1, 0.75]
    assert project.run(*live, "--s1a-compare-fail=errors:1").ret == 0


def test_a_slower_model_fails_the_timing_gate_unless_it_was_recorded_anew(project, jev_server):
    two = ("--model=paid", "--s1a-episodes=2")
    project.run(*two, SAVE)
    jev_server.delay = 0.5
    fails_cleanly(project, *two, "--s1a-http=live", COMPARE, TIME, row="parity paid", verdict="regressed")
    run = project.run(*two, "--s1a-http=record", COMPARE, TIME)
    assert run.ret == 0 and "2 episodes recorded anew" in run.json["gate"][0]["reason"]


def test_always_standing_fails_a_regret_gate(project):
    (project.path / "test_parity.py").unlink()
    project.use_benchmarks(cassettes=False)
    hands = ("benchmarks/blackjack", "--model=rule", "--s1a-episodes=20")
    project.run(*hands, SAVE)
    standing = (
        "from benchmarks.blackjack.hand import SCENARIO\nobject.__setattr__(SCENARIO, 'rule', lambda hand: 'stand')"
    )
    project.write("benchmarks/blackjack/conftest.py", standing)
    run = fails_cleanly(
        project, *hands, COMPARE, "--s1a-compare-fail=regret:0.01", row="blackjack rule", verdict="regressed"
    )
    assert run.json["gate"][0]["baseline"] == 0


@pytest.mark.parametrize("gate", [(SCORE,), (COMPARE, SCORE), (COMPARE, TIME), (f"{COMPARE}=no/such/file.json", SCORE)])
@pytest.mark.filterwarnings("ignore:Can't compare")
def test_a_missing_baseline_is_reported_before_any_episode(project, jev_server, gate):
    run = project.run(*PAID, *gate)
    assert run.ret == 4 and "baseline" in run.text and "Traceback" not in run.text
    assert not jev_server.requests


def test_a_damaged_baseline_is_not_replaced_by_an_older_one(project):
    project.run(*RULE, SAVE)
    baselines(project)[0].with_name("0002_main.json").write_text("<<<<<<< HEAD")
    run = project.run(*RULE, COMPARE, SCORE)
    assert run.ret == 4 and "0002_main.json is not JSON" in run.text


def test_a_baseline_of_another_platform_is_named_by_its_path(project):
    project.run(*RULE, SAVE)
    baselines(project)[0].parent.rename(project.path / ".benchmarks/Darwin-CPython-3.13-64bit")
    path = ".benchmarks/Darwin-CPython-3.13-64bit/0001_main.json"
    assert path in project.run(*RULE, COMPARE, SCORE).text
    run = project.run(*RULE, f"{COMPARE}={path}", SCORE)
    assert (run.ret, verdicts(run)) == (0, {("rule", "score"): "pass"})


def test_a_run_cut_short_never_passes_and_is_not_saved(project):
    project.run(*RULE, SAVE)
    project.write("test_parity.py", PARITY + "    assert episode.seed != 1\n")
    run = fails_cleanly(project, *RULE, "-x", COMPARE, SCORE, row="parity rule", verdict="invalid")
    assert [run.row("rule")[key] for key in ("episodes", "planned", "finished")] == [2, 4, False]
    earlier = baselines(project)[0].read_bytes()
    assert "not saved" in project.run(*RULE, "-x", SAVE, f"--benchmark-json={baselines(project)[0]}").text
    assert [file.read_bytes() for file in baselines(project)] == [earlier]


@pytest.mark.parametrize("cut", [("--lf",), ("-k", "seed1"), ("test_parity.py::test_parity[rule-seed1]",)])
def test_a_part_of_a_row_is_not_saved_as_if_whole(project, cut):
    project.write("test_parity.py", PARITY + "    assert episode.seed != 1\n")
    project.run(*RULE)
    project.write("test_parity.py", PARITY)
    assert "not saved" in project.run(*RULE, *cut, SAVE, "--benchmark-json=part.json").text
    assert not baselines(project)
    fails_cleanly(project, *RULE, f"{COMPARE}=part.json", SCORE, row="parity rule", verdict="invalid")


def test_rules_reworded_in_the_settings_are_judged_by_the_baseline(project, jev_server):
    eight = ("--model=paid", "--s1a-episodes=8")
    project.run(*eight, SAVE)
    project.configure('[tool.s1a.scenarios.parity]\nrules = "Say what the number is not."')
    jev_server.respond = picking(lambda state, _: "even" if state["number"] % 2 else "odd")
    run = project.run(*eight, COMPARE, SCORE)
    assert (run.ret, verdicts(run)) == (1, {("paid", "score"): "regressed"}), run.text
    assert run.json["differences"][0]["conditions_changed"] == ["rules"] and not run.json["not_selected"]


SIZES = PARITY.replace("@pytest.mark.s1a", '@pytest.mark.parametrize("size", [1, 2])\n@pytest.mark.s1a').replace(
    "environment):\n    episode", "environment, size):\n    environment.number *= size\n    episode"
)


def test_one_variant_against_another_in_one_run_or_in_two(project, capsys):
    project.write("test_parity.py", SIZES)
    run = project.run("--model=first", "--s1a-against=1", SCORE)
    assert [(check["variant"], check["verdict"]) for check in run.json["gate"]] == [("2", "regressed")], run.text
    one, two = (run.row("first", variant=variant)["job_dir"] for variant in "12")
    assert (main(["compare", one, two, "--against=1"]), main(["compare", two, one, "--against=parity[2]"])) == (1, 0)
    assert main(["compare", one, two, "--against=2"]) == 2 and "isn't in A" in capsys.readouterr().err


def test_rows_are_grouped_by_a_parameter_or_a_setting(project):
    project.write("test_parity.py", SIZES)
    run = project.run(*RULE, SAVE, "--benchmark-group-by=param:size,param:max_steps,param:absent")
    assert run.ret == 0 and all(f"size={size} max_steps=50 absent=None" in run.text for size in (1, 2)), run.text


CUT_OFF = chat_reply(text="")
CUT_OFF["choices"][0]["finish_reason"] = "length"
RERUNS = ("-p", "rerunfailures", "--reruns=2")


def test_a_retry_takes_the_place_of_an_error(project, jev_server):
    answer = jev_server.respond
    jev_server.respond = lambda request: Raw(500) if len(jev_server.requests) == 2 else answer(request)
    run = project.run(*PAID, "--s1a-http=live", *RERUNS)
    assert [run.row("paid")[key] for key in ("episodes", "errors", "score")] == [4, 0, 1], run.text
    assert len(run.episodes) == 4 and "were rerun" in run.text


def test_a_retry_never_takes_the_place_of_a_wrong_answer(project, jev_server):
    project.write("test_parity.py", PARITY + "    assert episode.score\n")
    answer, wrong = jev_server.respond, picking(lambda state, _: "even" if state["number"] % 2 else "odd")
    jev_server.respond = lambda request: (wrong if len(jev_server.requests) == 2 else answer)(request)
    run = project.run(*PAID, "--s1a-http=live", *RERUNS)
    assert (len(jev_server.requests), len(run.episodes), run.row("paid")["score"]) == (5, 4, 0.75), run.text


@pytest.mark.parametrize("fault", [Raw(429, "slow down", {"Retry-After": "3600"}), CUT_OFF], ids=["limited", "cut off"])
def test_a_chat_model_whose_calls_failed_is_no_measure_and_no_baseline(project, jev_server, chat_server, fault):
    project.use_chat(chat_server)
    right = acting(lambda view: parity_of(view["state"]))
    # It fails where the decision model is wrong, so that the two would look alike.
    chat_server.respond = lambda request: fault if is_hard(request) else right(request)
    jev_server.respond = picking(lambda state, _: "even" if state["number"] % 4 == 1 else parity_of(state))
    both = ("--model=llm,paid", "--s1a-against=llm", "--s1a-compare-fail=score:0.2", "--s1a-strict", SAVE)
    run = fails_cleanly(project, *both, row="parity paid", verdict="invalid")
    assert run.row("llm")["score"] == run.row("paid")["score"] == 1 - run.row("llm")["unanswered"] / 20
    assert "the verdict depends on them" in run.json["gate"][0]["reason"]
    assert "not saved as a baseline, because parity llm" in run.text and not baselines(project)


def is_hard(request):
    return int(re.search(r"number\D+(\d+)", str(request["messages"][1:]))[1]) % 4 == 1


def test_fewer_seeds_than_the_baseline_never_pass(project):
    project.run(*RULE, SAVE)
    fails_cleanly(project, *RULE, "-k", "not seed3", COMPARE, SCORE, row="parity rule", verdict="invalid")


@pytest.mark.parametrize("gate", [SCORE, TIME])
def test_a_skipped_row_never_passes(project, gate):
    both = ("--model=rule,first", "--s1a-episodes=2")
    project.run(*both, SAVE)
    project.write("test_parity.py", PARITY.replace(", rule=Guess.parity", ""))
    fails_cleanly(project, *both, COMPARE, gate, row="parity rule", verdict="invalid")


@pytest.mark.parametrize("gate", [SCORE, TIME])
@pytest.mark.parametrize("selection", [("--model=first", "--s1a-episodes=1"), ("-k", "plain"), ("-k", "nothing")])
def test_a_run_that_compared_nothing_never_passes(project, gate, selection):
    project.write("test_plain.py", "def test_plain(): pass")
    project.run(*RULE, SAVE)
    run = project.run(*selection, COMPARE, gate)
    assert run.ret == 1 and "compared nothing" in run.text


def test_one_model_against_another_needs_no_baseline(project):
    project.write("test_parity.py", PARITY.replace("randrange(100)", "randrange(0, 100, 2)"))
    run = project.run("--model=first,rule,paid", "--s1a-episodes=6", "--s1a-against=rule", SCORE)
    assert verdicts(run) == {("first", "score"): "regressed", ("paid", "score"): "inconclusive"}, run.text
    assert run.ret == 1 and run.row("first")["versus"]["model"] == "rule"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--s1a-compare-fail=score"], "such as score:0.05"),
        (["--s1a-against=rul"], 'Did you mean "rule"'),
        (["--s1a-against=rule", "--model=rule", SCORE], "no model to judge"),
        (["--s1a-strict"], "no gate"),
    ],
)
def test_a_gate_that_makes_no_sense_is_refused(project, args, message):
    run = project.run(*args)
    assert run.ret == 4 and message in run.text


def test_comparing_alone_prints_the_differences_and_fails_nothing(project):
    project.run(*RULE, SAVE)
    project.write("test_parity.py", ALWAYS_ODD)
    run = project.run(*RULE, COMPARE)
    assert run.ret == 0 and "score 1 -> 0.75 (-0.25); steps 1, unchanged; cost 0, unchanged" in run.text
    (change,) = run.json["differences"][0]["changed"]
    assert change.items() >= {"sample": "3", "baseline": 1.0, "value": 0.0, "departs_at_step": 1}.items()
