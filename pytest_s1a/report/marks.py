"""The sign beside a model that didn't answer itself, and the one place that explains it."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.text import printable

_SIGNS = {"stand-in": "*", "custom endpoint": "†"}


def marked(row: Row) -> str:
    """Return the model's name with its sign. Whatever shows it must show the `legend` too."""
    return printable(row.key.model) + _SIGNS.get(row.mark, "")


def legend(rows: Iterable[Row]) -> list[str]:
    """Return a sentence for each sign among the rows, which says who answered."""
    answerers: dict[str, dict[str, None]] = {mark: {} for mark in _SIGNS}
    for row in rows:
        if row.mark and row.played:
            answerers[row.mark][f"{row.answered_by or 'an unnamed model'} for {row.key.model}"] = None
    stand_ins, custom = (", ".join(found) for found in answerers.values())
    sentences = [
        stand_ins and f"* A stand-in answered, so this says nothing about the model itself: {stand_ins}.",
        custom and f"† A custom endpoint answered, and not the model's provider: {custom}.",
    ]
    return [printable(sentence) for sentence in sentences if sentence]
