"""Providers' list prices, from the data that is installed with genai-prices. Nothing is fetched."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from pytest_s1a.core.model_names import OPENAI_DECISIONS
from pytest_s1a.wires.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# The library's own patterns would need its slow import for every URL, and they take in look-alike hosts. Clouds
# such as Azure, Bedrock and Vertex are left out: their prices go by region and contract, which no reply names.
PROVIDERS = {
    "https://api.anthropic.com": "anthropic",
    "https://api.arcee.ai": "arcee",
    "https://api.cerebras.ai": "cerebras",
    "https://api.cohere.ai": "cohere",
    "https://api.cohere.com": "cohere",
    "https://api.deepseek.com": "deepseek",
    "https://api.fireworks.ai": "fireworks",
    "https://api.groq.com": "groq",
    "https://api.meta.ai": "meta",
    "https://api.minimax.io": "minimax",
    "https://api.mistral.ai": "mistral",
    "https://api.moonshot.ai": "moonshotai",
    "https://api.novita.ai": "novita",
    "https://api.openai.com": "openai",
    "https://api.together.xyz": "together",
    "https://api.typesafe.ai": "typesafe",
    "https://api.x.ai": "x-ai",
    "https://generativelanguage.googleapis.com": "google",
    "https://inference.baseten.co": "baseten",
    "https://openrouter.ai": "openrouter",
}
_DECISION_PROVIDERS = {"openai": OPENAI_DECISIONS}  # the same model has another price on /v1/decisions
_STANDARD = (None, "default", "auto", "standard", "on_demand", "global", "not_available")  # a tier, speed or region
_SNAPSHOT = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$")
_SATURDAY = 5


@dataclass(frozen=True)
class ListPrice:
    """One model at one provider. `overrides` are the prices that the settings give, under the list's names."""

    provider: str
    asked: str
    decides: bool
    overrides: Mapping[str, float]

    @classmethod
    def find(cls, origin: str, model: str, *, decides: bool, overrides: Mapping[str, float]) -> ListPrice | None:
        provider = PROVIDERS.get(origin.lower())
        if provider is None:
            return None
        price = cls(_DECISION_PROVIDERS.get(provider, provider) if decides else provider, model, decides, overrides)
        price.cost(Usage(1, None, 1))  # loads the list and its arithmetic, now that no clock runs
        return price

    @property
    def known(self) -> bool:
        model = _find_model(self.provider, _plain(self.asked))
        return model is not None and self._is_whole(model, model.get_prices(datetime.now(UTC)))

    def cost(self, usage: Usage) -> float | None:
        rates = self._rates(usage)
        if rates is None or usage.input_tokens is None or (rates.output_mtok and usage.output_tokens is None):
            return None
        from genai_prices import Usage as Counts

        _, read, written = usage.input_parts
        counts = Counts(
            input_tokens=usage.input_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=usage.written_for_an_hour,
            output_tokens=usage.output_tokens or 0,
        )
        try:
            return float(rates.calc_price(counts)["total_price"])
        except ValueError:  # the list prices something that these counts don't settle
            return None

    def has_cached_price(self, usage: Usage) -> bool:
        rates = self._rates(usage)
        return rates is not None and rates.cache_read_mtok is not None

    def describe(self, usage: Usage) -> str:
        """Name all that could make the same reply cost something else another day."""
        from genai_prices import __version__

        model = self._answerer(usage)
        assert model is not None
        text = f"{model.id} is priced as genai-prices {__version__} lists it for {_provider(self.provider).name}"
        if _goes_by_the_hour(model):
            text += ", by the hour of each call"
        elif usage.created is None and (since := _last_change(model)):
            text += f", at the price in force since {since}"
        return text + (", where the settings give no price" if self.overrides else "")

    def _answerer(self, usage: Usage) -> ModelInfo | None:
        """Find the model that answered, since an alias moves; unless its name only says less, or adds a date."""
        asked = _plain(self.asked)
        answered = _plain(usage.model or self.asked)
        if asked.startswith(f"{answered}:"):  # OpenRouter's variants, such as ":free"
            answered = asked
        model = _find_model(self.provider, answered)
        return model or (_find_model(self.provider, asked) if _SNAPSHOT.sub("", answered) == asked else None)

    def _rates(self, usage: Usage) -> ModelPrice | None:
        """Return the rates at the time in the reply, so that a replay costs what its recording did."""
        model = self._answerer(usage)
        if model is None or not usage.only_text:
            return None
        when = usage.created or datetime.now(UTC)
        if _goes_by_the_hour(model) and (usage.created is None or _is_weekend_peak(model, when)):
            return None
        context = _context(usage)
        variants = (variant for variant in model.price_variants or () if variant.when == context)
        if context and not any(not variant.constraint or variant.constraint.active(when) for variant in variants):
            return None
        rates = copy(model.get_prices(when, context))
        for name, price in self.overrides.items():
            setattr(rates, name, Decimal(str(price)))
        lacks_rate = usage.written_for_an_hour and rates.cache_write_1h_mtok is None
        return rates if self._is_whole(model, rates) and not lacks_rate else None

    def _is_whole(self, model: ModelInfo, rates: ModelPrice) -> bool:
        """Tell whether both prices are there: the list leaves out an unknown one just as one that is zero."""
        return rates.input_mtok is not None and (
            self.decides or "embedding" in model.id or rates.output_mtok is not None
        )


def _context(usage: Usage) -> dict[str, str]:
    """Return what sets a call apart from a standard one, under the names of the list's variants."""
    tier = "processing" if usage.service_tier == "batch" else "service_tier"
    given = {tier: usage.service_tier, "speed": usage.speed, "inference_geo": usage.region}
    return {name: str(value) for name, value in given.items() if value not in _STANDARD}


def _plain(name: str) -> str:
    return name.lower().removeprefix("models/")  # as Gemini lists them


def _provider(name: str) -> Provider:
    # Not through the library's snapshot, which another package in this process may have swapped for a download.
    from genai_prices.data import providers
    from genai_prices.types import Provider

    return next((provider for provider in providers if provider.id == name), None) or Provider(name, name, "")


@lru_cache(maxsize=1024)
def _find_model(provider: str, name: str) -> ModelInfo | None:
    """Find a model in the list, which would price a new "x-ultra" as "x", and a search without its fees."""
    model = _provider(provider).find_model(name)
    is_other = model and re.match(rf"{re.escape(model.id.lower())}-.*[a-z]", _SNAPSHOT.sub("", name))
    return None if is_other or "-search" in name else model


def _constraints(model: ModelInfo) -> list[object]:
    return [price.constraint for price in model.prices] if isinstance(model.prices, list) else []


def _goes_by_the_hour(model: ModelInfo) -> bool:
    from genai_prices.types import TimeOfDateConstraint

    return any(isinstance(one, TimeOfDateConstraint) for one in _constraints(model))


def _is_weekend_peak(model: ModelInfo, when: datetime) -> bool:
    """Tell whether the list would charge double in error: DeepSeek has no peak hours at weekends."""
    from genai_prices.types import TimeOfDateConstraint

    hours = (one for one in _constraints(model) if isinstance(one, TimeOfDateConstraint))
    return when.weekday() >= _SATURDAY and any(one.active(when) for one in hours)


def _last_change(model: ModelInfo) -> date | None:
    from genai_prices.types import StartDateConstraint

    changes = (one for one in _constraints(model) if isinstance(one, StartDateConstraint))
    return max((one.start_date for one in changes if one.active(datetime.now(UTC))), default=None)
