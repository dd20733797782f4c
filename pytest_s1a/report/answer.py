"""The sentences that open the results: each model against the chat model, and one variant against another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_s1a.analysis.answer import Conclusion, Incomparable, conclusions
from pytest_s1a.analysis.rows import Row, task_name
from pytest_s1a.analysis.statistics import MIN_SAMPLES, ratio
from pytest_s1a.core.text import printable
from pytest_s1a.report import escalation, layout, marks, notes
from pytest_s1a.report.notes import plural


def sentences(rows: Sequence[Row], against: str | None = None) -> list[str]:
    """Return a paragraph for each comparison, and then those that explain the marks beside the models' names."""
    found = (_refusal(one) if isinstance(one, Incomparable) else _sentence(one) for one in conclusions(rows, against))
    return [*found, *marks.legend(rows)]


def times(value: float | None, below: str, even: str, above: str, sign: str = "x") -> str:
    """Such as "12x faster", to two digits."""
    if not value:
        return ""
    factor = layout.number(float(f"{max(value, 1 / value):.2g}"))
    return even if factor == "1" else f"{factor}{sign} {above if value > 1 else below}"


def _subjects(row: Row, reference: Row) -> tuple[str, str, str]:
    """How a sentence opens, and what it calls the row and its reference."""
    if row.key.variant == reference.key.variant:
        return f"On {task_name(row.key)}", _name(row), _name(reference)
    return f"With {_name(row)}", task_name(row.key), task_name(reference.key)


def _refusal(found: Incomparable) -> str:
    opening, own, other = _subjects(found.row, found.reference)
    why = printable(f"their runs differ in {', '.join(found.differences[:4])}")
    return f"{opening}, there is no verdict on {own} against {other}: {why}, so run them together."


def _sentence(found: Conclusion) -> str:
    opening, own, other = _subjects(found.row, found.versus.first)
    return f"{opening}, {_finding(found, own, other)}."


def _finding(found: Conclusion, own: str, other: str) -> str:
    row = found.row
    reference = found.versus.first
    samples = plural(found.versus.samples, "sample")
    silent = f"gave no answer on {found.reference_unanswered:,} of {samples}"
    fell_back = f"it fell back to the chat model on {found.fell_back:,} of {samples}"
    no_verdict = f"there is no verdict on {own} against {other}"
    match found.finding:
        case "broken":
            return f"{no_verdict}: {notes.harness_errors(row if row.broken else reference).rstrip('.')}"
        case "no turn" if row.never_asked:
            return f"{no_verdict}: its decision model was never asked"
        case "no turn":
            return f"{no_verdict}: its decision model took none of {plural(row.turns_taken[1], 'turn')}"
        case "reference unanswered":
            return f"there is no verdict on {own}: {other} {silent}, so fix that and run again"
        case "fell back":
            return f"{no_verdict}: {fell_back}, so fix that and run again"

    parts = [few] if (few := notes.few_turns(row)) else []
    if found.finding == "too early":
        unsure = f"is too early to tell whether {own} is better or worse than {other}"
        parts.append(f"{'It' if parts else 'it'} {unsure}: {_difference(found)}")
    else:
        parts.append(f"{own} is {found.finding} than {other}: {_difference(found)}")
    if found.reference_unanswered:
        parts.append(f"That is although {other} {silent}")
    if found.unanswered:
        parts.append(f"It gave no answer on {found.unanswered:,} of them, which count against it")
    if found.fell_back:
        parts.append(layout.capitalised(fell_back))
    if row.has_decision_model and (own_calls := _chat_calls(row)):
        made, whole = (layout.number(calls) for calls in (own_calls, _chat_calls(found.versus.first)))
        parts.append(f"It still makes {made} chat calls an episode, against {whole}")
    # Among a few samples, a framework's slow first call would make whichever model plays second look faster.
    if found.versus.all_answered and found.versus.samples >= MIN_SAMPLES:
        pace = times(found.versus.speedup, "slower", "as fast", "faster") or "of unknown speed"
        parts.append(f"It is {pace}{_price(found)}")
    if not (found.row.finished and found.versus.first.finished):
        parts.append("The run is unfinished")
    if found.curve and found.curve["chosen"]["escalate_below"] is not None:
        recommendation = layout.capitalised(escalation.recommendation(found.curve, marks.marked(found.versus.first)))
        is_timed = found.versus.speedup is not None
        parts.append(recommendation + (_hybrid_pace(found.curve) if is_timed else ""))
    return ". ".join(parts)


def _chat_calls(row: Row) -> float:
    return sum(outcome.chat_calls for outcome in row.outcomes) / row.episodes


def _name(row: Row) -> str:
    threshold = row.conditions.model.get("escalate_below")
    return marks.marked(row) + ("" if threshold is None else printable(f" (escalate_below = {threshold})"))


def _difference(found: Conclusion) -> str:
    compared, samples = found.versus, plural(found.versus.samples, "sample")
    size, interval = compared.score_difference, compared.score_difference_ci95
    gap = f"{layout.score(abs(size))} {'higher' if size > 0 else 'lower'}" if size else "the same"
    if not interval:
        return f"it scores {gap} on {samples}, too few for an interval"
    low, high = (layout.score(end, sign=True) for end in interval)
    return f"it scores {gap} on {samples} (95% interval {low} to {high})"


def _hybrid_pace(curve: Mapping[str, Any]) -> str:
    """Without it, the speed of the model alone would be read as the hybrid's."""
    speedup = ratio(curve["chat"]["seconds"], curve["chosen"].get("seconds", 0))
    return f", and then be {times(speedup, 'slower', 'as fast', 'faster')}" if speedup else ""


def _price(found: Conclusion) -> str:
    own, chat = found.row.cost_usd, found.versus.first.cost_usd
    if own is None or chat is None:
        return ", and dollars are unknown"
    if cheaper := times(found.versus.cost_ratio, "cheaper", "costs the same", "dearer"):
        return f" and {cheaper}"
    return f", and costs ${layout.dollars(own)} an episode against ${layout.dollars(chat)}"
