"""A site's text models: one for each fold, to measure with, and the one to serve."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import msgspec

from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.models.learnt.fitting.examples import Example
from pytest_s1a.models.learnt.fitting.outdated import up_to_date
from pytest_s1a.models.learnt.fitting.text_model import OptionVector, fit_text_model
from pytest_s1a.models.learnt.folds import fold_of, held_out_groups, rows_apart_from
from pytest_s1a.models.learnt.text_model import TextModel

_LARGEST_SHARD = 3_500  # examples; a fit takes the cube of them in time, and their square in memory
_DECIMALS = 6  # as an answer's probabilities


class CrossValidated(NamedTuple):
    by_fold: Sequence[TextModel]
    served: TextModel


def cross_validate(
    examples: Sequence[Example],
    option_vector: OptionVector,
    advance: Callable[[], None] = lambda: None,
    groups: Collection[str] = (),
) -> CrossValidated | None:
    """Return None if a fold leaves too few different texts to learn from. `advance` is called after each fit.

    `groups` are all of the site's, if the examples are only some of its calls.
    """
    names = [example.group for example in examples]
    wordings = [example.features.wording for example in examples]
    shards = math.ceil(len(set(wordings)) / _LARGEST_SHARD)  # the same for all, or they would be different models
    models = []
    for held_out in held_out_groups(groups or names):
        rows = up_to_date(examples, rows_apart_from(held_out, names, wordings))
        if (model := fit_text_model([examples[row] for row in rows], option_vector, shards)) is None:
            return None
        models.append(model)
        advance()
    *by_fold, served = models
    seen = dict.fromkeys(sorted(wordings[row] for row in rows), 1.0)
    for example in (examples[row] for row in rows):
        wording = example.features.wording
        seen[wording] = min(seen[wording], _certainty(by_fold[fold_of(example.group)], example))
    return CrossValidated(by_fold, msgspec.structs.replace(served, seen=seen))


def _certainty(model: TextModel, example: Example) -> float:
    try:
        answers = model.predict(example.features, example.answers)
    except Abstention:
        return 0.0
    return round(min((max(chances.values()) for chances in answers.values()), default=1.0), _DECIMALS)
