"""Each way in which a figure could flatter."""

import random
from dataclasses import replace

import pytest

from pytest_s1a.audit import report
from pytest_s1a.audit.figures import Audit, JudgedCall, Shares, SiteAudit


def calls(count, handling="answered", *, agrees=True, certainty=0.9, name="", **more):
    more = {"logged": None, **more}
    return [
        JudgedCall(
            f"{name}{handling}{agrees}{certainty}{n}",
            handling,
            **{**more, "logged": more["logged"] or "ab"[n % 2]},
            agrees=agrees,
            certainty=certainty,
        )
        for n in range(count)
    ]


def site(judged, name="route"):
    return SiteAudit(name, name, "labels", len(judged), 1.0, None, Shares(1.0), 0.02, judged=judged)


def audit(*sites):
    return Audit(0.02, sites, Shares(1.0), sum(one.calls for one in sites), model="jev")


def test_the_threshold_keeps_the_sure_calls():
    found = site(calls(700) + calls(200, certainty=0.6) + calls(100, agrees=False, certainty=0.6))
    assert (found.escalate_below, found.agreement, found.replaceable.calls, found.changed) == (0.9, 0.9, 0.7, 0)
    assert [(point.replaced, point.loss) for point in found.curve()] == [(0.7, 0), (1, 0.1)]


def test_failed_calls_neither_agree_nor_dilute_the_loss():
    answered = calls(970) + calls(30, agrees=False)
    found = site(answered + calls(3000, "failed", agrees=False))
    assert found.escalate_below is None and found.agreement == 970 / 4000
    assert site(answered + calls(3000, "unasked")).escalate_below is not None
    assert site(calls(500) + calls(500, "failed", agrees=False)).replaceable.calls == 0.5


def test_many_calls_of_few_conversations_give_no_threshold():
    found = site(calls(20) * 100)
    assert found.escalate_below is None and found.agreement_ci95[0] < 0.85
    assert "20 conversations can't show the margin; about 170" in report.reason(found, audit(found))


def test_a_decision_that_leaves_a_chat_call_saves_nothing_and_changes_nothing():
    assert site(calls(1000, "passed")).escalate_below is None
    assert site(calls(500) + calls(500, "passed")).replaceable.calls == 0.5
    assert site(calls(900) + calls(100, "passed", agrees=False)).changed == 0


def test_savings_are_net_of_every_request_to_the_decision_model():
    prices = {"dollars": 0.2, "chat_dollars": 1.0, "seconds": 3.0, "chat_seconds": 2.0}
    taken = site(calls(500, **prices) + calls(500, agrees=False, certainty=0.5, **prices))
    refused = site(calls(1000, agrees=False, name="other", **prices), "other")
    assert taken.replaceable == pytest.approx((0.5, 0.3, -1.0))
    assert audit(taken, refused).replaceable == pytest.approx((0.25, 0.15, -0.5))
    assert "saves 15% of the dollars and adds 50% to the seconds" in report.answer(audit(taken, refused))


def test_an_unknown_price_of_the_decision_model_makes_the_saving_unknown():
    unknown = {"chat_dollars": 1.0, "dollars": None}
    assert site(calls(500, chat_dollars=1.0) + calls(1, name="odd", **unknown)).replaceable.dollars is None


def test_a_constant_answer_within_the_margin_is_exposed():
    found = site(calls(1990, logged="fine") + calls(10, agrees=False, logged="fraud"))
    assert found.replaceable.calls == 1 and found.constant_agreement == found.agreement
    said = " ".join(report.caveats(audit(found)))
    assert '100% of the answers other than "fine" would change' in said and "would agree as often" in said


def test_no_share_is_rounded_up():
    assert [report.gain(share) for share in (0.996, 0.29, 0.004, 0)] == ["99%", "29%", "<1%", "0%"]


def test_the_interval_covers_the_share_where_conversations_agree_within():
    rng, covered = random.Random(0), 0
    for _ in range(200):
        conversations = [(str(n), rng.random() < 0.8, rng.randint(1, 12)) for n in range(60)]
        judged = [
            JudgedCall(name, "answered", agrees=agrees) for name, agrees, size in conversations for _ in range(size)
        ]
        low, high = site(judged).agreement_ci95
        covered += low <= 0.8 <= high
    assert covered >= 188


@pytest.mark.parametrize(("changed", "verdict"), [(2, None), (5, "may be chance"), (40, "no longer holds")])
def test_a_saved_threshold_that_is_over_the_margin_is_named(changed, verdict):
    held = replace(site(calls(200 - changed) + calls(changed, agrees=False)), is_held=True, held_at=0.5)
    said = report.answer(audit(held))
    assert [one for one in ("may be chance", "no longer holds") if one in said] == [verdict] * bool(verdict)


def test_a_share_of_the_judged_calls_is_not_given_as_one_of_all():
    held = replace(site(calls(50)), calls=260, is_held=True, held_at=0.5)
    assert report.answer(audit(held)).startswith("100% of the 50 that were judged among your 260 chat calls")


def test_a_handful_of_calls_is_not_blamed_on_the_model():
    few = site(calls(3) + calls(2, agrees=False))
    assert report.reason(few, audit(few)) == "5 conversations can't show the margin"


def test_a_model_that_had_too_little_to_learn_from_says_nothing_of_a_larger_log():
    for judged in (calls(20, agrees=False) * 5, calls(10) + calls(10, agrees=False, certainty=0.5)):
        few = replace(site(judged), is_untrained=True)
        said = report.reason(few, audit(few))
        assert said == "too little to learn from in 20 conversations, and the margin takes at least 158"
    wrong = replace(site(calls(60, agrees=False)), is_untrained=True)
    assert "surest" not in report.reason(wrong, audit(wrong))
