"""The gate when the data changes: as tickets, each an episode, and as the cases of one episode."""

import random
from dataclasses import replace

import pytest

from pytest_s1a.analysis.gate import against_baseline, against_model
from pytest_s1a.analysis.margins import parse_margins
from pytest_s1a.analysis.rows import rows_of
from pytest_s1a.core.episode import Step
from pytest_s1a.report import comparison, verdicts
from tests.analysis.made import cases, tickets

DATA = {f"T-{n}": ("a", "a" if n % 5 else "b") for n in range(100)}  # every fifth is answered wrongly
HARD = [name for name, (label, key) in DATA.items() if key != label]
EASY = [name for name in DATA if name not in HARD]


@pytest.fixture(params=[tickets, cases])
def judge(request):
    def judge(before, after, *margins, strict=False, **more):
        rows = rows_of(request.param(after, **more)), rows_of(request.param(before))
        return against_baseline(*rows, parse_margins(margins or ["score:0.02"]), strict=strict)

    return judge


def words(gate):
    return [check.verdict for check in gate.checks]


def test_ten_added_one_removed_and_the_rest_reversed(judge):
    after = dict(reversed([*DATA.items()][1:])) | {f"N-{n}": ("a", "b") for n in range(10)}
    margins = ("score:0", "accuracy:0", "cost:1%", "steps:0", "errors:0")
    gate = judge(DATA, after, *margins)
    assert (words(gate), gate.checks[0].n, gate.failed) == (["pass"] * 5, 99, False)
    assert (
        "added: 10 samples (N-0, N-1, N-2, N-3, N-4, ...); removed: 1 sample (T-0)" in verdicts.terminal(gate, 200)[-2]
    )
    pair = gate.checks[0].pair
    (found,) = comparison.differences_json([pair.after], [pair.before])
    assert (len(found["added"]), found["removed"], found["relabelled"], found["changed"]) == (10, ["T-0#0"], [], [])
    strict = judge(DATA, after, strict=True)
    assert strict.failed and verdicts.failures(strict) == ["game jev: in the baseline, and removed: 1 sample (T-0)"]


def test_a_loss_shows_through_any_order_and_any_easy_new_rows(judge):
    after = [*(DATA | dict.fromkeys(EASY[:10], ("a", "b"))).items(), *((f"N-{n}", ("a", "a")) for n in range(60))]
    random.Random(0).shuffle(after)
    (check,) = judge(DATA, dict(after)).checks
    assert (check.verdict, check.baseline, check.value) == ("regressed", 0.8, 0.7)


@pytest.mark.parametrize(("kept", "verdict"), [(0, "invalid"), (50, "invalid"), (51, "pass")])
def test_too_small_an_overlap(judge, kept, verdict):
    assert words(judge(DATA, dict([*DATA.items()][:kept]) | {"new": ("a", "a")})) == [verdict]


@pytest.mark.parametrize(("names", "now"), [(HARD, ("b", "b")), (EASY[:20], ("b", "a"))])
def test_new_labels_alone_are_neither_a_gain_nor_a_loss(judge, names, now):
    gate = judge(DATA, DATA | dict.fromkeys(names, now), "score:0", "accuracy:0", strict=True)
    assert not gate.failed and all(check.baseline == check.value for check in gate.checks)
    assert len(gate.checks[0].pair.match.relabelled) == 20


def test_labels_moved_to_a_worse_models_answers_buy_no_pass(judge):
    gate = judge(DATA, DATA | dict.fromkeys(EASY[:20], ("b", "b")))
    assert words(gate) == ["invalid"] and "regressed by the old labels of 20 samples" in verdicts.failures(gate)[0]


def test_relabelled_hard_rows_make_up_for_no_loss(judge):
    after = DATA | dict.fromkeys(HARD, ("b", "b")) | dict.fromkeys(EASY[:20], ("a", "b"))
    assert words(judge(DATA, after)) == ["regressed"]


def test_a_new_label_that_changes_how_far_a_game_goes():
    def ladder(label, steps):
        made = tickets(DATA | {"T-1": (label, "a")})
        trajectory = (*made[1].trajectory, *(Step(n, {}, "a", 0, expected="a") for n in range(steps)))
        made[1] = replace(made[1], trajectory=trajectory, steps=len(trajectory), samples={"1": 100.0 * steps})
        return rows_of(made)

    gate = against_baseline(ladder("b", 0), ladder("a", 5), parse_margins(["score:0", "steps:0"]))
    assert words(gate) == ["pass", "pass"]


def test_copies_of_one_text_may_change_places():
    def copies(*labels):
        made = tickets({str(n): (label, "a") for n, label in enumerate(labels)}, cassette="one")
        return rows_of(replace(one, identities={str(one.seed): "same"}) for one in made)

    (check,) = against_baseline(copies("b", "a"), copies("a", "b"), parse_margins(["score:0"])).checks
    assert (check.verdict, check.n, check.pair.match.relabelled) == ("pass", 2, ())


def test_samples_that_were_not_played_were_not_removed():
    before, after = rows_of(tickets(DATA)), tickets(DATA | {"new": ("a", "a")})
    sized = [replace(one, conditions=replace(one.conditions, data_size=101)) for one in after[:90]]
    for rows in (rows_of(tickets(DATA)[:90]), rows_of(sized)):
        assert (
            "lacks 10 of the baseline's 100"
            in verdicts.failures(against_baseline(rows, before, parse_margins(["score:0"])))[0]
        )


def test_fewer_cases_hide_no_dearer_ones_and_one_figure_of_other_cases_never_passes():
    fewer = dict([*DATA.items()][:60])
    rows = rows_of(cases(fewer, cost=0.0015)), rows_of(cases(DATA))
    assert words(against_baseline(*rows, parse_margins(["cost:10%", "correct:99"]))) == ["regressed", "inconclusive"]


def test_a_baseline_without_identities_pairs_by_seed_on_the_same_data_alone():
    before, margins = rows_of(replace(one, identities={}) for one in tickets(DATA)), parse_margins(["score:0"])
    assert words(against_baseline(rows_of(tickets(DATA)), before, margins)) == ["pass"]
    assert words(against_baseline(rows_of(tickets(dict(reversed(DATA.items())))), before, margins)) == ["invalid"]


QUEUES = {f"T-{n}": ("big", "big") for n in range(145)} | {f"S-{n}": ("small", "small") for n in range(5)}
COLLAPSED = QUEUES | {f"S-{n}": ("small", "big") for n in range(5)}


def test_a_collapsed_label_is_named_and_can_be_gated(judge):
    gate = judge(QUEUES, COLLAPSED, "score:0.05")
    assert not gate.failed and "recall collapsed: small 5/5 -> 0/5" in " ".join(verdicts.terminal(gate, 200))
    assert [found["label"] for found in verdicts.as_json(gate)["collapsed"]] == ["small"]
    each = judge(QUEUES, COLLAPSED, "recall.*:0.1")
    assert [(c.margin.metric, c.verdict) for c in each.checks] == [
        ("recall.big", "pass"),
        ("recall.small", "regressed"),
    ]
    assert 'Did you mean "recall.small"' in verdicts.failures(judge(QUEUES, COLLAPSED, "recall.smal:0.1"))[0]


def test_one_label_against_another_model():
    rows = rows_of([*tickets(QUEUES, model="big"), *tickets(COLLAPSED)])
    (check,) = against_model(rows, "big", parse_margins(["recall.small:0.1"])).checks
    assert (check.verdict, check.n, check.p) == ("regressed", 5, pytest.approx(1 / 32))


def test_a_label_that_loses_all_of_five_fails_among_many_labels_too():
    rows = rows_of([*tickets(QUEUES, model="big"), *tickets(COLLAPSED)])
    checks = against_model(rows, "big", parse_margins(["score:0.2", "recall.*:0.2"])).checks
    assert {check.margin.metric: check.verdict for check in checks}["recall.small"] == "regressed"
