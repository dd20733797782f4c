"""What a run says of each decision model, against the chat model that played the same samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pytest_s1a.analysis import tradeoff
from pytest_s1a.analysis.matching import match
from pytest_s1a.analysis.pairs import Versus, versus
from pytest_s1a.analysis.rows import Row
from pytest_s1a.analysis.unanswered import Sides
from pytest_s1a.core.model_names import BASELINES, CHAT

Finding = Literal["better", "worse", "too early", "never asked", "chat unanswered", "fell back"]

_FEW_FALLBACKS = 0.05  # of the samples; more would pull a difference, and its interval, noticeably towards zero


@dataclass(frozen=True)
class Conclusion:
    row: Row
    versus: Versus  # against the chat model
    finding: Finding
    unanswered: int  # of the samples that both played
    chat_unanswered: int
    fell_back: int  # not among `unanswered`
    curve: Mapping[str, Any] | None  # of a hybrid with that chat model


def conclusions(rows: Sequence[Row], against: str | None = None) -> list[Conclusion]:
    """`against` picks among several chat models."""
    chat_rows = [row for row in rows if _kind(row) == CHAT]
    found = []
    for row in rows:
        if not row.played or _kind(row) == CHAT or is_baseline(row):
            continue
        compared = [one for chat in chat_rows if (one := versus(row, [chat, row]))]
        compared = [one for one in compared if one.first.key.model == against] or compared
        chat_row = tradeoff.preferred_chat(row, [one.first for one in compared])
        found += [_conclude(row, one) for one in compared if one.first is chat_row]
    return found


def is_baseline(row: Row) -> bool:
    return _kind(row) in BASELINES


def model_speedup(row: Row, compared: Versus) -> float | None:
    """None beside a baseline, whose time is that of no model, and for a decision model that was never asked."""
    return None if is_baseline(row) or is_baseline(compared.first) or row.never_asked else compared.speedup


def _kind(row: Row) -> str:
    return str(row.conditions.model.get("kind", row.key.model))


def _conclude(row: Row, compared: Versus) -> Conclusion:
    chat = compared.first
    matched = match(chat, row).before
    shared = row.samples.keys() & matched.samples.keys()
    unanswered, chat_unanswered = (len(side.without_answer & shared) for side in (row, matched))
    fell_back = len(row.fell_back & shared)
    low, high = compared.score_difference_ci95 or (0.0, 0.0)
    finding: Finding
    if row.never_asked:
        finding = "never asked"
    elif high < 0:
        finding = "worse"
    elif chat_unanswered:
        finding = "chat unanswered"
    elif low > 0 and (not fell_back or _is_better_at_worst(matched, row)):
        finding = "better"
    else:
        finding = "fell back" if fell_back > _FEW_FALLBACKS * len(shared) or low > 0 else "too early"
    curve = tradeoff.curve(row, [chat])
    return Conclusion(row, compared, finding, unanswered - fell_back, chat_unanswered, fell_back, curve)


def _is_better_at_worst(chat: Row, row: Row) -> bool:
    paired = Sides(chat, row).paired("score", lean=-1)
    return bool(paired and paired.interval and paired.interval[0] > 0)
