"""How often the served model breaks its margin on fresh rows: `python -m tools.learning.splits TABLE...`.

Each run audits a random part of the rows as `s1a audit` does, and serves all the others. The fresh rows are a sample
too, so give many more of them than are audited: with few, a model within its margin is often seen over it.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from pytest_s1a.analysis.certification import NEVER_KEPT, Decision, certify
from pytest_s1a.core.cutoffs import Cutoffs
from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.models.learnt.fitting.cross_validation import cross_validate
from pytest_s1a.models.learnt.fitting.examples import Example
from pytest_s1a.models.learnt.fitting.text_model import OptionVector
from pytest_s1a.models.learnt.folds import fold_of, name_groups
from pytest_s1a.models.learnt.text_model import TextModel
from pytest_s1a.models.local.prose import option_text
from tools.learning.table import default_encoder, encode, read_tables

QUESTION = "label"


class Shares(NamedTuple):
    replaced: float
    changed: float


def decide(model: TextModel, example: Example) -> Decision:
    label = (QUESTION, example.answers[QUESTION])
    try:
        probabilities = model.predict(example.features, [QUESTION])[QUESTION]
    except Abstention:
        return Decision(NEVER_KEPT, 0, example.group, [label], [], {})
    chances = {(QUESTION, option): round(chance, 6) for option, chance in probabilities.items()}
    taken = max(chances, key=chances.__getitem__)
    certainty = chances.pop(taken)
    lost = [label] if taken != label else []
    return Decision(certainty, len(lost), example.group, [label], lost, chances)


def shares(cutoffs: Cutoffs, decisions: Sequence[Decision]) -> Shares:
    kept = [one for one in decisions if cutoffs.keep(one.certainty, one.rivals)]
    return Shares(len(kept) / len(decisions), sum(one.loss for one in kept) / len(decisions))


def trial(audited: Sequence[Example], fresh: Sequence[Example], names: OptionVector, margin: float) -> list[Shares]:
    """Return the shares that the audit reports, and those on the fresh rows."""
    groups = name_groups([one.group for one in audited], [one.features.wording for one in audited])
    audited = [one._replace(group=group) for one, group in zip(audited, groups, strict=True)]
    models = cross_validate(audited, names)
    decisions = [decide(models.by_fold[fold_of(one.group)], one) for one in audited] if models else []
    if not models or (cutoffs := certify(decisions, margin).cutoffs) is None:
        return [Shares(0, 0)] * 2
    return [shares(cutoffs, decisions), shares(cutoffs, [decide(models.served, one) for one in fresh])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--audited", type=int, default=1000, help="rows")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--margin", type=float, default=0.02)
    given = parser.parse_args()

    encoder = default_encoder()
    names = cache(lambda option: encoder.encode([option_text(option, None)])[0])
    rows = [Example(encode(encoder, text), {QUESTION: label}, text) for text, label in read_tables(given.tables)]
    results = []
    for seed in range(given.runs):
        shuffled = [rows[row] for row in np.random.default_rng(seed).permutation(len(rows))]
        results.append(trial(shuffled[: given.audited], shuffled[given.audited :], names, given.margin))

    fresh = len(rows) - given.audited
    print(f"{given.runs} runs, each with {given.audited:,} rows audited and {fresh:,} fresh")
    for title, found in zip(("audit", "fresh"), zip(*results, strict=True), strict=True):
        print(
            f"{title}: {fmean(s.replaced for s in found):.1%} replaced, {fmean(s.changed for s in found):.2%} changed"
        )
    changed = [served.changed for _, served in results]
    beyond_chance = binom.ppf(0.95, fresh, given.margin) / fresh
    print(f"runs over the margin on the fresh rows: {sum(share > given.margin for share in changed)}")
    print(f"by more than chance, over {beyond_chance:.2%}: {sum(share > beyond_chance for share in changed)}")


if __name__ == "__main__":
    main()
