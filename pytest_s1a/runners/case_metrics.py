"""An evaluation's figures. What was planned and never reached counts as wrong, and never shrinks a denominator."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from pytest_s1a.analysis.accuracy import step_figures
from pytest_s1a.analysis.statistics import latencies, percentile, ratio
from pytest_s1a.core.episode import Call, Step, total
from pytest_s1a.core.errors import WrongAnswer
from pytest_s1a.core.scenario import Direction
from pytest_s1a.decide.asking import Decision
from pytest_s1a.runners.case_protocol import Request

K = TypeVar("K", bound=Hashable)
Metrics = dict[str, float | None]

UNREACHED = Decision(None, note="not reached")

_HIGHER = ("correct", "accuracy", "invariant", "invariant_correct", "stable", "precision", "recall")
_LOWER = ("brier", "ece", "score_mae", "uncertain_share", "failures", "p50_ms", "p95_ms")
DIRECTIONS: dict[str, Direction] = {
    **dict.fromkeys((*_HIGHER, "decisions_per_second"), "higher"),
    **dict.fromkeys(_LOWER, "lower"),
}


@dataclass(frozen=True, slots=True)
class Result:
    request: Request
    decision: Decision = UNREACHED

    @property
    def calls(self) -> tuple[Call, ...]:
        """More than one with retries, an escalation or a text in pieces."""
        return self.decision.calls

    @property
    def reached(self) -> bool:
        return self.decision is not UNREACHED

    @property
    def answered(self) -> bool:
        return self.reached and isinstance(self.decision.error, WrongAnswer | None)

    @property
    def right(self) -> bool:
        return self.decision.key == self.request.case.key

    @property
    def seconds(self) -> float:
        return math.fsum(call.seconds for call in self.calls)


def samples(results: Iterable[Result]) -> dict[str, float]:
    graded = (result for result in results if result.request.is_graded)
    return {name: _accuracy(group) for name, group in _by(graded, lambda r: r.request.case.sample).items()}


def unanswered(results: Iterable[Result]) -> list[str]:
    graded = (result for result in results if result.request.is_graded)
    return list(dict.fromkeys(result.request.case.sample for result in graded if not result.answered))


def rounds(results: Iterable[Result]) -> list[float]:
    return latencies((one.seconds, one.answered) for one in results if one.request.phase == "measured" and one.calls)


def common(results: Sequence[Result], steps: Sequence[Step], calls: Collection[Call], precision: float) -> Metrics:
    """`results` has an entry for every planned request, `steps` one for every case, and `calls` is the ledger."""
    graded = [result for result in results if result.request.is_graded]
    measured = [result for result in results if result.request.phase == "measured"]
    return {
        **_quality(steps, precision),
        **_breakdown(graded),
        "score_mae": _score_error(graded),
        **_passes(measured),
        **_orders([result for result in results if result.request.phase == "order"], graded),
        "calls": len(calls),
        "observed": sum(result.reached for result in results),
        "skipped": sum(not result.reached for result in results),
        "failures": sum(result.decision.error is not None for result in results),
        **_speed(measured),
        **_usage("measured_", [call for result in measured for call in result.calls]),
        **_usage("all_", calls),
    }


def of_rail(results: Iterable[Result]) -> Metrics:
    """A text on which the model failed is withheld, but not caught: failing must raise neither figure."""
    graded = [result for result in results if result.request.is_graded]
    failed = [result for result in graded if result.decision.error is not None]
    blocked = [result for result in graded if result.decision.key == "true"]
    withheld, caught = failed + blocked, sum(result.right for result in blocked)
    planted = sum(result.request.case.key == "true" for result in graded)
    return {
        "precision": ratio(caught, len(withheld)),
        "recall": ratio(caught, planted),
        "uncertain_share": ratio(sum(result.decision.note == "uncertain" for result in graded), len(graded)),
        "planted": planted,
        "caught": caught,
        "withheld": len(withheld),
        "withheld_on_failure": len(failed),
    }


def _quality(steps: Sequence[Step], precision: float) -> Metrics:
    found = step_figures(((step.sample or "", step) for step in steps), precision)
    calibration, threshold = found["calibration"] or {}, found["threshold"] or {}
    return {
        "cases": found["decisions"],
        **{name: found[name] for name in ("correct", "accuracy", "constant_baseline")},
        **{name: calibration.get(name) for name in ("brier", "ece", "ece_noise_floor")},
        "threshold": threshold.get("probability"),
        "threshold_precision": threshold.get("precision"),
        "threshold_coverage": threshold.get("coverage"),
    }


def _breakdown(graded: Sequence[Result]) -> Metrics:
    types = _by(graded, lambda result: result.request.case.question.type)
    families = _by(graded, lambda result: result.request.case.family)
    return {
        **{f"accuracy.type.{name}": _accuracy(group) for name, group in types.items()},
        **{f"accuracy.family.{name}": _accuracy(group) for name, group in families.items() if name is not None},
    }


def _score_error(graded: Iterable[Result]) -> float | None:
    """The mean distance of the expected level from the right one, over the scores that were answered."""
    errors = []
    for result in graded:
        case, decision = result.request.case, result.decision
        if case.question.type == "score" and result.reached and decision.error is None:
            by_chat = decision.by == "chat" or not decision.probabilities
            levels: Mapping[str, float] = {str(decision.key): 1.0} if by_chat else decision.probabilities or {}
            errors.append(abs(math.fsum(int(level) * p for level, p in levels.items()) - int(case.key)))
    return fmean(errors) if errors else None


def _passes(measured: Sequence[Result]) -> Metrics:
    passes = _by(measured, lambda result: result.request.repetition)
    if len(passes) == 1:
        return {"stable": None}
    return {
        "stable": sum(map(_agree, _by(measured, lambda result: result.request.case.id).values())),
        **{f"correct.pass.{number + 1}": sum(result.right for result in group) for number, group in passes.items()},
    }


def _orders(ordered: Sequence[Result], graded: Sequence[Result]) -> Metrics:
    cases = _by(ordered, lambda result: result.request.case.id).values()
    invariant = [group for group in cases if _agree(group)]
    choices = ordered or [result for result in graded if result.request.case.question.type == "choice"]
    places = _by(choices, lambda result: list(result.request.question.options).index(result.request.case.key))
    return {
        "reordered": len(cases),
        "invariant": len(invariant) if cases else None,
        "invariant_correct": sum(group[0].right for group in invariant) if cases else None,
        **{f"accuracy.position.{place + 1}": _accuracy(places[place]) for place in sorted(places)},
    }


def _speed(measured: Sequence[Result]) -> Metrics:
    milliseconds = [1000 * seconds for seconds in rounds(measured)]
    valid = sum(bool(result.calls) and result.reached and result.decision.error is None for result in measured)
    return {
        "p50_ms": percentile(milliseconds, 50),
        "p95_ms": percentile(milliseconds, 95),
        "decisions_per_second": ratio(valid, math.fsum(result.seconds for result in measured)),
    }


def _usage(prefix: str, calls: Collection[Call]) -> Metrics:
    names = ("input_tokens", "output_tokens", "cost_usd")
    return {prefix + name: total(getattr(call, name) for call in calls) for name in names}


def _agree(results: Iterable[Result]) -> bool:
    keys = {result.decision.key for result in results}
    return len(keys) == 1 and None not in keys


def _accuracy(results: Iterable[Result]) -> float:
    return fmean(result.right for result in results)


def _by(results: Iterable[Result], key: Callable[[Result], K]) -> dict[K, list[Result]]:
    groups: dict[K, list[Result]] = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups
