"""What a hybrid would score, take and cost at each `escalate_below`, from one run of its two models."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from pytest_s1a.analysis.conditions import task_differences
from pytest_s1a.analysis.decisions import TimedDecision
from pytest_s1a.analysis.rows import Row
from pytest_s1a.analysis.statistics import MIN_SAMPLES
from pytest_s1a.analysis.thresholds import Z_TWO_SIDED, find_threshold, loss_curve, plainest
from pytest_s1a.core.episode import total
from pytest_s1a.core.model_names import CHAT

DEFAULT_MARGIN = 0.02  # of accuracy
MAX_POINTS = 101


class _PairedDecision(NamedTuple):
    """One decision, as each of the two models made it."""

    own: TimedDecision
    chat: TimedDecision

    @property
    def top(self) -> float:
        """A request that failed ends a hybrid's turn too, so no threshold escalates it."""
        return 1.0 if self.own.top is None else min(self.own.top, 1.0)

    @property
    def loss(self) -> int:
        """What keeping the decision costs. Where the chat model gave no answer, it might have been right."""
        return (self.chat.right or self.chat.unanswered) - self.own.right

    def escalated(self) -> TimedDecision:
        """The hybrid asks its decision model before each of the chat model's turns."""
        own, chat, turns = self.own, self.chat, max(self.chat.requests, 1)
        cost = total([chat.cost_usd, *[own.request_cost_usd] * turns])
        return chat._replace(seconds=chat.seconds + turns * own.request_seconds, cost_usd=cost)


class _Hybrid:
    """Running totals in the order of confidence, so that a threshold's figures are a look-up."""

    def __init__(self, pairs: Sequence[_PairedDecision]) -> None:
        pairs = sorted(pairs, key=lambda pair: pair.top)
        self._tops = [pair.top for pair in pairs]
        self._escalated = list(accumulate((pair.escalated() for pair in pairs), _add, initial=_NOTHING))
        self._kept = list(accumulate((pair.own for pair in reversed(pairs)), _add, initial=_NOTHING))[::-1]
        losses = loss_curve(*_arrays(pairs))
        self._differences: dict[int, list[float]] = {}  # by the number of decisions kept
        if losses.groups >= MIN_SAMPLES:
            low, high = (ends.tolist() for ends in losses.bounds(Z_TWO_SIDED))
            found = {kept: [-most, -least] for kept, least, most in zip(losses.kept.tolist(), low, high, strict=True)}
            self._differences = {0: [0.0, 0.0], **found}

    def thresholds(self) -> list[float]:
        """One for each way to part the decisions, rising. The setting ends at 1, which a certain answer reaches."""
        tops = sorted({top for top in self._tops if top < 1})
        return [0.0, *(plainest(low, high) for low, high in pairwise([*tops, 1.0]))]

    def at(self, threshold: float) -> dict[str, Any]:
        size, escalated = len(self._tops), bisect_left(self._tops, threshold)
        whole = _add(self._escalated[escalated], self._kept[escalated])
        return {
            "escalate_below": threshold,
            "escalated_share": escalated / size,
            **_per_decision(whole, size),
            "difference_ci95": self._differences.get(size - escalated),
        }


class _Sum(NamedTuple):
    right: int
    seconds: float
    cost_usd: float | None


_NOTHING = _Sum(0, 0.0, 0.0)


def curve(row: Row, rows: Sequence[Row]) -> dict[str, Any] | None:
    """The figures of a hybrid of `row`'s decision model and a chat model among `rows`, ready for JSON.

    None unless both answered the same independent, labelled decisions, and the model's confidence varies.
    Decisions on which the chat model gave no answer are in no figure but the bound that chooses the threshold.
    """
    own = _decisions(row)
    if row.conditions.model.get("escalate_below") is not None or any(decision.by_chat for decision in own.values()):
        return None
    if len({decision.top for decision in own.values()} - {None}) < 2 or not (chat_row := chat_row_of(row, rows)):
        return None
    chat = _decisions(chat_row)
    pairs = [_PairedDecision(decision, chat[key]) for key, decision in own.items() if key in chat]
    answered = [pair for pair in pairs if not pair.chat.unanswered]
    if not answered:
        return None
    hybrid, alone, margin = _Hybrid(answered), _chat_alone(answered), row.conditions.share("margin", DEFAULT_MARGIN)
    return {
        "chat_model": chat_row.key.model,
        "decisions": len(answered),
        "unanswered": len(pairs) - len(answered),
        "margin": margin,
        "chat": alone,
        "points": [hybrid.at(threshold) for threshold in _thinned(hybrid.thresholds())],
        "chosen": {"chosen_on": len(pairs), "reported_on": len(answered), **_choose(pairs, margin, hybrid, alone)},
    }


def chat_row_of(row: Row, rows: Sequence[Row]) -> Row | None:
    """The chat model that a curve of `row` escalates to."""
    peers = [peer for peer in rows if peer.key[:2] == row.key[:2] and _is_all_by_chat(peer)]
    return min((peer for peer in peers if not task_differences(row, peer)), key=partial(distance, row), default=None)


def distance(row: Row, chat: Row) -> tuple[bool, ...]:
    """Orders the chat models' rows: first the one that the settings name, and the run that was most like the row's."""
    other_name = chat.key.model != row.conditions.model.get("chat", CHAT)
    other_source = (chat.source == "stand-in") != (row.source == "stand-in")
    return other_name, chat.conditions.settings != row.conditions.settings, other_source


def _decisions(row: Row) -> dict[tuple[str, int, int], TimedDecision]:
    if any(outcome.decisions is None for outcome in row.outcomes):
        return {}
    return {(one.sample, outcome.trial, one.place): one for outcome in row.outcomes for one in outcome.decisions or ()}


def _is_all_by_chat(row: Row) -> bool:
    if any(outcome.decisions is None for outcome in row.outcomes):
        return False
    answered = (decision for outcome in row.outcomes for decision in outcome.decisions or () if not decision.unanswered)
    return {decision.by_chat and decision.top is None for decision in answered} == {True}


def _choose(pairs: Sequence[_PairedDecision], margin: float, hybrid: _Hybrid, alone: dict[str, Any]) -> dict[str, Any]:
    found, needed = find_threshold(*_arrays(pairs), margin=margin)
    # To keep nothing but the requests that failed is no hybrid.
    if not found or not any(pair.own.top is not None and pair.top >= found.confidence for pair in pairs):
        return {"escalate_below": None, "needed": needed}
    point = hybrid.at(found.escalate_below)
    return {**point, "chat": alone, "within_margin": True, "loss_bound": found.loss_bound, "needed": None}


def _arrays(pairs: Sequence[_PairedDecision]) -> tuple[list[float], list[int], list[str]]:
    return [pair.top for pair in pairs], [pair.loss for pair in pairs], [pair.own.sample for pair in pairs]


def _add(whole: _Sum, part: _Sum | TimedDecision) -> _Sum:
    return _Sum(whole.right + part.right, whole.seconds + part.seconds, total([whole.cost_usd, part.cost_usd]))


def _per_decision(whole: _Sum, size: int) -> dict[str, Any]:
    cost = None if whole.cost_usd is None else whole.cost_usd / size
    return {"accuracy": whole.right / size, "seconds": whole.seconds / size, "cost_usd": cost}


def _chat_alone(pairs: Sequence[_PairedDecision]) -> dict[str, Any]:
    return _per_decision(reduce(_add, (pair.chat for pair in pairs), _NOTHING), len(pairs))


def _thinned(thresholds: Sequence[float]) -> Sequence[float]:
    if len(thresholds) <= MAX_POINTS:
        return thresholds
    return [thresholds[place * (len(thresholds) - 1) // (MAX_POINTS - 1)] for place in range(MAX_POINTS)]
