"""How often the key was the expected one, for any episodes whose steps say what was expected."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pytest_s1a.analysis.calibration import Forecast, calibration, threshold
from pytest_s1a.core.episode import Step

DEFAULT_PRECISION = 0.9
_CASES_PER_OPTION = 2  # a menu met less often than this per option has no commonest answer worth the name


def step_figures(sampled: Iterable[tuple[str, Step]], precision: float) -> dict[str, Any]:
    """The figures of steps, each with the name of its sample, ready for JSON; empty when none has an expected key."""
    labelled = [(sample, step.expected, step) for sample, step in sampled if step.expected is not None]
    if not labelled:
        return {}
    steps = [step for _, _, step in labelled]
    support = Counter(expected for _, expected, _ in labelled)
    confusion: dict[str, Counter[str]] = {label: Counter() for label in sorted(support)}
    for _, expected, step in labelled:
        if step.key is not None:
            confusion[expected][step.key] += 1
    foreseen = [
        (step, Forecast(step.probabilities, expected, own_key(step, step.probabilities) == expected, sample))
        for sample, expected, step in labelled
        if step.probabilities
    ]
    forecasts = [made for _, made in foreseen]
    independent = [forecasts[place] for place in _first_meetings(step for step, _ in foreseen)]
    escalated = [step for step in steps if step.by == "chat" and step.probabilities]
    return {
        **_tally(steps),
        "constant_baseline": constant_correct(steps) / len(steps),
        "unanswered": sum(step.key is None for step in steps),
        "support": {label: support[label] for label in confusion},
        "recall": {label: keys[label] / support[label] for label, keys in confusion.items()},
        "confusion": {label: dict(sorted(keys.items())) for label, keys in confusion.items()},
        "escalated": _tally(escalated) if escalated else None,
        "calibration": calibration(forecasts, independent) if forecasts else None,
        "threshold": threshold(independent, precision) if forecasts else None,
    }


def constant_correct(steps: Iterable[Step]) -> int:
    """How many steps a model gets right that never reads the state, and knows each menu's commonest answer.

    A menu that comes up once would be always right, so rare menus share one answer: a key, or a place in the menu.
    """
    menus: dict[frozenset[str], list[Step]] = {}
    for step in steps:
        menus.setdefault(frozenset(step.options), []).append(step)
    correct = 0
    rare: list[Step] = []
    for menu, members in menus.items():
        if len(_first_meetings(members)) >= _CASES_PER_OPTION * len(menu) or len(menus) == 1:
            correct += _commonest(step.expected for step in members)
        else:
            rare += members
    places = (place for step in rare for place, key in enumerate(step.options) if key == step.expected)
    return correct + max(_commonest(step.expected for step in rare), _commonest(places))


def _first_meetings(steps: Iterable[Step]) -> list[int]:
    """The places of the steps that are new evidence. A paraphrase isn't, nor is a case that another episode asked."""
    first: dict[str | int, int] = {}
    for place, step in enumerate(steps):
        first.setdefault(step.sample or place, place)
    return list(first.values())


def _commonest(values: Iterable[object]) -> int:
    return max(Counter(values).values(), default=0)


def _tally(steps: Sequence[Step]) -> dict[str, Any]:
    correct = sum(step.key == step.expected for step in steps)
    return {"decisions": len(steps), "correct": correct, "accuracy": correct / len(steps)}


def own_key(step: Step, probabilities: Mapping[str, float]) -> str | None:
    """What the decision model chose. It gets no credit for the chat model's answer, nor for a rail's yes or no."""
    if step.by == "decision" and set(probabilities) != {"true", "false"}:
        return step.key
    top = max(probabilities.values())
    leaders = [key for key, probability in probabilities.items() if probability == top]
    return leaders[0] if len(leaders) == 1 else None
