"""What a site has decided and saved. The proxy keeps it for `/health`, and the audit adds it up from the log."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pytest_s1a.http.prices import Price
from pytest_s1a.wires.usage import Usage

OUTCOMES = ("agreed", "differed", "failed")
_CACHED_FROM = 1024  # tokens; OpenAI caches a prompt of that length unasked


class Check(NamedTuple):
    """`dollars` is what it cost, and `avoided` what deciding such a turn saves. None stands for unknown."""

    outcome: str
    dollars: float | None = None
    avoided: float | None = None


@dataclass
class _Spent:
    """Dollars for some calls. One of unknown cost counts as much as the others do on average."""

    dollars: float = 0.0
    calls: int = 0
    priced: int = 0

    def add(self, dollars: float | None) -> None:
        if dollars != 0:  # a call that was never made, or refused for free, says nothing of the others
            self.dollars += dollars or 0.0
            self.calls += 1
            self.priced += dollars is not None

    @property
    def estimate(self) -> float | None:
        return self.dollars * self.calls / self.priced if self.priced else None if self.calls else 0.0


@dataclass
class Tally:
    turns: int = 0
    decided: int = 0
    checks: Counter[str] = field(default_factory=Counter)
    _decisions: _Spent = field(default_factory=_Spent)
    _checks: _Spent = field(default_factory=_Spent)
    _avoided: float = 0.0  # by the turns that the answered checks stand for
    _stood_for: float = 0.0

    def add_turn(self, *, is_decided: bool, dollars: float | None) -> None:
        """`dollars` are the decision model's, which is paid for a turn that it passes on too."""
        self.turns += 1
        self.decided += is_decided
        self._decisions.add(dollars)

    def add_check(self, check: Check, chance: float) -> None:
        """`chance` is the one with which its turn was drawn. An answer without a price counts as saving nothing."""
        self.checks[check.outcome] += 1
        self._checks.add(check.dollars)
        if check.outcome != "failed":
            self._avoided += (check.avoided or 0.0) / chance
            self._stood_for += 1 / chance

    @property
    def agreement(self) -> float | None:
        answered = self.checks["agreed"] + self.checks["differed"]
        return self.checks["agreed"] / answered if answered else None

    @property
    def saved_usd(self) -> float | None:
        """The decided turns at the checks' mean price, less the dollars for checks and for the decision model."""
        decisions = self._decisions.estimate
        checks = self._checks.estimate
        if decisions is None or checks is None or (self.decided and not self._stood_for):
            return None
        return (self.decided and self.decided * self._avoided / self._stood_for) - decisions - checks

    def to_json(self) -> dict[str, Any]:
        return {
            "turns": self.turns,
            "decided": self.decided,
            "checks": {outcome: self.checks[outcome] for outcome in OUTCOMES},
            "agreement": self.agreement,
            "saved_usd": self.saved_usd,
        }


def avoided_dollars(price: Price, usage: Usage, repeated: float, *, caches_unasked: bool) -> float | None:
    """Return what a check's turn would have cost if no turn were decided, and so the provider's cache were warm.

    A check is rare and may find that cache cold, and a conversation's next chat call pays for what a decided turn
    didn't put there. So the `repeated` share of the input, which other calls send too, counts at the cache's price.
    """
    if (dollars := price.cost(usage)) is None:
        return None
    _, read, written = usage.input_parts
    cached = max(read, round(repeated * (usage.input_tokens or 0)))
    warm = replace(usage, cached_tokens=cached, cache_write_tokens=0, hour_write_tokens=0, reported_usd=None)
    has_rate = price.listed.has_cached_price(warm) if price.listed else price.cached_input is not None
    may_cache = caches_unasked and cached >= _CACHED_FROM and (has_rate or usage.reported_usd is not None)
    if not (read or written or may_cache):
        return dollars
    if has_rate and (at_rate := price.cost(warm)) is not None:
        return min(dollars, at_rate)
    # Without its price, the cache counts as free.
    return dollars * (1 - cached / ((usage.input_tokens or 0) + (usage.output_tokens or 0)))
