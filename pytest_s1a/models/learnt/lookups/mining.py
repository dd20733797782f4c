"""Finding the recipes and patterns that explain a site's logged look-ups."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product

from pytest_s1a.models.learnt.lookups.calls import LEAST_GROUPS, Leaf, Lookup, Path, usual_values, value_of
from pytest_s1a.models.learnt.lookups.conversation import Conversation, Pattern, Step
from pytest_s1a.models.learnt.lookups.events import ASSISTANT
from pytest_s1a.models.learnt.lookups.recipes import Recipe, Source, batches

_MOST_RECIPES = 48
_MOST_PATTERNS = 64
_MOST_TRIED = 256  # recipes for one call
_MOST_COUNTED = 300  # examples, for a pattern's usual number of options
_LEAST_PRECISION = 0.02  # of a pattern's options; rarer hits would never be taken, and cost most of the time


@dataclass(frozen=True, eq=False)
class Example:
    """A logged turn. `calls` are its own if all are look-ups, and else none."""

    conversation: Conversation
    calls: Sequence[Lookup]
    group: str
    _fits: dict[tuple[Recipe, Lookup], bool] = field(default_factory=dict)

    def is_answered_by(self, calls: Collection[Lookup]) -> bool:
        return len(calls) == len(self.calls) and all(call in self.calls for call in calls)

    def fits(self, recipe: Recipe, call: Lookup) -> bool:
        if (recipe, call) not in self._fits:
            self._fits[recipe, call] = any(call in batch.calls for batch in batches(recipe, self.conversation.events))
        return self._fits[recipe, call]

    @cached_property
    def sources(self) -> dict[Leaf, list[tuple[str, str]]]:
        """The origins and places of each value that its calls have, the newest first."""
        found: dict[Leaf, dict[tuple[str, str], None]] = {v: {} for call in self.calls for _, v in call.arguments}
        for event in reversed(self.conversation.events):
            for place, values in () if event.values.isdisjoint(found) else event.places.items():
                for value in (value for value, _ in values if value in found):
                    found[value][event.origin, place] = None
        return {value: list(places) for value, places in found.items()}


def find_patterns(examples: Sequence[Example], schemas: Mapping[str, str]) -> list[Pattern]:
    """Return the patterns that recur, the most precise first. `schemas` are the tools' parameters as JSON."""
    looking = [example for example in examples if example.calls]
    recipes = _find_recipes(looking, _Constants(looking, schemas))
    steps = [Step(recipe, takes_all) for recipe in recipes for takes_all in (False, True)]
    hits: dict[Pattern, list[str]] = defaultdict(list)
    for example in looking:
        if pattern := _pattern_of(example, steps):
            hits[pattern].append(example.group)
    recurring = sorted((-len(set(groups)), one) for one, groups in hits.items() if len(set(groups)) >= LEAST_GROUPS)
    precision = {one: _precision(one, len(hits[one]), examples) for _, one in recurring[:_MOST_PATTERNS]}
    return sorted((one for one in precision if precision[one] >= _LEAST_PRECISION), key=lambda one: -precision[one])


class _Constants:
    """The values that may be saved. Any other may be one user's id, which must never go into another user's call."""

    def __init__(self, examples: Iterable[Example], schemas: Mapping[str, str]) -> None:
        self._usual = set(usual_values((example.group, call) for example in examples for call in example.calls))
        self._schemas = schemas

    def include(self, example: Example, tool: str, argument: Path, leaf: Leaf) -> bool:
        """Take what the tool's schema spells, and what most callers pass though the conversation doesn't give it."""
        text = _json(leaf)
        is_spelt = any(f"{before}{text}{after}" in self._schemas[tool] for before in "[ " for after in ",]}")
        is_given = any(origin != ASSISTANT for origin, _ in example.sources[leaf])
        return is_spelt or text in ("true", "false", "null") or ((tool, argument, leaf) in self._usual and not is_given)


def _json(leaf: Leaf) -> str:
    return json.dumps(value_of(leaf), sort_keys=True)


def _find_recipes(examples: Sequence[Example], constants: _Constants) -> list[Recipe]:
    """Take the recipe that explains calls of the most groups, then the one for the calls that are left, and so on."""
    claimed = defaultdict(set)
    for example in examples:
        for call in example.calls:
            for recipe in islice(_recipes_for(example, call, constants), _MOST_TRIED):
                claimed[recipe].add((example, call))

    def rank(recipe: Recipe) -> tuple[int, int, int, Recipe]:
        origins = {source.origin for source in recipe.sources} - {""}
        return len({example.group for example, _ in claimed[recipe]}), len(claimed[recipe]), -len(origins), recipe

    chosen: list[Recipe] = []
    ranks = {recipe: found for recipe in claimed if (found := rank(recipe))[0] >= LEAST_GROUPS}
    while ranks and len(chosen) < _MOST_RECIPES:
        best = max(ranks.values())[-1]
        # Each value stands at its place, but they may not stand together. That is costly to check, so it comes last.
        explained = {(example, call) for example, call in claimed[best] if example.fits(best, call)}
        if explained == claimed[best]:
            chosen.append(best)
            changed = [recipe for recipe in ranks if not claimed[recipe].isdisjoint(explained)]
            for recipe in changed:
                claimed[recipe] -= explained
        else:
            changed = [best]
            claimed[best] = explained
        ranks |= {recipe: rank(recipe) for recipe in changed}
        ranks = {recipe: found for recipe, found in ranks.items() if found[0] >= LEAST_GROUPS}
    return chosen


def _recipes_for(example: Example, call: Lookup, constants: _Constants) -> Iterator[Recipe]:
    choices = []
    for argument, leaf in call.arguments:
        fixed = [("", _json(leaf))] if constants.include(example, call.tool, argument, leaf) else []
        choices.append([Source(argument, *place) for place in (*fixed, *example.sources[leaf])])
    return (Recipe(call.tool, sources) for sources in product(*choices))


def _pattern_of(example: Example, steps: Sequence[Step]) -> Pattern | None:
    """Cover a turn's calls with the fewest steps, or return None."""
    left = set(example.calls)
    offered = [
        (step, option.calls)
        for step in steps
        if any(call.tool == step.recipe.tool for call in left)
        for option in example.conversation.options((step,))
    ]
    taken = []
    for step, calls in sorted(offered, key=lambda pair: -len(pair[1])):
        if left.issuperset(calls):
            left.difference_update(calls)
            taken.append(step)
    return None if left else tuple(sorted(taken))


def _precision(pattern: Pattern, hits: int, examples: Sequence[Example]) -> float:
    """Estimate the share of a pattern's options that are the logged turn."""
    counted = examples[:_MOST_COUNTED]
    options = sum(len(one.conversation.options(pattern)) for one in counted) * len(examples) / len(counted)
    return hits / max(options, hits)
