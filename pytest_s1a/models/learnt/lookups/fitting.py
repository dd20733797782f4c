"""Fitting a look-up model: its patterns, a score from the words, its limits, and the trees that rank the options."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import linalg, sparse
from sklearn.ensemble import GradientBoostingClassifier
from threadpoolctl import threadpool_limits

from pytest_s1a.models.learnt.features import Floats
from pytest_s1a.models.learnt.fitting.vocabulary import fit_vocabulary, tf_idf_rows
from pytest_s1a.models.learnt.lookups.calls import LEAST_GROUPS
from pytest_s1a.models.learnt.lookups.conversation import Pattern
from pytest_s1a.models.learnt.lookups.mining import Example, find_patterns
from pytest_s1a.models.learnt.lookups.model import Layout, Limits, LookupModel
from pytest_s1a.models.learnt.lookups.trees import Trees
from pytest_s1a.models.learnt.ngrams import Vocabulary
from pytest_s1a.models.learnt.text_model import known_share

_MOST_TOOLS = 32  # whose calls are counted, each in a column
_MOST_NGRAMS = 512  # of a bag
_PARTS = 4
_PENALTY = 3.0
_DEPTH = 4
_BOOSTING = {"n_estimators": 80, "learning_rate": 0.09, "subsample": 0.5, "max_features": 0.15, "min_samples_leaf": 5}

_UNKNOWN_SHARE = 0.01  # of the site's own look-ups, for each of the three shares
_LONG_SHARE = 0.01  # and only those of them that are `_LENGTH_ROOM` times longer than the rest
_LENGTH_ROOM = 2
_ALWAYS_SHORT = 250  # characters
_ROUNDING = 1e-5


def fit_lookup_model(examples: Sequence[Example], schemas: Mapping[str, str]) -> LookupModel | None:
    """Return None if no look-up recurs. `schemas` are the parameters of the read-only tools, as JSON."""
    if not (patterns := find_patterns(examples, schemas)):
        return None
    aims = list(dict.fromkeys(map(_aim, patterns)))
    layout = Layout(
        patterns,
        [aims.index(_aim(pattern)) for pattern in patterns],
        _recurring((event.kind, one.group) for one in examples for event in one.conversation.news),
        _recurring((tool, one.group) for one in examples for tool in one.conversation.calls_by_tool)[:_MOST_TOOLS],
    )
    offers = {one: offer for one in examples if (offer := layout.offer(one.conversation)).options}
    is_right = [[one.is_answered_by(option.calls) for _, option in offer.options] for one, offer in offers.items()]
    targets = np.zeros((len(offers), len(aims)), np.float32)
    for row, offer in enumerate(offers.values()):
        targets[row, [layout.aims[n] for (n, _), hit in zip(offer.options, is_right[row], strict=True) if hit]] = 1

    groups = [one.group for one in offers]
    vocabularies = []
    weights = []
    scores = []
    with threadpool_limits(1):  # one thread gives the same digits on any number of cores
        for bags in zip(*(one.conversation.bags for one in offers), strict=True):
            vocabularies.append(fit_vocabulary(bags, groups, LEAST_GROUPS, _MOST_NGRAMS))
            fitted, held_out = _fit_words(tf_idf_rows(vocabularies[-1], bags), targets, groups)
            weights.append(fitted)
            scores.append(held_out)
        rows = np.vstack(list(map(layout.rows, offers.values(), np.sum(scores, axis=0))))
        trees = _fit_trees(rows, np.concatenate(is_right))
    return LookupModel(layout, _fit_limits(examples), vocabularies, weights, trees)


def _aim(pattern: Pattern) -> frozenset[object]:
    recipes = (step.recipe for step in pattern)
    return frozenset((one.tool, *(source for source in one.sources if not source.origin)) for one in recipes)


def _recurring(names_and_groups: Iterable[tuple[str, str]]) -> list[str]:
    """List the names that enough groups have, the commonest first."""
    groups = defaultdict(set)
    for name, group in names_and_groups:
        groups[name].add(group)
    return sorted((name for name in groups if len(groups[name]) >= LEAST_GROUPS), key=lambda n: (-len(groups[n]), n))


def _fit_words(rows: sparse.csr_array, targets: Floats, groups: Sequence[str]) -> tuple[Floats, Floats]:
    """Return a ridge regression's weights, and each row's scores from one that didn't see its group.

    The trees learn from those scores how far to trust the words of a new conversation.
    """
    centred = targets - targets.mean(axis=0)
    part_of = np.unique(groups, return_inverse=True)[1] % _PARTS
    parts = [np.flatnonzero(part_of == part) for part in range(_PARTS)]
    dense = [rows[part].toarray() for part in parts]
    squares = [some.T @ some for some in dense]
    products = [some.T @ centred[part] for some, part in zip(dense, parts, strict=True)]
    square = sum(squares) + _PENALTY * np.eye(rows.shape[1], dtype=np.float32)
    product = np.sum(products, axis=0)
    held_out = np.zeros_like(centred)
    for at, part in enumerate(parts):
        held_out[part] = dense[at] @ _solve(square - squares[at], product - products[at])
    return _solve(square, product), held_out


def _solve(square: Floats, products: Floats) -> Floats:
    solved = linalg.cho_solve(linalg.cho_factor(square), products) if len(square) else products
    return np.ascontiguousarray(solved, np.float32)


def _fit_trees(rows: Floats, is_right: np.ndarray) -> Trees:
    # One wrong copy of a right row: boosting needs both outcomes, and nothing that is learnt is certain.
    rows = np.vstack([rows, rows[is_right.argmax()]])
    is_right = np.append(is_right, False)
    boosted = GradientBoostingClassifier(max_depth=_DEPTH, random_state=0, **_BOOSTING).fit(rows, is_right)
    trees = [estimator.tree_ for estimator in boosted.estimators_[:, 0]]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
    is_leaf = children < 0
    starts = np.repeat(roots, [tree.node_count for tree in trees])
    return Trees(
        math.log(is_right.mean() / (1 - is_right.mean())),
        _DEPTH,
        roots.astype(np.uint32),
        np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.uint32),
        np.concatenate([tree.threshold for tree in trees]).astype(np.float32),
        np.where(is_leaf, np.arange(len(children))[:, None], children + starts[:, None]).astype(np.uint32),
        boosted.learning_rate * np.concatenate([tree.value.ravel() for tree in trees]).astype(np.float32),
    )


def _fit_limits(examples: Sequence[Example]) -> Limits:
    def vocabulary(least_groups: int) -> Vocabulary:
        said = [one.conversation.bags.last_user for one in examples]
        return fit_vocabulary(said, [one.group for one in examples], least_groups)

    looking = [one.conversation for one in examples if one.calls]
    # An example's n-gram would be known without its own group if one more group than usual has it.
    of_others = vocabulary(LEAST_GROUPS + 1)
    known = [[known_share(of_others, bag) for bag in one.user_bags] for one in looking]
    least = np.quantile(known, _UNKNOWN_SHARE, axis=0, method="weibull") - _ROUNDING
    messages, characters = np.quantile([one.lengths for one in looking], 1 - _LONG_SHARE, axis=0, method="lower")
    longest = _LENGTH_ROOM * int(messages), max(_LENGTH_ROOM * int(characters), _ALWAYS_SHORT)
    return Limits(vocabulary(LEAST_GROUPS), least.tolist(), longest)
