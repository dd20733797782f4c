"""What the log of `s1a proxy` says beside its calls: how each was drawn, and what each site decided and saved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

import msgspec

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable, shown
from pytest_s1a.decide.record import Withheld
from pytest_s1a.serve.proxy.tally import Check, Tally
from pytest_s1a.serve.proxy.turn_log import LOG_FORMAT

NO_SITE = ""  # as a site's name: the proxy served some, and the turn was of none

_Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None
_LEAST_CHANCE = 1e-9
_MAX_SITES = 1000
_KINDS = ("decided", "passed")


@dataclass(frozen=True, slots=True)
class Served:
    """A call's place in the proxy's sample. It stands for so many `turns`: none, if it is outside."""

    turns: float
    time: str = ""  # the proxy's dates are in order as texts
    site: str | None = None  # its name in the proxy's settings
    was_passed: bool = False  # on by the decision model, which could have had it


class _Check(msgspec.Struct):
    outcome: Literal["agreed", "differed", "failed"]
    dollars: _Dollars = None
    avoided: _Dollars = None


class _Site(msgspec.Struct):
    name: str
    version: str
    stopped: str | None = None
    decision_usd: _Dollars = None
    check: _Check | None = None


class About(msgspec.Struct):
    """A line's key "s1a". Format 1 has no chance, since all turns had the same."""

    sampled: bool
    chance: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1.0
    time: str = ""
    seconds: float | None = None
    answered_by: str | None = None
    reason: str | None = None
    error: str | None = None
    site: _Site | None = None
    unmatched: bool = False

    @classmethod
    def read(cls, about: dict[str, Any]) -> About:
        """Raises a ValueError for a damaged one."""
        if (version := about.get("format", 1)) not in range(1, LOG_FORMAT + 1):
            raise DataError(
                f"this proxy's log has format {shown(version)}, and this release reads up to {LOG_FORMAT}. "
                "Upgrade pytest-s1a."
            )
        try:
            return msgspec.convert(about, cls)
        except msgspec.ValidationError as error:
            raise ValueError(error) from None

    @property
    def served(self) -> Served:
        site = printable(self.site.name, 200) if self.site else NO_SITE if self.unmatched else None
        was_passed = self.reason not in (None, "decided", *get_args(Withheld))
        return Served(self.sampled / max(self.chance, _LEAST_CHANCE), self.time, site, was_passed)

    @property
    def mark(self) -> Hashable:
        """What tells its turn from any other, in files that overlap."""
        return self.time, self.seconds


@dataclass
class ServedSite:
    """All of one site's lines. `stops` has the time of the first stop, for each version of its table that had one."""

    tally: Tally = field(default_factory=Tally)
    stops: dict[str, str] = field(default_factory=dict)
    drawn: Counter[str] = field(default_factory=Counter)  # the "decided" and the "passed" turns of the sample
    answered: Counter[str] = field(default_factory=Counter)  # those of them, by the chat model

    @property
    def passed_to_keep(self) -> float:
        """The share of the sample's passed turns that leaves them in proportion, where more checks failed than they."""
        decided, passed = (self.answered[key] / self.drawn[key] if self.drawn[key] else 1.0 for key in _KINDS)
        return decided / passed if decided < passed else 1.0

    @property
    def stopped(self) -> str | None:
        """When the last of those versions was stopped."""
        return max(self.stops.values(), default=None)


def add_line(sites: dict[str, ServedSite], about: About, *, is_answered: bool) -> None:
    """Count a line at its site, as the proxy did."""
    name = about.served.site
    if about.site is None or name is None or (name not in sites and len(sites) >= _MAX_SITES):
        return
    line = about.site
    site = sites.setdefault(name, ServedSite())
    site.tally.add_turn(is_decided=about.answered_by == "decision" and not about.error, dollars=line.decision_usd)
    if line.check:
        check = Check(line.check.outcome, line.check.dollars, line.check.avoided)
        site.tally.add_check(check, max(about.chance, _LEAST_CHANCE))
    if about.sampled and (about.served.was_passed or about.reason == "decided"):
        kind = _KINDS[about.served.was_passed]
        site.drawn[kind] += 1
        site.answered[kind] += is_answered
    if line.stopped:
        site.stops[line.version] = min(line.stopped, site.stops.get(line.version, line.stopped))
