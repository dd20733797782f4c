from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.analysis.gate import against_baseline, against_model
from pytest_s1a.analysis.margins import Margin, parse_margins, parse_time_limits
from pytest_s1a.analysis.rows import Row, rows_of
from pytest_s1a.core.episode import RowKey, Step
from pytest_s1a.core.errors import SetupError
from pytest_s1a.report import verdicts
from pytest_s1a.report.verdicts import failures
from tests.analysis.made import CONDITIONS, agent_row, call, episode, row, with_outcome

GOOD = [1] * 100


def check(before, after, margin="score:0.05"):
    (only,) = against_baseline([after], [before] if before else [], parse_margins([margin])).checks
    return only


def timed(before, after, limit="median:20%"):
    (only,) = against_baseline([after], [before], [], parse_time_limits([limit])).checks
    return only


@pytest.mark.parametrize(
    ("text", "margin"),
    [
        ("score:0.05", Margin("score", 0.05)),
        (" Cost: 2.5 % ", Margin("cost", 2.5, percent=True)),
        ("regret:.01:LOWER", Margin("regret", 0.01, direction="lower")),
        ("accuracy.type.choice:1e-2", Margin("accuracy.type.choice", 0.01)),
    ],
)
def test_margins(text, margin):
    assert parse_margins([text]) == [margin]


@pytest.mark.parametrize(
    "text",
    [
        "score",
        "score:",
        ":1",
        "score:-1",
        "score:nan",
        "score:0,05",
        "score:1,cost:2",
        "x:1:up",
        "median:5%",
        "cost:1:higher",
    ],
)
def test_a_bad_margin_is_named(text):
    with pytest.raises(SetupError, match="--s1a-compare-fail="):
        parse_margins([text])


@given(st.text() | st.from_regex(r"[a-z]{1,5}:[0-9.e%]{1,6}(:lower)?", fullmatch=True))
def test_any_text_is_a_margin_from_zero_or_one_message(text):
    try:
        (margin,) = parse_margins([text])
    except SetupError as error:
        assert "\n" not in str(error)
    else:
        assert 0 <= margin.amount < float("inf")


@pytest.mark.parametrize(("lost", "verdict"), [(0, "pass"), (5, "pass"), (6, "regressed")])
def test_without_a_live_call_the_mean_alone_decides(lost, verdict):
    assert check(row(GOOD), row([0] * lost + [1] * (100 - lost))).verdict == verdict


def test_a_percentage_is_of_the_baselines_size_even_below_zero():
    before = row([-1, 0])
    assert check(before, row([-1, -0.09]), "score:10%").verdict == "pass"
    assert check(before, row([-1, -0.11]), "score:10%").verdict == "regressed"


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [(GOOD, "pass"), ([0] * 4 + [1] * 96, "inconclusive"), ([0] * 20 + [1] * 80, "regressed")],
)
def test_a_live_run_is_tested(scores, verdict):
    assert check(row(GOOD), row(scores, source="live")).verdict == verdict


def test_inconclusive_says_what_would_settle_it_and_fails_only_a_strict_gate():
    rows, margins = ([row([1] * 20, source="live")], [row([1] * 20)]), parse_margins(["score:0.05"])
    lenient, strict = (against_baseline(*rows, margins, strict=strict) for strict in (False, True))
    assert "about 56 episodes" in verdicts.reason(lenient.checks[0])
    assert not failures(lenient)
    assert "game jev: score:0.05 inconclusive" in failures(strict)[0]


def test_a_fall_beyond_the_margin_fails_although_it_could_be_chance():
    gate = against_baseline([row([0] * 3, source="live")], [row([1] * 3)], parse_margins(["score:0.05"]))
    (failure,) = failures(gate)
    assert "inconclusive: 1 -> 0 (-1), beyond the margin of 0.05, though chance isn't ruled out: about 5" in failure
    allowing = replace(gate, allows_inconclusive=True)
    assert not allowing.failed and "found no regression" not in " ".join(verdicts.terminal(allowing, 200))
    clear = against_baseline([row([0] * 9, source="live")], [row([1] * 9)], parse_margins(["score:0.05"]))
    assert replace(clear, allows_inconclusive=True).failed


def test_an_outage_does_not_hide_a_fall_beyond_the_margin():
    before = with_outcome(row([0, 1, 1, 1]), 0, unanswered=("0",))
    gate = against_baseline([row([0, 1, 1, 1], source="live")], [before], parse_margins(["score:0.05"]))
    assert "inconclusive: the baseline left 1 sample unanswered" in failures(gate)[0]


def test_one_figure_that_fell_beyond_the_margin_fails():
    before, same, worse = (asked(right, source="live") for right in (9, 9, 2))
    assert [against_baseline(after, before, parse_margins(["correct:1"])).failed for after in (same, worse)] == [
        False,
        True,
    ]


def test_another_recording_gets_the_verdict_that_it_got_live():
    before, noisy = row([1, 0] * 20), [0, 0] * 4 + [1, 1] + [1, 0] * 15
    live, replayed = row(noisy, source="live", cassette="anew"), row(noisy, cassette="anew")
    assert check(before, live).verdict == check(before, replayed).verdict == "inconclusive"
    assert check(before, row(noisy)).verdict == "regressed"


def test_reworded_rules_meet_the_baselines_row():
    margins = parse_margins(["score:0"])
    for old, new in (("", "rules=1a2b"), ("rules=1a2b,size=5", "rules=3c4d,size=5"), ("rules=1a2b", "")):
        gate = against_baseline([row([0, 1], variant=new)], [row([1, 1], variant=old)], margins)
        assert ([found.verdict for found in gate.checks], gate.unselected) == (["regressed"], ())
    assert check(row([1], variant="size=4"), row([1], variant="rules=1a2b,size=5")).verdict == "new"


@pytest.mark.parametrize(("name", "judged", "verdict"), [("game", "short", "regressed"), ("game[short]", "", "pass")])
def test_two_variants_meet_model_by_model(name, judged, verdict):
    rows = [row([right] * 20, variant=v, model=m) for v, right in (("", 1), ("short", 0)) for m in ("jev", "laya")]
    checks = against_model(rows, name, parse_margins(["score:0.05"])).checks
    assert [(c.pair.before.key.model, *c.row.key[1:], c.verdict) for c in checks] == [
        (model, judged, model, verdict) for model in ("jev", "laya")
    ]


def test_a_comparison_of_half_a_row_or_less_never_passes():
    assert [check(row([1] * size), row(GOOD)).verdict for size in (2, 50, 51)] == ["invalid", "invalid", "pass"]
    assert "only 2 of 100 samples" in verdicts.reason(check(row([1, 1]), row(GOOD)))
    assert check(row([1, 1]), row([0] * 100)).verdict == "regressed"
    cut = [replace(row(GOOD, model=model), deselected=frozenset(range(100, 300))) for model in ("llm", "jev")]
    assert against_model(cut, "llm", parse_margins(["score:0.05"])).checks[0].verdict == "invalid"


def test_a_decision_model_that_was_never_asked_is_invalid():
    chat = {"calls": (call(role="chat"),)}
    llm = row(GOOD, model="llm", conditions=replace(CONDITIONS, model={"kind": "llm"}), **chat)
    found = [against_model([llm, jev], "llm", parse_margins(["score:0.05"])) for jev in (row(GOOD, **chat), row(GOOD))]
    assert [gate.checks[0].verdict for gate in found] == ["invalid", "pass"]
    assert "jev was never asked" in failures(found[0])[0]


ESCALATED = {"trajectory": (Step("state", {"a": None}, "a", 1, by="chat"),), "calls": (call(), call(role="chat"))}


@pytest.mark.parametrize("idle", [agent_row(GOOD, decided=0), row(GOOD, **ESCALATED)], ids=["an agent", "play"])
def test_a_decision_model_that_took_no_turn_passes_no_gate(idle):
    llm = row(GOOD, model="llm", conditions=replace(CONDITIONS, model={"kind": "llm"}), **ESCALATED)
    (failure,) = failures(against_model([llm, idle], "llm", parse_margins(["score:0.05"])))
    assert "invalid: jev took none of" in failure
    assert [check(before, idle).verdict for before in (row(GOOD), idle)] == ["invalid", "invalid"]
    assert check(llm, llm).verdict == "pass"


def test_a_pass_says_how_few_turns_the_model_took():
    found = check(agent_row(GOOD, decided=1), agent_row(GOOD, decided=1))
    assert found.verdict == "pass" and "jev took only 100 of 400 turns" in verdicts.reason(found)


def test_all_rows_share_the_five_percent():
    worse = row([0] * 6 + [1] * 14, source="live")  # p = 1/64
    others = [row([1] * 20, source="live", scenario=f"other{n}") for n in range(4)]
    assert check(row([1] * 20), worse).verdict == "regressed"
    gate = against_baseline([worse, *others], [row([1] * 20), *others], parse_margins(["score:0.05"]))
    assert gate.checks[0].verdict == "inconclusive"


FLAWS = {
    "lacks 1 of the baseline's 20": lambda good: replace(good, outcomes=good.outcomes[1:]),
    "skipped: no rule": lambda good: Row(good.key, skipped={0: "no rule"}),
    "skipped 1 of 21": lambda good: replace(good, skipped={20: "no screen"}),
    "unfinished": lambda good: replace(good, missing={20: "stopped"}),
    "partial": lambda good: with_outcome(good, 0, partial=True),
    "harness error": lambda good: with_outcome(good, 3, error_kind="harness", error="no cassette"),
    "input data": lambda good: replace(good, conditions=replace(CONDITIONS, data_sha256="other")),
    "stand-in": lambda good: row([1] * 20, source="stand-in"),
}


@pytest.mark.parametrize("reason", FLAWS)
def test_what_cannot_be_compared_is_invalid(reason):
    good = row([1] * 20)
    for found in (check(good, FLAWS[reason](good)), timed(good, FLAWS[reason](good))):
        assert found.verdict == "invalid"
        assert reason in verdicts.reason(found)


@pytest.mark.parametrize("reason", ["unfinished", "partial", "harness error", "stand-in"])
def test_a_flawed_baseline_is_no_measure(reason):
    assert check(FLAWS[reason](row([1] * 20)), row([1] * 20)).verdict == "invalid"


def test_a_skipped_row_is_invalid_even_when_new_and_for_a_metric_it_never_showed():
    assert check(None, Row(RowKey("game", "", "rule"), skipped={0: "no rule"}), "regret:0").verdict == "invalid"


def test_an_unknown_cost_is_invalid_on_either_side():
    known, unknown = row(GOOD), with_outcome(row(GOOD), 7, cost_usd=None)
    assert {check(a, b, "cost:10%").verdict for a, b in ((known, unknown), (unknown, known))} == {"invalid"}


def test_an_extra_call_fails_cost_and_calls_even_from_nothing():
    twice = row(GOOD, calls=(call(), call()))
    assert check(row(GOOD), twice, "cost:10%").verdict == "regressed"
    assert check(row(GOOD), twice, "calls:0").verdict == "regressed"
    assert check(row(GOOD, cost=0.0), row(GOOD), "cost:10%").verdict == "regressed"
    assert check(row(GOOD, cost=0.0), row(GOOD, cost=0.0), "cost:10%").verdict == "pass"


def test_errors_are_a_plain_count_also_live():
    failing = with_outcome(row(GOOD, source="live"), 0, status="error", error_kind="model")
    assert check(row(GOOD), failing, "errors:0").verdict == "regressed"
    assert check(row(GOOD), failing, "errors:1").verdict == "pass"


def test_an_errors_margin_excuses_no_errors_in_a_row_that_it_cannot_compare():
    broken = row(GOOD, model="new", status="error", error_kind="model")
    margins = parse_margins(["errors:2"])
    assert "100 errors" in failures(against_baseline([row(GOOD), broken], [row(GOOD)], margins))[0]
    assert "100 errors" in failures(against_model([broken, row(GOOD)], "new", margins))[0]


def test_a_metrics_direction_comes_from_the_flag_the_scenario_or_the_package():
    def pair(name, **more):
        return row(GOOD, metrics={name: 0.1}, **more), row(GOOD, metrics={name: 0.3}, **more)

    declared = pair("regret", conditions=replace(CONDITIONS, directions={"regret": "lower"}))
    assert check(*declared, "regret:0.1").verdict == "regressed"
    assert check(*declared, "regret:0.1:higher").verdict == "pass"
    assert check(*pair("p95_ms"), "p95_ms:0.1").verdict == "regressed"
    assert check(*pair("recall"), "recall:0.1").verdict == "pass"
    unknown = check(*pair("luck"), "luck:0.1")
    assert unknown.verdict == "invalid"
    assert "luck:0.1:lower" in verdicts.reason(unknown)


def test_a_metric_that_went_missing_is_invalid():
    before = row(GOOD, metrics={"recall": 1.0})
    assert check(before, with_outcome(before, 0, metrics={"recall": None}), "recall:0").verdict == "invalid"
    assert check(before, row(GOOD), "recall:0").verdict == "invalid"


def test_a_metric_leaves_other_scenarios_alone_and_a_misspelt_one_fails():
    rows = [row(GOOD, metrics={"recall": 1.0}), row(GOOD, scenario="other")]
    gate = against_baseline(rows, rows, parse_margins(["recall:0", "recal:0"]))
    assert [(c.row.key.scenario, c.verdict) for c in gate.checks] == [("game", "pass")]
    assert 'Did you mean "recall"' in failures(gate)[0]


def test_a_gate_that_compared_nothing_fails():
    margins = parse_margins(["score:0"])
    assert "compared nothing" in failures(against_baseline([], [row(GOOD)], margins))[0]
    assert "compared nothing" in failures(against_baseline([row(GOOD, model="new")], [row(GOOD)], margins))[0]
    assert "compared nothing" in failures(against_model([row(GOOD)], "jev", margins))[0]


def test_new_and_unselected_rows_fail_only_a_strict_gate():
    arguments = [row(GOOD), row(GOOD, model="new")], [row(GOOD), row(GOOD, model="old")], parse_margins(["score:0"])
    assert not failures(against_baseline(*arguments))
    assert [line.split(":")[0] for line in failures(against_baseline(*arguments, strict=True))] == [
        "game new",
        "game old",
    ]


def test_against_a_model_even_a_replay_is_tested():
    rows = [row([1] * 20, model="llm"), row([0] * 2 + [1] * 18)]
    assert against_model(rows, "llm", parse_margins(["score:0.05"])).checks[0].verdict == "inconclusive"


def test_a_stand_in_may_face_another_kind_of_model_but_not_its_own():
    stand_in, margins = row([0] * 20, source="stand-in"), parse_margins(["score:0.05"])
    rule = row([1] * 20, model="rule", conditions=replace(CONDITIONS, model={"kind": "rule"}))
    assert failures(against_model([rule, stand_in], "rule", margins))[0].startswith(
        "game jev (stand-in): score:0.05 reg"
    )
    assert against_model([row([1] * 20, model="jev:2"), stand_in], "jev:2", margins).checks[0].verdict == "invalid"


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(0.2, 0.23, "pass"), (0.2, 0.25, "regressed"), (0.005, 0.029, "pass"), (0.005, 0.031, "regressed")],
)
def test_the_timing_gate_ignores_under_25_ms(before, after, verdict):
    assert timed(row(GOOD, seconds=before), row(GOOD, seconds=after)).verdict == verdict


def test_the_timing_gate_ignores_new_recordings_latency_and_nothing_else():
    slow_model = {"seconds": 1.1, "calls": (call(seconds=1.0),)}
    assert timed(row(GOOD), row(GOOD, cassette="anew", **slow_model)).verdict == "pass"
    assert timed(row(GOOD), row(GOOD, cassette="anew", **slow_model | {"seconds": 1.3})).verdict == "regressed"
    assert timed(row(GOOD), row(GOOD, source="live", **slow_model)).verdict == "regressed"


@pytest.mark.parametrize(("size", "too_small"), [(55, True), (56, False)])
def test_inconclusive_says_when_the_data_is_too_small_to_settle_it(size, too_small):
    before = row([1] * 20)
    after = row([1] * 20, source="live", conditions=replace(before.conditions, data_size=size))
    assert (f"the data holds only {size}" in verdicts.reason(check(before, after, "score:0.05"))) == too_small


def asked(*correct, cases="the same", source="replay"):
    """A row of `evaluate`: an episode for each count of right answers."""
    episodes = [
        episode(
            seed,
            source=source,
            samples={f"{'' if cases == 'the same' else seed}/{n}": float(n < right) for n in range(10)},
            metrics={"correct": right},
        )
        for seed, right in enumerate(correct)
    ]
    return rows_of(episodes)


@pytest.mark.parametrize("cases", ["the same", "their own"])
@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [([5, 5], [0, 0, 10], "regressed"), ([5, 5], [5, 5, 0], "pass"), ([5, 5], [9], "invalid")],
)
def test_a_metric_of_cases_is_compared_on_the_baselines_seeds(cases, before, after, verdict):
    gate = against_baseline(asked(*after, cases=cases), asked(*before, cases=cases), parse_margins(["correct:0"]))
    assert [check.verdict for check in gate.checks] == [verdict]


@pytest.mark.parametrize(("cases", "verdict"), [("the same", "inconclusive"), ("their own", "regressed")])
def test_live_episodes_are_evidence_only_with_cases_of_their_own(cases, verdict):
    before, after = (asked(*[right] * 10, cases=cases, source="live") for right in (5, 4))
    assert [check.verdict for check in against_baseline(after, before, parse_margins(["correct:0"])).checks] == [
        verdict
    ]
