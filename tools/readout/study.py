"""Compare ways of reading a decision out of a sequence-to-sequence model: python tools/readout/study.py [MODEL]

The cases are model-written and model-labelled, and none comes from a benchmark. Every third case of a family is in
the split "check", which shows how far a lead on the split "choose" is luck.

The readout in use was chosen on these cases, so its figures here are slightly optimistic. A run takes about five CPU
minutes.
"""

from __future__ import annotations

import functools
import itertools
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from pytest_s1a.core.questions import Question
from pytest_s1a.models.local.likelihood import log_likelihoods
from pytest_s1a.models.local.plain_text import as_text

STATES = ("json", "text")
LABELS = ("key", "description", "both")
CORRECTIONS = ("none", "length", "no state", "no prompt")
# What a menu too long for the window falls back to.
UNLISTED = [("text", "description, unlisted", correction) for correction in ("none", "no state")]
SPLITS = ("choose", "check")


def written(state: Any, form: str) -> str:
    return json.dumps(state) if form == "json" and not isinstance(state, str) else as_text(state)


def wording(question: Question, label: str) -> tuple[list[str], list[str]]:
    """How the prompt lists the options, and the labels that are scored."""
    keys = ["yes", "no"] if question.type == "noul" else list(question.options)
    descriptions = [as_text(description) for description in question.options.values()]
    both = [f"{key}: {text}" if text else key for key, text in zip(keys, descriptions, strict=True)]
    plain = [text or key for key, text in zip(keys, descriptions, strict=True)]
    if label == "description, unlisted":
        return [], plain
    if label == "key" or question.type == "noul":
        return both, keys
    return (both, both) if label == "both" else (plain, plain)


class Study:
    def __init__(self, name: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(name)
        self.scores = functools.cache(self._scores)

    def _scores(self, prompt: str, labels: tuple[str, ...]) -> Any:
        tokens = self.tokenizer([prompt, *labels]).input_ids
        return np.array(log_likelihoods(self.model, tokens[0], tokens[1:]))

    def judge(self, case: dict[str, Any], form: str, label: str, correction: str) -> tuple[bool, float]:
        """Whether the answer is right, and its log loss."""
        question = Question.from_wire(case["question"])
        listed, labels = wording(question, label)
        state = written(case["state"], form)
        rest = " - ".join([f"{question.instructions} OPTIONS:", *listed]) if listed else question.instructions
        scores = self.scores(f"{state} {rest}", tuple(labels))
        if correction == "length":
            scores = scores / [len(tokens) for tokens in self.tokenizer(labels).input_ids]
        elif correction != "none":
            scores = scores - self.scores(rest if correction == "no state" else "", tuple(labels))
        right = list(question.options).index(case["expected"])
        return bool(scores.argmax() == right), float(-log_softmax(scores)[right])


def main() -> None:
    study = Study(sys.argv[1] if len(sys.argv) > 1 else "google/flan-t5-base")
    cases = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text("utf-8").splitlines()]
    splits = [[case for case in cases if case["split"] == split] for split in SPLITS]
    print("| state | label | correction | choose: right | log loss | check: right | log loss |")
    print("|---" * 7 + "|")
    for readout in [*itertools.product(STATES, LABELS, CORRECTIONS), *UNLISTED]:
        cells = list(readout)
        for split in splits:
            right, losses = zip(*(study.judge(case, *readout) for case in split), strict=True)
            cells += [f"{sum(right)}/{len(split)}", f"{np.mean(losses):.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    for name, split in zip(SPLITS, splits, strict=True):
        chance = sum(1 / len(Question.from_wire(case["question"]).options) for case in split)
        print(f"A uniform pick gets {chance:.1f} of the {len(split)} in {name}.")
    states = [case["state"] for case in cases if not isinstance(case["state"], str)]
    for form in STATES:
        tokens = study.tokenizer([written(state, form) for state in states], add_special_tokens=False).input_ids
        print(f"The {len(states)} structured states take {sum(map(len, tokens))} tokens as {form}.")


if __name__ == "__main__":
    main()
