"""What a run says of each decision model against the chat model, of two chat models, and of two variants."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pytest_s1a.analysis import tradeoff
from pytest_s1a.analysis.gate import variant_names
from pytest_s1a.analysis.matching import match
from pytest_s1a.analysis.pairs import Versus, obstacles, side_by_side
from pytest_s1a.analysis.rows import Row
from pytest_s1a.analysis.unanswered import Sides
from pytest_s1a.core.model_names import BASELINES

Finding = Literal["better", "worse", "too early", "broken", "no turn", "reference unanswered", "fell back"]

_FEW_FALLBACKS = 0.05  # of the samples; more would pull a difference, and its interval, noticeably towards zero


@dataclass(frozen=True)
class Conclusion:
    row: Row
    versus: Versus
    finding: Finding
    unanswered: int  # of the samples that both played
    reference_unanswered: int
    fell_back: int  # not among `unanswered`
    curve: Mapping[str, Any] | None  # of a hybrid, if the reference is its chat model


class Incomparable(NamedTuple):
    """Two rows of runs under different conditions."""

    row: Row
    reference: Row
    differences: list[str]


def conclusions(rows: Sequence[Row], against: str | None = None) -> Iterator[Conclusion | Incomparable]:
    """`against` picks the reference among several chat models or variants."""
    scenarios: dict[str, list[Row]] = {}
    for row in rows:
        if row.played and not is_baseline(row):
            scenarios.setdefault(row.key.scenario, []).append(row)
    for peers in scenarios.values():
        for row in sorted(peers, key=lambda row: not row.has_decision_model):
            yield from _against_one_of(_chat_references(row, peers, against), row)
        for row in peers:
            yield from _against_one_of(_variant_references(row, peers, against), row)


def _chat_references(row: Row, peers: Sequence[Row], against: str | None) -> list[Row]:
    """The chat models' rows to set it against, the best choice first."""
    chats = [peer for peer in peers if peer.key.variant == row.key.variant and not peer.has_decision_model]
    if row.has_decision_model:
        return sorted(chats, key=lambda chat: (chat.key.model != against, tradeoff.distance(row, chat)))
    names = [chat.key.model for chat in chats]
    first = against if against in names else names[0]
    return [chat for chat in reversed(chats) if chat.key.model == first != row.key.model]


def _variant_references(row: Row, peers: Sequence[Row], against: str | None) -> list[Row]:
    """Many variants are most often many tasks, and so are compared only on request, or on samples with identities."""
    variants = [peer for peer in peers if peer.key.model == row.key.model]
    keys = list(dict.fromkeys(peer.key for peer in variants))
    named = [key for key in keys if against in variant_names(key)]
    if not (named or len(keys) == 2 or row.identities):
        return []
    first = (named or keys)[0]
    return [peer for peer in reversed(variants) if peer.key == first != row.key and not peer.took_no_turn]


def _against_one_of(references: Sequence[Row], row: Row) -> Iterator[Conclusion | Incomparable]:
    differences = [obstacles(reference, row) for reference in references]
    for reference, found in zip(references, differences, strict=True):
        if not found and (compared := side_by_side(reference, row)):
            yield _conclude(row, compared)
            return
    if references and all(differences):
        yield Incomparable(row, references[0], differences[0])


def is_baseline(row: Row) -> bool:
    return row.kind in BASELINES


def model_speedup(row: Row, compared: Versus) -> float | None:
    """None beside a baseline, whose time is that of no model, and for a decision model that took no turn."""
    return None if is_baseline(row) or is_baseline(compared.first) or row.took_no_turn else compared.speedup


def _conclude(row: Row, compared: Versus) -> Conclusion:
    reference = compared.first
    matched = match(reference, row).before
    shared = row.samples.keys() & matched.samples.keys()
    unanswered, reference_unanswered = (len(side.without_answer & shared) for side in (row, matched))
    fell_back = len(row.fell_back & shared)
    low, high = compared.score_difference_ci95 or (0.0, 0.0)
    finding: Finding
    if row.broken or reference.broken:
        finding = "broken"
    elif row.took_no_turn:
        finding = "fell back" if fell_back else "no turn"
    elif high < 0:
        finding = "worse"
    elif reference_unanswered:
        finding = "reference unanswered"
    elif low > 0 and (not fell_back or _is_better_at_worst(matched, row)):
        finding = "better"
    else:
        finding = "fell back" if fell_back > _FEW_FALLBACKS * len(shared) or low > 0 else "too early"
    curve = tradeoff.curve(row, [reference])
    return Conclusion(row, compared, finding, unanswered - fell_back, reference_unanswered, fell_back, curve)


def _is_better_at_worst(reference: Row, row: Row) -> bool:
    paired = Sides(reference, row).paired("score", lean=-1)
    return bool(paired and paired.interval and paired.interval[0] > 0)
