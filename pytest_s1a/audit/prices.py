"""What a logged call cost, where the log gives only its tokens."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.http.prices import Price

# A log names no provider. These sell their own models, so a name belongs to one of them at most.
_MAKERS = (
    "https://api.openai.com",
    "https://api.anthropic.com",
    "https://generativelanguage.googleapis.com",
    "https://api.x.ai",
    "https://api.mistral.ai",
)
_MAX_MODELS = 1000


class LogPrices:
    """At the prices of the chat model in `settings` that has the logged model's id, or else at its maker's list."""

    def __init__(self, settings: Iterable[ModelSettings] = ()) -> None:
        given = ((one.model, Price.of(one, decides=False)) for one in settings if one.model)
        self._prices: dict[str, Price | None] = {model: price for model, price in given if price.known}
        self.listed: set[str] = set()  # the models that were priced from a list

    def __call__(self, call: LoggedCall) -> float | None:
        if call.usage is None or call.model is None:
            return None
        if call.model not in self._prices and len(self._prices) < _MAX_MODELS:
            self._prices[call.model] = self._list_price(call.model)
        price = self._prices.get(call.model)
        return price.cost(call.usage) if price else None

    def _list_price(self, model: str) -> Price | None:
        prices = (Price.of(ModelSettings("", ""), decides=False, origin=origin, model=model) for origin in _MAKERS)
        if (price := next((price for price in prices if price.known), None)) is not None:
            self.listed.add(model)
        return price
