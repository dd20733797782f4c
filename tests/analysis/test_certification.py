import random
from collections import Counter

import pytest

from pytest_s1a.analysis.certification import NEVER_KEPT, Decision, certify

YES, NO = ("label", "Yes"), ("label", "No")


def guard(chance_of_yes, is_yes, number):
    logged, other = (YES, NO) if is_yes else (NO, YES)
    taken, left = (YES, NO) if chance_of_yes > 0.5 else (NO, YES)
    certainty = max(chance_of_yes, 1 - chance_of_yes)
    lost = [logged] * (taken == other)
    return Decision(certainty, len(lost), str(number), [logged], lost, {left: 1 - certainty})


def guarded(seed, count=1500, rare=15):
    rng = random.Random(seed)
    return [guard(rng.random() ** (2 if n < rare else 300), n < rare, n) for n in range(count)]


def kept(cutoffs, decisions):
    return [one for one in decisions if cutoffs.keep(one.certainty, one.rivals)]


def test_a_rare_label_is_protected_on_new_calls_too():
    lost = []
    for seed in range(40):
        cutoffs = certify(guarded(seed), 0.02).cutoffs
        assert len(kept(cutoffs, guarded(seed))) > 1300
        lost.append(sum(one.loss for one in kept(cutoffs, guarded(seed + 100, 200, 200))) / 200)
    assert sum(lost) / len(lost) < 0.2 + 0.03  # twice the standard error; with no cut, 0.7 are lost


def test_only_the_calls_that_may_be_the_label_are_passed():
    unsure_of_another = [Decision(0.6, 0, f"b{n}", [NO], [], {("label", "Maybe"): 0.4}) for n in range(500)]
    decisions = guarded(0) + unsure_of_another
    _, cutoffs, harmed = certify(decisions, 0.02)
    assert harmed == list(cutoffs.escalate_from) == [YES] and len(kept(cutoffs, unsure_of_another)) == 500


def test_without_probabilities_for_the_label_the_threshold_rises():
    decisions = [one._replace(rivals={}) for one in guarded(0)]
    search, cutoffs, _ = certify(decisions, 0.02)
    assert cutoffs.escalate_below > search.threshold.escalate_below and not cutoffs.escalate_from
    assert certify([one._replace(certainty=1.0) for one in decisions], 0.02).cutoffs is None


@pytest.mark.parametrize("seed", range(30))
def test_no_label_with_ten_calls_loses_over_a_fifth(seed):
    rng = random.Random(seed)
    labels = [("label", str(n)) for n in range(8)]
    decisions = []
    for number, label in enumerate(rng.choices(labels, [2**n for n in range(8)], k=600)):
        weights = {one: rng.random() ** 8 + (one == label) * rng.uniform(0, 1 + int(label[1]) ** 2) for one in labels}
        chances = {one: round(weight / sum(weights.values()), 2) for one, weight in weights.items()}
        taken = max(chances, key=chances.get)
        lost = [label] * (taken != label)
        decisions.append(Decision(chances.pop(taken), len(lost), str(number), [label], lost, chances))
    cutoffs = certify(decisions, 0.1).cutoffs
    calls = Counter(label for one in decisions for label in one.labels)
    lost = Counter(label for one in kept(cutoffs, decisions) for label in one.lost)
    assert all(5 * lost[label] <= count for label, count in calls.items() if count >= 10)


@pytest.mark.parametrize(("right", "has_cutoffs"), [(10, False), (40, True)])
def test_a_site_that_is_wrong_on_most_of_what_it_takes_gets_no_threshold(right, has_cutoffs):
    taken = [Decision(0.9, int(n >= right), str(n), [], [], {}) for n in range(right + 25)]
    passed = [Decision(NEVER_KEPT, 0, f"p{n}", [], [], {}) for n in range(1000)]
    search, cutoffs, _ = certify(taken + passed, 0.05)
    assert search.threshold and bool(cutoffs) == has_cutoffs
