"""A row's accuracy, mistakes and calibration, in words."""

from collections.abc import Mapping
from typing import Any

from pytest_s1a.core.text import printable
from pytest_s1a.report.escalation import precision_line

_NAMED = 3  # labels or mistakes in one line of the terminal
_LABEL_WIDTH = 24


def lines(figures: Mapping[str, Any]) -> list[str]:
    """At most five lines of plain text for the terminal, however many labels there are."""
    if not figures:
        return []
    found = [_accuracy_line(figures), _recall_line(figures), _mistakes_line(figures)]
    if figures["calibration"]:
        found += [_calibration_line(figures["calibration"]), precision_line(figures["threshold"])]
    return [line for line in found if line]


def _accuracy_line(figures: Mapping[str, Any]) -> str:
    line = (
        f"accuracy {figures['accuracy']:.1%} ({figures['correct']}/{figures['decisions']}), "
        f"against {figures['constant_baseline']:.1%} for a constant answer"
    )
    if figures["unanswered"]:
        line += f"; {figures['unanswered']} without an answer"
    if escalated := figures["escalated"]:
        line += f"; {escalated['decisions']} escalated, {escalated['correct']} of them right"
    return line


def _recall_line(figures: Mapping[str, Any]) -> str:
    missed = sorted((recall, label) for label, recall in figures["recall"].items() if recall < 1)
    named = [
        f"{_short(label)} {figures['confusion'][label].get(label, 0)}/{figures['support'][label]}"
        for _, label in missed[:_NAMED]
    ]
    return f"lowest recall: {', '.join(named)}" if named else ""


def _mistakes_line(figures: Mapping[str, Any]) -> str:
    mistakes = sorted(
        (-count, label, key)
        for label, keys in figures["confusion"].items()
        for key, count in keys.items()
        if key != label
    )
    named = [f"{_short(label)} taken for {_short(key)} ({-count})" for count, label, key in mistakes[:_NAMED]]
    return f"commonest mistakes: {', '.join(named)}" if named else ""


def _calibration_line(found: Mapping[str, Any]) -> str:
    return f"Brier {found['brier']:.3f}, ECE {found['ece']:.3f} (noise floor {found['ece_noise_floor']:.3f})"


def _short(label: str) -> str:
    return printable(label, _LABEL_WIDTH)
