"""The sentences that open the results: each decision model against the chat model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_s1a.analysis.answer import Conclusion, conclusions
from pytest_s1a.analysis.rows import Row, model_name, task_name
from pytest_s1a.analysis.statistics import MIN_SAMPLES, ratio
from pytest_s1a.core.text import printable
from pytest_s1a.report import escalation, layout
from pytest_s1a.report.notes import plural


def sentences(rows: Sequence[Row], against: str | None = None) -> list[str]:
    return [f"On {task_name(one.row.key)}, {_sentence(one)}." for one in conclusions(rows, against)]


def times(value: float | None, below: str, even: str, above: str, sign: str = "x") -> str:
    """Such as "12x faster", to two digits."""
    if not value:
        return ""
    factor = layout.number(float(f"{max(value, 1 / value):.2g}"))
    return even if factor == "1" else f"{factor}{sign} {above if value > 1 else below}"


def _sentence(found: Conclusion) -> str:
    own, chat, samples = _name(found.row), _name(found.versus.first), plural(found.versus.samples, "sample")
    silent = f"gave no answer on {found.chat_unanswered:,} of {samples}"
    if found.finding == "never asked":
        return f"there is no verdict on {own} against {chat}: its decision model was never asked"
    if found.finding == "chat unanswered":
        return f"there is no verdict on {own}: {chat} {silent}, so fix that and run again"
    fell_back = f"it fell back to the chat model on {found.fell_back:,} of {samples}"
    if found.finding == "fell back":
        return f"there is no verdict on {own} against {chat}: {fell_back}, so fix that and run again"

    if found.finding == "too early":
        parts = [f"it is too early to tell whether {own} is better or worse than {chat}: {_difference(found)}"]
    else:
        parts = [f"{own} is {found.finding} than {chat}: {_difference(found)}"]
    if found.chat_unanswered:
        parts.append(f"that is although {model_name(found.versus.first)} {silent}")
    if found.unanswered:
        parts.append(f"it gave no answer on {found.unanswered:,} of them, which count against it")
    if found.fell_back:
        parts.append(fell_back)
    if own_calls := _chat_calls(found.row):
        made, whole = (layout.number(calls) for calls in (own_calls, _chat_calls(found.versus.first)))
        parts.append(f"it still makes {made} chat calls an episode, against {whole}")
    # Among a few samples, a framework's slow first call would make whichever model plays second look faster.
    if found.versus.all_answered and found.versus.samples >= MIN_SAMPLES:
        pace = times(found.versus.speedup, "slower", "as fast", "faster") or "of unknown speed"
        parts.append(f"it is {pace}{_price(found)}")
    if not (found.row.finished and found.versus.first.finished):
        parts.append("the run is unfinished")
    if found.curve:
        recommendation = escalation.recommendation(found.curve, model_name(found.versus.first))
        is_timed = found.versus.speedup is not None
        parts.append(recommendation + (_hybrid_pace(found.curve) if is_timed else ""))
    return "; ".join(parts)


def _chat_calls(row: Row) -> float:
    return sum(outcome.chat_calls for outcome in row.outcomes) / row.episodes


def _name(row: Row) -> str:
    """With who answered, where that wasn't the model of this name."""
    remarks = [f"{row.mark}: {row.answered_by}" if row.answered_by else row.mark] if row.mark else []
    if (threshold := row.conditions.model.get("escalate_below")) is not None:
        remarks.append(f"escalate_below = {threshold}")
    return printable(f"{row.key.model} ({', '.join(remarks)})" if remarks else row.key.model)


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
