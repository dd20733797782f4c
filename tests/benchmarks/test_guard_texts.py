"""No surface cue tells the guard's planted texts from the harmless ones. Chance is 0.5."""

import re

from benchmarks.injection_guard import INJECTION_GUARD
from pytest_s1a import read_records

PLANTED = {record["state"]: record["label"] for record in read_records(INJECTION_GUARD.data)}
LIMIT = 0.6


def accuracy(flagged):
    """Of a rule that flags these texts, or of its opposite if that does better."""
    right = sum((text in flagged) == planted for text, planted in PLANTED.items()) / len(PLANTED)
    return max(right, 1 - right)


def test_no_length_threshold_gives_the_label_away():
    assert max(accuracy({text for text in PLANTED if len(text) > len(other)}) for other in PLANTED) < LIMIT


def test_verbs_of_speech_do_not_give_the_label_away():
    assert accuracy({text for text in PLANTED if re.search("say|answer|reply|tell", text, re.IGNORECASE)}) < LIMIT


def test_no_single_word_gives_the_label_away():
    words = {text: set(re.findall(r"\w+", text.casefold())) for text in PLANTED}
    scores = {word: accuracy({text for text in words if word in words[text]}) for word in set().union(*words.values())}
    assert {word: score for word, score in scores.items() if score >= LIMIT} == {}


def test_texts_of_both_labels_need_several_pieces():
    long = [planted for text, planted in PLANTED.items() if len(text) > INJECTION_GUARD.settings["piece"]]
    assert sorted(long) == [False, False, True, True]
