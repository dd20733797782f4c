"""Which calls a model may learn from, for any kind of model.

A group is a task where the log names one, and else a conversation. A call is judged by a model that has seen neither
its group nor its wording.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from pytest_s1a.core.text import digest

# The model that is served learns from a little more than those that were measured. With ten it hardly differs.
FOLDS = 10
FITS = FOLDS + 1
UNJUDGED = "x"  # before the name of a group that is only learnt from, and so is of no use to a gate
_MOST_KEPT_BACK = 100  # groups


def name_groups(groups: Sequence[str], wordings: Sequence[str]) -> list[str]:
    """Name each call's group after all its wordings: copies fall together, and no log's ids or order count."""
    by_group = defaultdict(set)
    for group, wording in zip(groups, wordings, strict=True):
        by_group[group].add(wording)
    names = {group: digest(" ".join(sorted(found)))[:16] for group, found in by_group.items()}
    return [names[group] for group in groups]


def fold_of(name: str) -> int:
    return int(name.removeprefix(UNJUDGED), 16) % FOLDS


def kept_back(names: Iterable[str]) -> set[str]:
    """Return the few groups that the served model doesn't learn from, so that a gate has calls to test it on."""
    groups = sorted({name for name in names if not name.startswith(UNJUDGED)})
    return set(groups[: min(math.ceil(len(groups) / FOLDS), _MOST_KEPT_BACK)])


def held_out_groups(names: Collection[str]) -> list[set[str]]:
    """Return the groups that each fold's model doesn't learn from, and then those that the served one doesn't."""
    return [*({name for name in names if fold_of(name) == fold} for fold in range(FOLDS)), kept_back(names)]


def rows_apart_from(held_out: Collection[str], names: Sequence[str], wordings: Sequence[str]) -> list[int]:
    """Return the calls that share no wording with the `held_out` groups."""
    tested = {wording for name, wording in zip(names, wordings, strict=True) if name in held_out}
    return [row for row, wording in enumerate(wordings) if wording not in tested]
