"""Sharing a model's window among the parts of its input, and counting what didn't fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence


def share(needs: Sequence[int], room: int, least: int = 0) -> list[int]:
    """How much of `room` each part gets: short parts stay whole, and the long ones get the same.

    Where that would leave the long ones under `least`, they get `least`, and the last parts get nothing.
    """
    left = room
    for done, need in enumerate(sorted(needs)):
        level = left // (len(needs) - done)
        if need > level:
            break
        left -= need
    else:
        return list(needs)
    shares = []
    for need in needs:
        shares.append(min(need, max(level, least), room))
        room -= shares[-1]
    return shares


def total_cut(cuts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """A request's cut from those of its questions. They share the state, so its cut is the worst, not the sum."""
    total: dict[str, int] = {}
    for cut in cuts:
        for part, count in cut.items():
            so_far = total.get(part, 0)
            total[part] = max(so_far, count) if part.startswith("state_") else so_far + count
    return {part: count for part, count in total.items() if count}
