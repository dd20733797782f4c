"""Thresholds and a predicted hybrid's curve, in words."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from pytest_s1a.report import layout

_FLOAT_ERROR = 1e-6


def at_quarters(points: Collection[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    near = (min(points, key=lambda point: abs(point["escalated_share"] - share)) for share in (0, 0.25, 0.5, 0.75))
    return list({point["escalate_below"]: point for point in near}.values())


def lines(curve: Mapping[str, Any], chat: str) -> list[str]:
    """A few lines of plain text for the terminal. `chat` is the chat model's name, with its mark."""
    shown = (point for point in at_quarters(curve["points"]) if point["escalated_share"])
    left_out = f", without {curve['unanswered']:,} that it didn't answer" if curve["unanswered"] else ""
    return [
        f"as a hybrid with {chat}, predicted from {curve['decisions']:,} decisions{left_out} "
        f"(alone: {_figures(curve['chat'])}):",
        *(f"escalate_below = {point['escalate_below']}: {_figures(point)}" for point in shown),
        conclusion(curve, chat),
    ]


def conclusion(curve: Mapping[str, Any], chat: str) -> str:
    chosen = curve["chosen"]
    if chosen["escalate_below"] is None:
        return recommendation(curve, chat)
    return f"{_goal(curve, chat)}, with 95% confidence: escalate_below = {chosen['escalate_below']}, {_figures(chosen)}"


def recommendation(curve: Mapping[str, Any], chat: str) -> str:
    """The threshold alone, as part of a sentence."""
    chosen, goal = curve["chosen"], _goal(curve, chat)
    if chosen["escalate_below"] is None:
        return f"no threshold can be shown to stay {goal}{_shortfall(chosen['needed'])}"
    kept = math.floor(100 * (1 - chosen["escalated_share"]) + _FLOAT_ERROR)
    share = f"{kept}%" if kept else "under 1%"
    return f"with escalate_below = {chosen['escalate_below']} it would keep {share} of the decisions and stay {goal}"


def precision_line(found: Mapping[str, Any]) -> str:
    start = f"threshold for {found['wanted'] * 100:g}% precision"
    if found["probability"] is None:
        return f"{start}: none holds{_shortfall(found['needed'])}"
    return (
        f"{start}, with 95% confidence: {found['escalate_below']}, which covers {found['coverage']:.0%} "
        f"at {found['precision']:.1%} ({found['correct']}/{found['trusted']})"
    )


def _goal(curve: Mapping[str, Any], chat: str) -> str:
    points = f"{curve['margin'] * 100:g}"
    return f"within {points} point{'s' * (points != '1')} of the accuracy of {chat}"


def _shortfall(needed: int | None) -> str:
    if needed is None:
        return ": even its surest decisions fall short"
    return f", which would take about {needed:,} samples"


def _figures(point: Mapping[str, Any]) -> str:
    escalated = f"{point['escalated_share']:.0%} escalated, " if "escalated_share" in point else ""
    band = (
        " (difference {:+.1f} to {:+.1f} points)".format(*(100 * end for end in ends))
        if (ends := point.get("difference_ci95"))
        else ""
    )
    cost = "cost unknown" if point["cost_usd"] is None else f"${layout.dollars(point['cost_usd'])}"
    return f"{escalated}{point['accuracy']:.1%} right{band}, {layout.number(point['seconds'], 2)} s, {cost}"
