"""A predicted hybrid's curve and threshold, in words."""

from collections.abc import Collection, Mapping
from typing import Any

from pytest_s1a.analysis.statistics import MIN_SAMPLES
from pytest_s1a.core.text import printable
from pytest_s1a.report import layout


def at_quarters(points: Collection[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    near = (min(points, key=lambda point: abs(point["escalated_share"] - share)) for share in (0, 0.25, 0.5, 0.75))
    return list({point["escalate_below"]: point for point in near}.values())


def lines(figures: Mapping[str, Any] | None) -> list[str]:
    """A few lines of plain text for the terminal."""
    if not figures:
        return []
    chat, points = printable(figures["chat_model"], 80), figures["points"]
    shown = (point for point in at_quarters(points) if point["escalated_share"])
    return [
        f"as a hybrid with {chat}, predicted from {figures['decisions']} decisions "
        f"({chat} alone: {_figures(figures['chat'])}):",
        *(f"escalate_below = {point['escalate_below']}: {_figures(point)}" for point in shown),
        _chosen_line(figures["chosen"], f"within {figures['margin'] * 100:g} points of {chat}"),
    ]


def _figures(point: Mapping[str, Any]) -> str:
    escalated = f"{point['escalated_share']:.0%} escalated, " if "escalated_share" in point else ""
    cost = "cost unknown" if point["cost_usd"] is None else f"${layout.dollars(point['cost_usd'])}"
    return f"{escalated}{point['accuracy']:.1%} right, {layout.number(point['seconds'], 2)} s, {cost}"


def _chosen_line(chosen: Mapping[str, Any] | None, goal: str) -> str:
    if chosen is None:
        return f"{goal}: too few samples to choose a threshold, which takes {2 * MIN_SAMPLES}"
    if chosen["escalate_below"] is None:
        return f"{goal}: no threshold, because mistakes that can't be escalated use up the margin"
    low, high = (f"{end * 100:+.1f}" for end in chosen["difference_ci95"])
    verdict = "" if chosen["within_margin"] else ", which falls short"
    return (
        f"{goal} on half of the samples: escalate_below = {chosen['escalate_below']}; on the other half "
        f"{_figures(chosen)}, against {chosen['chat']['accuracy']:.1%} (difference {low} to {high} points){verdict}"
    )
