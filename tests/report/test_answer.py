import csv
import io
from dataclasses import replace

import pytest

from pytest_s1a.analysis.rows import rows_of
from pytest_s1a.report import report, table
from pytest_s1a.report.answer import sentences
from tests.analysis.made import CONDITIONS, agent_row, call, episode, row
from tests.analysis.test_tradeoff import chat, own
from tests.project import PARITY, parity_of
from tests.servers import acting, picking


def of_kind(kind, **settings):
    return replace(CONDITIONS, model={"kind": kind, **settings})


def llm(scores, **more):
    return row(scores, **{"model": "llm", "conditions": of_kind("llm"), "seconds": 2.4, "cost": 0.04} | more)


def test_better_worse_and_too_early():
    half = [0, 1] * 20
    assert sentences([llm(half), row([1] * 40)]) == [
        "On game, jev is better than llm: it scores 0.500 higher on 40 samples (95% interval +0.304 to +0.648). "
        "It is 12x faster and 40x cheaper."
    ]
    (worse,) = sentences([row(half, seconds=4.8, cost=0.12), llm([1] * 40)])
    assert "jev is worse than llm: it scores 0.500 lower" in worse and "2x slower and 3x dearer" in worse
    (open_,) = sentences([llm(half), row([1, *half[1:]])])
    assert "too early to tell whether jev is better or worse than llm: it scores 0.025 higher" in open_
    (few,) = sentences([llm([0] * 9), row([1] * 9)])
    assert "too early" in few and "too few for an interval" in few


def test_too_few_samples_for_an_interval_are_too_few_for_speed_and_price():
    (few,), (enough,) = (sentences([llm([1] * count), row([1] * count)]) for count in (9, 10))
    assert few.endswith("too few for an interval.") and enough.endswith("It is 12x faster and 40x cheaper.")


def test_only_shared_samples_count():
    (said,) = sentences([llm([1] * 20 + [0] * 80), row([1] * 20)])
    assert "too early" in said and "the same on 20 samples" in said


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [
        (None, 0.04, "dollars are unknown"),
        (0.0, None, "dollars are unknown"),
        (0.0, 0.04, "$0 an episode against $0.04"),
    ],
)
def test_dollars_without_a_ratio(ours, theirs, words):
    (said,) = sentences([llm([1] * 20, cost=theirs), row([1] * 20, cost=ours)])
    assert words in said and "cheaper" not in said


def test_a_sentence_needs_a_decision_model_and_a_chat_model_on_one_task():
    jev, rule = row([1] * 20), row([1] * 20, model="rule", conditions=of_kind("rule"))
    reworded = replace(of_kind("llm"), settings={"rules": "Pick another."})
    for others in (
        [rule],
        [llm([1] * 20, scenario="other")],
        [llm([1], first_seed=50)],
    ):
        assert sentences([jev, *others]) == []
    assert (
        "no verdict on jev against llm: their runs differ in rules"
        in sentences([jev, llm([1], conditions=reworded)])[0]
    )


def test_a_hybrid_meets_the_chat_model_that_it_escalates_to_unless_another_is_named():
    hybrid = row([1] * 20, model="hybrid", conditions=of_kind("jev", escalate_below=0.8, chat="mini"))
    rows = [llm([1] * 20), llm([0] * 20, model="mini"), hybrid]
    assert "hybrid (escalate_below = 0.8) is better than mini" in sentences(rows)[0]
    assert "better or worse than llm" in sentences(rows, "llm")[0]


def silent(seed, **more):
    return episode(seed, 0.0, status="timeout", unanswered=(str(seed),), calls=(call(error="HTTP 429"),), **more)


def test_no_verdict_in_a_models_favour_where_the_chat_model_gave_no_answer():
    chat_model = {"model": "llm", "conditions": of_kind("llm"), "seconds": 60.0}
    (half,) = rows_of((silent if seed % 2 else episode)(seed, **chat_model) for seed in range(40))
    assert sentences([half, row([1] * 40)]) == [
        "On game, there is no verdict on jev: llm gave no answer on 20 of 40 samples, so fix that and run again."
    ]
    (worse,) = sentences([half, row([0] * 40)])
    assert "jev is worse" in worse and "no answer on 20" in worse and "faster" not in worse


def test_a_sample_that_was_never_reached_has_no_answer_either():
    cut_short = llm([0] * 20, partial=True, keys=())
    assert "no verdict on jev: llm gave no answer on 20" in sentences([cut_short, row([1] * 20)])[0]


def test_an_error_outside_the_model_is_not_held_against_it():
    broken = {"status": "error", "error_kind": "harness", "error": "score raised KeyError"}
    for rows in ([llm([1] * 20), row([0] * 20, **broken)], [llm([0] * 20, **broken), row([1] * 20)]):
        assert sentences(rows) == [
            "On game, there is no verdict on jev against llm: 20 harness errors; seed 0: score raised KeyError."
        ]


def test_a_model_that_fails_quickly_is_not_called_fast():
    (failing,) = rows_of((silent if seed % 2 else episode)(seed) for seed in range(40))
    (said,) = sentences([llm([1] * 40), failing])
    assert "no answer on 20 of them" in said and "faster" not in said and "cheaper" not in said


def test_no_verdict_on_a_decision_model_that_was_never_asked():
    rows = [llm([0] * 20), row([1] * 20, calls=(call(role="chat", purpose="answer"),))]
    assert sentences(rows) == ["On game, there is no verdict on jev against llm: its decision model was never asked."]
    assert "12x" not in "\n".join(table.terminal(rows, 200))


def test_the_answer_opens_with_how_few_turns_the_model_took():
    none, few, most = (sentences([llm([1] * 20), agent_row([1] * 20, decided)])[0] for decided in (0, 1, 3))
    assert none == "On game, there is no verdict on jev against llm: its decision model took none of 80 turns."
    assert few.startswith("On game, jev took only 20 of 80 turns, so its score is mostly the chat model's. It is too")
    assert most.startswith("On game, it is too early")


def test_two_chat_models_get_an_answer():
    rows = [llm([1] * 20), llm([0] * 20, model="mini", cost=0.004)]
    (said,) = sentences(rows)
    assert said.startswith("On game, mini is worse than llm: it scores 1.000 lower") and "10x cheaper" in said
    assert sentences(rows, "mini")[0].startswith("On game, llm is better than mini")


def test_two_variants_get_an_answer_and_many_only_on_request():
    rows = [llm([score] * 20, variant=name) for name, score in (("long", 1), ("short", 0), ("other", 0))]
    (said,) = sentences(rows[:2])
    assert said.startswith("With llm, game[short] is worse than game[long]: it scores 1.000 lower on 20 samples")
    assert sentences(rows) == []
    assert sentences(rows, "short")[0].startswith("With llm, game[long] is better than game[short]")


@pytest.mark.parametrize("kind", ["rule", "random", "first"])
def test_no_speed_up_is_printed_for_a_baseline(kind):
    rows = [llm([1] * 20), row([1] * 20, model="mine", conditions=of_kind(kind))]
    for ordered, ratio in ((rows, "12x"), (rows[::-1], "0.083x")):
        assert ratio not in "\n".join([*table.terminal(ordered, 200), *table.markdown(ordered)])
        assert [record["speedup"] for record in csv.DictReader(io.StringIO(table.as_csv(ordered)))] == ["", ""]
    assert report.run_json(rows, ok=True)["rows"][1]["versus"]["speedup"] == pytest.approx(12)
    assert "12x" in "\n".join(table.terminal([rows[0], row([1] * 20)], 200)[2:])


def test_two_stand_ins_are_compared_and_marked_with_their_curve_and_threshold():
    decided = [replace(own(n, *(0.93, True) if n % 4 else (0.6, False)), answered_by="small") for n in range(200)]
    chatted = [replace(chat(n, True), answered_by="large", conditions=of_kind("llm")) for n in range(200)]
    rows = rows_of(replace(one, source="stand-in") for one in (*chatted, *decided))
    said, legend = sentences(rows)
    assert legend.startswith("* A stand-in answered") and legend.endswith(": large for llm, small for jev.")
    assert said.startswith("On game, jev* is worse than llm*")
    assert said.endswith(
        "It is 9.2x faster and 10x cheaper. With escalate_below = 0.9 it would keep 75% of the decisions and stay "
        "within 2 points of the accuracy of llm*, and then be 2.8x faster."
    )
    lines = table.terminal(rows, 400)
    assert lines[0] == table.markdown(rows)[0].replace("\\", "") == said
    assert "as a hybrid with llm*" in "\n".join(lines) and "\n".join(lines).count("stand-in") == 1


def test_a_run_opens_with_the_answer(project, jev_server, chat_server):
    jev_server.respond = picking(parity_of)
    chat_server.respond = acting(lambda view: "odd")
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    project.write("test_parity.py", PARITY)
    lines = [line for line in project.run("--model=rule,llm,jev").text.splitlines() if line]
    first = lines[next(n for n, line in enumerate(lines) if "= s1a =" in line) + 1]
    assert first.startswith("On parity, jev† is better than llm")


def test_a_hybrid_that_hands_on_every_turn_says_so():
    chat_call = call(role="chat")
    rows = [llm([1] * 20, calls=(chat_call,) * 2), row([1] * 20, calls=(call(), chat_call) * 2)]
    assert "It still makes 2 chat calls an episode, against 2." in sentences(rows)[0]
