"""What a hybrid would score, take and cost at each `escalate_below`, from one run of its two models."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Decimal
from functools import reduce
from itertools import accumulate, count, pairwise
from typing import Any, NamedTuple

from pytest_s1a.analysis import statistics
from pytest_s1a.analysis.calibration import choosing_half
from pytest_s1a.analysis.rows import Row, means
from pytest_s1a.analysis.trials import Trial
from pytest_s1a.core.episode import total
from pytest_s1a.core.model_names import CHAT

DEFAULT_MARGIN = 0.02  # of accuracy
MAX_POINTS = 101
_FLOAT_ERROR = 1e-9


class _PairedTrial(NamedTuple):
    """One decision, as each of the two models made it."""

    own: Trial
    chat: Trial

    @property
    def top(self) -> float:
        """A request that failed ends a hybrid's turn too, so no threshold escalates it."""
        return math.inf if self.own.top is None else self.own.top

    def escalated(self) -> Trial:
        """The hybrid asks its decision model before each of the chat model's turns."""
        own, chat, turns = self.own, self.chat, max(self.chat.requests, 1)
        cost = total([chat.cost_usd, *[own.request_cost_usd] * turns])
        return chat._replace(seconds=chat.seconds + turns * own.request_seconds, cost_usd=cost)


class _Hybrid:
    """Running totals in the order of confidence, so that a threshold's figures are a look-up."""

    def __init__(self, pairs: Sequence[_PairedTrial]) -> None:
        pairs = sorted(pairs, key=lambda pair: pair.top)
        self._tops = [pair.top for pair in pairs]
        self._escalated = list(accumulate((pair.escalated() for pair in pairs), _add, initial=_NOTHING))
        self._kept = list(accumulate((pair.own for pair in reversed(pairs)), _add, initial=_NOTHING))[::-1]

    def thresholds(self) -> list[float]:
        """One for each way to part the decisions, rising. The setting ends at 1, which a certain answer reaches."""
        tops = sorted({top for top in self._tops if top < 1})
        return [0.0, *(_plainest(low, high) for low, high in pairwise([*tops, 1.0]))]

    def at(self, threshold: float) -> dict[str, Any]:
        size, escalated = len(self._tops), bisect_left(self._tops, threshold)
        whole = _add(self._escalated[escalated], self._kept[escalated])
        return {"escalate_below": threshold, "escalated_share": escalated / size, **_per_decision(whole, size)}


class _Sum(NamedTuple):
    right: int
    seconds: float
    cost_usd: float | None


_NOTHING = _Sum(0, 0.0, 0.0)


def curve(row: Row, rows: Sequence[Row]) -> dict[str, Any] | None:
    """The figures of a hybrid of `row`'s decision model and a chat model among `rows`, ready for JSON.

    None unless both answered the same independent, labelled decisions, and the model's confidence varies.
    """
    own = _trials(row)
    if row.conditions.model.get("escalate_below") is not None or any(trial.by_chat for trial in own.values()):
        return None
    if len({trial.top for trial in own.values()} - {None}) < 2 or (chat_row := _chat_row(row, rows)) is None:
        return None
    chat = _trials(chat_row)
    pairs = [_PairedTrial(trial, chat[key]) for key, trial in own.items() if key in chat]
    if not pairs:
        return None
    hybrid, margin = _Hybrid(pairs), row.conditions.share("margin", DEFAULT_MARGIN)
    return {
        "chat_model": chat_row.key.model,
        "decisions": len(pairs),
        "margin": margin,
        "chat": _chat_alone(pairs),
        "points": [hybrid.at(threshold) for threshold in _thinned(hybrid.thresholds())],
        "chosen": _choose(pairs, margin),
    }


def _trials(row: Row) -> dict[tuple[str, int], Trial]:
    if any(outcome.trials is None for outcome in row.outcomes):
        return {}
    return {(trial.sample, trial.place): trial for outcome in row.outcomes for trial in outcome.trials or ()}


def _chat_row(row: Row, rows: Sequence[Row]) -> Row | None:
    """The chat model that the settings would escalate to, or else the first."""
    peers = [
        peer
        for peer in rows
        if peer.key[:2] == row.key[:2]
        and peer.conditions.data_sha256 == row.conditions.data_sha256
        and (found := _trials(peer))
        and all(trial.by_chat and trial.top is None for trial in found.values())
    ]
    named = row.conditions.model.get("chat", CHAT)
    return next((peer for peer in peers if peer.key.model == named), peers[0] if peers else None)


def _choose(pairs: Sequence[_PairedTrial], margin: float) -> dict[str, Any] | None:
    """The lowest threshold that is within the margin on half of the samples, and how it does on the other half."""
    names = {pair.own.sample for pair in pairs}
    if len(names) < 2 * statistics.MIN_SAMPLES:
        return None
    choosing = choosing_half(names)
    first = [pair for pair in pairs if pair.own.sample in choosing]
    second = [pair for pair in pairs if pair.own.sample not in choosing]
    halves = {"chosen_on": len(first), "reported_on": len(second)}

    hybrid, wanted = _Hybrid(first), _chat_alone(first)["accuracy"] - margin - _FLOAT_ERROR
    threshold = next((value for value in hybrid.thresholds() if hybrid.at(value)["accuracy"] >= wanted), None)
    if threshold is None:
        return {**halves, "escalate_below": None}
    point, chat = _Hybrid(second).at(threshold), _chat_alone(second)
    gains = means((p.own.sample, 0 if p.top < threshold else p.own.right - p.chat.right) for p in second)
    interval = statistics.difference_interval(gains.values(), 1.0)
    return {
        **halves,
        **point,
        "chat": chat,
        "within_margin": point["accuracy"] >= chat["accuracy"] - margin - _FLOAT_ERROR,
        "difference_ci95": list(interval) if interval else None,
    }


def _add(whole: _Sum, part: _Sum | Trial) -> _Sum:
    return _Sum(whole.right + part.right, whole.seconds + part.seconds, total([whole.cost_usd, part.cost_usd]))


def _per_decision(whole: _Sum, size: int) -> dict[str, Any]:
    cost = None if whole.cost_usd is None else whole.cost_usd / size
    return {"accuracy": whole.right / size, "seconds": whole.seconds / size, "cost_usd": cost}


def _chat_alone(pairs: Sequence[_PairedTrial]) -> dict[str, Any]:
    return _per_decision(reduce(_add, (pair.chat for pair in pairs), _NOTHING), len(pairs))


def _plainest(low: float, high: float) -> float:
    """A number above `low` and up to `high` with as few digits as can be, since people copy it into their settings."""
    exact = Decimal(repr(high))
    rounded = (float(exact.quantize(Decimal(10) ** -digits, ROUND_FLOOR)) for digits in count())
    return next(value for value in rounded if value > low) if high > _FLOAT_ERROR else high


def _thinned(thresholds: Sequence[float]) -> Sequence[float]:
    if len(thresholds) <= MAX_POINTS:
        return thresholds
    return [thresholds[place * (len(thresholds) - 1) // (MAX_POINTS - 1)] for place in range(MAX_POINTS)]
