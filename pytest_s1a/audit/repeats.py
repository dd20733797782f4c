"""How often the chat model disagreed with itself."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.audit.sites.found import Site
from pytest_s1a.decide.menu import Menu
from pytest_s1a.wires.message import read_message


class Repeats(NamedTuple):
    """How many texts were sent more than once, and the chance that two answers to one of them differ."""

    texts: int = 0
    disagreement: float | None = None


def find_repeats(site: Site, calls: Sequence[SampledCall], *, copy: bool) -> Repeats:
    """Compare the answers to each repeated text as a decision would be compared. Its date and ids may differ."""
    by_text = defaultdict(list)
    for call in calls if site.kind != "text" else ():
        if call.is_judged:
            by_text[_text(site, call)].append(call)
    chances = []
    for same in (same for same in by_text.values() if len(same) > 1):
        menu = Menu(same[0].turn, site.settings, copy=copy)
        answers = Counter(menu.compared(read_message(call.message)) for call in same)
        chances.append(1 - sum(n * (n - 1) for n in answers.values()) / (len(same) * (len(same) - 1)))
    return Repeats(len(chances), fmean(chances) if chances else None)


def _text(site: Site, call: SampledCall) -> Hashable:
    slots = None if site.template.has_history else call.slots
    return call.request_json if slots is None else tuple(slots.texts)
