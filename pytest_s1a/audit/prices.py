"""What a logged call cost, where the log gives only its tokens."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.audit.savings import CacheUse
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.http.prices import Price
from pytest_s1a.wires.usage import Usage

# A log names no provider. These sell their own models, so a name belongs to one of them at most.
_MAKERS = (
    "https://api.openai.com",
    "https://api.anthropic.com",
    "https://generativelanguage.googleapis.com",
    "https://api.x.ai",
    "https://api.mistral.ai",
)
_MAX_MODELS = 1000
_BATCH_FACTOR = 0.5  # OpenAI's and Anthropic's


class LogPrices:
    """Prices calls as the chat model in `settings` that has the logged model's id, or else by its maker's list."""

    def __init__(self, settings: Iterable[ModelSettings] = ()) -> None:
        given = ((one.model, Price.of(one, decides=False)) for one in settings if one.model)
        self._prices: dict[str, Price | None] = {model: price for model, price in given if price.known}
        self.listed: set[str] = set()  # the models that were priced from a list

    def __call__(self, call: LoggedCall) -> float | None:
        if call.usage is None or (price := self._price(call.model)) is None:
            return None
        if price.listed and call.model:
            self.listed.add(call.model)
        return _cost(price, call.usage)

    def cache_use(self, call: LoggedCall) -> CacheUse | None:
        if call.usage is None or not call.usage.input_tokens:
            return None
        cached = call.usage.cached_tokens or 0
        extra = self.extra_for_uncached(call, cached) if cached else None
        return CacheUse(call.usage.input_tokens, cached, None if extra is None else extra / cached)

    def extra_for_uncached(self, call: LoggedCall, tokens: int) -> float | None:
        """Return what `call` would cost more if it had to send `tokens` that it read from the cache, or None.

        A call that writes to the cache, as Anthropic's do, would write those too, at the price of a write.
        """
        if call.usage is None or (price := self._price(call.model)) is None:
            return None
        size = max(call.usage.input_tokens or 0, tokens)  # a long prompt may have higher prices
        usage = replace(call.usage, input_tokens=size, reported_usd=None)
        if not (price.listed.has_cached_price(_standard(usage)) if price.listed else price.cached_input is not None):
            return None
        cached = replace(usage, cached_tokens=tokens, cache_write_tokens=0, hour_write_tokens=0)
        uncached = replace(
            usage,
            cached_tokens=0,
            cache_write_tokens=tokens if usage.cache_write_tokens else 0,
            hour_write_tokens=tokens if usage.hour_write_tokens else 0,
        )
        with_cache = _cost(price, cached)
        without = _cost(price, uncached)
        return None if with_cache is None or without is None else without - with_cache

    def _price(self, model: str | None) -> Price | None:
        if model is not None and model not in self._prices and len(self._prices) < _MAX_MODELS:
            self._prices[model] = _list_price(model)
        return self._prices.get(model or "")


def _list_price(model: str) -> Price | None:
    prices = (Price.of(ModelSettings("", ""), decides=False, origin=origin, model=model) for origin in _MAKERS)
    return next((price for price in prices if price.known), None)


def _cost(price: Price, usage: Usage) -> float | None:
    """Price a call. One in a batch costs half, unless the list has its own rates for that model on that day."""
    if usage.service_tier != "batch" or usage.reported_usd is not None:
        return price.cost(usage)
    if price.listed and (listed := price.cost(usage)) is not None:
        return listed
    whole = price.cost(_standard(usage))
    return None if whole is None else whole * _BATCH_FACTOR


def _standard(usage: Usage) -> Usage:
    return replace(usage, service_tier=None) if usage.service_tier == "batch" else usage
