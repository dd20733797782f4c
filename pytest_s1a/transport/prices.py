"""What a call used, and what that cost. None stands for unknown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pytest_s1a.core.model_names import JEV
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.values import is_number
from pytest_s1a.transport.endpoints import sells_jev

JEV_USD_PER_MILLION_INPUT = 0.042  # as third parties report it; output is counted and free


@dataclass(frozen=True)
class Usage:
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    reported_usd: float | None = None

    @classmethod
    def of(cls, body: Any) -> Usage:
        """From a response body on Jev's wire or OpenAI's."""
        # Jev's wire demands numbers, so `s1a serve` says when its zeros stand for unknown.
        usage = None if _member(body, "x_usage_unknown") is True else _member(body, "usage")
        cost = _member(usage, "cost")
        if _member(usage, "prompt_tokens") == 0:  # no prompt is empty: some gateways send zeros for unknown
            usage = None
        return cls(
            _count(_member(usage, "input_tokens"), _member(usage, "prompt_tokens")),
            _count(
                _member(_member(usage, "prompt_tokens_details"), "cached_tokens"),
                _member(usage, "prompt_cache_hit_tokens"),
            ),
            _count(_member(usage, "output_tokens"), _member(usage, "completion_tokens")),
            float(cost) if is_number(cost) and cost >= 0 else None,
        )


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens."""

    input: float | None
    cached_input: float | None
    output: float | None

    @classmethod
    def of(cls, settings: ModelSettings, *, decides: bool, origin: str = "", model: str = "") -> Price:
        per_input, per_output = settings.usd_per_million_input, settings.usd_per_million_output
        if decides:
            per_output = per_output or 0.0
            if per_input is None and sells_jev(origin) and JEV in model:
                per_input = JEV_USD_PER_MILLION_INPUT
        return cls(per_input, settings.usd_per_million_cached_input, per_output)

    @property
    def known(self) -> bool:
        return self.input is not None and self.output is not None

    def cost(self, usage: Usage) -> float | None:
        if usage.reported_usd is not None:
            return usage.reported_usd
        if self.input is None or self.output is None:
            return None
        if (self.input and usage.input_tokens is None) or (self.output and usage.output_tokens is None):
            return None
        cached = min(usage.cached_tokens or 0, usage.input_tokens or 0)
        per_cached = self.input if self.cached_input is None else self.cached_input
        fresh = (usage.input_tokens or 0) - cached
        return (fresh * self.input + cached * per_cached + (usage.output_tokens or 0) * self.output) / 1e6


def _member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _count(*candidates: Any) -> int | None:
    return next(
        (int(value) for value in candidates if is_number(value) and 0 <= value < 2**53 and value % 1 == 0), None
    )
