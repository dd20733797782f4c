"""What a call cost: as reported, at the settings' prices, or at the provider's. None stands for unknown."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.http.price_list import ListPrice
from pytest_s1a.wires.usage import Usage

_CACHE_WRITE_FACTOR = 1.25  # OpenAI's, and Anthropic's for its default cache
_HOUR_WRITE_FACTOR = 2  # Anthropic's
_CACHED_AS_FRESH = "cached input is priced as fresh input; set usd_per_million_cached_input"
_CACHE_WRITES = f"input written to a cache is priced at {_CACHE_WRITE_FACTOR} times fresh input"
_HOUR_WRITES = f"input written to a cache for an hour is priced at {_HOUR_WRITE_FACTOR} times fresh input"


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens from the settings, and the provider's list where those don't suffice."""

    input: float | None
    cached_input: float | None
    output: float | None
    listed: ListPrice | None = None

    @classmethod
    def of(cls, settings: ModelSettings, *, decides: bool, origin: str = "", model: str = "") -> Price:
        """Find a model's price. Loading the list is slow, so call it off the clock."""
        per_input = settings.usd_per_million_input
        per_cached = settings.usd_per_million_cached_input
        per_output = settings.usd_per_million_output
        if per_input is not None and (decides or per_output is not None):
            return cls(per_input, per_cached, per_output or 0.0)
        given = {"input_mtok": per_input, "cache_read_mtok": per_cached, "output_mtok": per_output}
        overrides = {name: price for name, price in given.items() if price is not None}
        listed = ListPrice.find(origin, model, decides=decides, overrides=overrides)
        return cls(per_input, per_cached, per_output, listed)

    @property
    def known(self) -> bool:
        return self.listed.known if self.listed else self.input is not None and self.output is not None

    def cost(self, usage: Usage) -> float | None:
        if usage.reported_usd is not None:
            return usage.reported_usd
        for_tokens = self.listed.cost(usage) if self.listed else self._from_settings(usage)
        return None if for_tokens is None else for_tokens + usage.fee_usd

    def notes(self, usages: Iterable[Usage]) -> list[str]:
        """Say what a reader of these calls' dollars should know, each sentence once."""
        notes = []
        for usage in usages:
            if usage.reported_usd is not None or self.cost(usage) is None:
                continue
            _, read, written = usage.input_parts
            if self.listed:
                notes.append(self.listed.describe(usage))
            elif self.input:
                for_an_hour = usage.written_for_an_hour
                notes += [_CACHE_WRITES] * (written > for_an_hour) + [_HOUR_WRITES] * (for_an_hour > 0)
            if read and not (self.listed.has_cached_price(usage) if self.listed else self.cached_input is not None):
                notes.append(_CACHED_AS_FRESH)
        return list(dict.fromkeys(notes))

    def _from_settings(self, usage: Usage) -> float | None:
        if self.input is None or self.output is None:
            return None
        if (self.input and usage.input_tokens is None) or (self.output and usage.output_tokens is None):
            return None
        fresh, read, written = usage.input_parts
        per_cached = self.input if self.cached_input is None else self.cached_input
        for_an_hour = usage.written_for_an_hour
        as_fresh = fresh + (written - for_an_hour) * _CACHE_WRITE_FACTOR + for_an_hour * _HOUR_WRITE_FACTOR
        for_input = as_fresh * self.input + read * per_cached
        return (for_input + (usage.output_tokens or 0) * self.output) / 1e6
