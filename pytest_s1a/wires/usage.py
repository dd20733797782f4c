"""What a reply says that its call used. None stands for unknown."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from pytest_s1a.core.values import is_number

# Seconds since 1970, from 2020 to 2100. Some servers send 0, or milliseconds.
_EARLIEST, _LATEST = 1_577_836_800, 4_102_444_800
_TOOLS_WITH_FEES = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")


@dataclass(frozen=True)
class Usage:
    input_tokens: int | None = None  # those read from a cache and written to it included
    cached_tokens: int | None = None
    output_tokens: int | None = None  # reasoning included
    reported_usd: float | None = None
    cache_write_tokens: int | None = None
    fee_usd: float = 0.0  # a gateway's own share, where it doesn't report the provider's
    # What a list price depends on besides the tokens:
    model: str | None = None
    created: datetime | None = None
    service_tier: str | None = None  # "batch" for a call that was made in one
    only_text: bool = True  # no audio, and no tool that the provider runs for a fee
    hour_write_tokens: int | None = None  # those of `cache_write_tokens` that are kept for an hour
    speed: str | None = None
    region: str | None = None

    @classmethod
    def of(cls, body: Any) -> Usage:
        """Read a reply of any chat wire, of OpenAI's decisions or of Jev's wire, live or from a log."""
        # Jev's wire demands numbers, so a server can say that its zeros stand for unknown.
        usage = None if _at(body, "x_usage_unknown") is True else _at(body, "usage")
        reported, fee = _dollars(usage)
        if _at(usage, "prompt_tokens") == 0 and not _at(
            usage, "input_tokens"
        ):  # no prompt is empty: some gateways send zeros for unknown
            usage = None
        read = _count(
            usage,
            "prompt_tokens_details.cached_tokens",
            "input_tokens_details.cached_tokens",
            "prompt_cache_hit_tokens",
            "cache_read_input_tokens",
        )
        written = _count(
            usage,
            "prompt_tokens_details.cache_write_tokens",
            "input_tokens_details.cache_write_tokens",
            "cache_creation_input_tokens",
        )
        input_tokens, output_tokens = _totals(usage, (read or 0) + (written or 0))
        if _at(body, "object") == "list":  # of embeddings
            output_tokens = output_tokens or 0
        created = _count(body, "created", "created_at") or 0
        return cls(
            input_tokens,
            read,
            output_tokens,
            reported,
            written,
            fee,
            model=_text(body, "model"),
            created=datetime.fromtimestamp(created, UTC) if _EARLIEST <= created <= _LATEST else None,
            service_tier=_text(body, "service_tier") or _text(usage, "service_tier"),
            only_text=_is_only_text(body),
            hour_write_tokens=_count(
                usage,
                "cache_creation.ephemeral_1h_input_tokens",
                "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",  # LiteLLM
            ),
            speed=_text(usage, "speed"),
            region=_text(usage, "inference_geo"),
        )

    @property
    def input_parts(self) -> tuple[int, int, int]:
        """Return the input tokens that were fresh, read from a cache, and written to it."""
        whole = self.input_tokens or 0
        read = min(self.cached_tokens or 0, whole)
        written = min(self.cache_write_tokens or 0, whole - read)
        return whole - read - written, read, written

    @property
    def written_for_an_hour(self) -> int:
        return min(self.hour_write_tokens or 0, self.input_parts[2])


def _totals(usage: Any, in_cache: int) -> tuple[int | None, int | None]:
    """Return all input and all output. Providers differ on what their counts include, and `total_tokens` tells."""
    prompt = _count(usage, "input_tokens", "prompt_tokens")
    completion = _count(usage, "output_tokens", "completion_tokens")
    if prompt is None or completion is None:
        return prompt, completion
    reasoning = (
        _count(usage, "completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens") or 0
    )
    total = _count(usage, "total_tokens")
    if not total:
        # Anthropic's own form, which gateways pass on, counts the cache beside `input_tokens`.
        beside = _count(usage, "cache_read_input_tokens", "cache_creation_input_tokens") is not None
        prompt += in_cache if beside and _at(usage, "prompt_tokens") is None else 0
        return prompt, completion + (reasoning if reasoning > completion else 0)
    rest = total - prompt - completion
    if rest <= 0:
        return prompt, completion
    if rest == reasoning:  # xAI
        return prompt, completion + rest
    if rest - in_cache in (0, reasoning):
        return prompt + in_cache, completion + rest - in_cache
    # Gemini's thinking shows in the total alone. Beside a count of reasoning, nothing says what the rest is.
    return prompt, None if reasoning else completion + rest


def _dollars(usage: Any) -> tuple[float | None, float]:
    """Return the whole cost, or else the part that a gateway took."""
    cost = _amount(_at(usage, "cost"))
    if _at(usage, "is_byok") is not True:
        return cost, 0.0
    # With the user's own key at the provider, OpenRouter's `cost` is only its fee.
    upstream = _amount(_at(usage, "cost_details.upstream_inference_cost"))
    return (None, cost or 0.0) if upstream is None else (upstream + (cost or 0.0), 0.0)


def _is_only_text(body: Any) -> bool:
    output = _at(body, "output")
    if isinstance(output, list) and any(_at(item, "type") in _TOOLS_WITH_FEES for item in output):
        return False
    # Anthropic's counts leave out the steps that aren't the model's own answer, such as a compaction.
    steps = _at(body, "usage.iterations")
    if isinstance(steps, list) and any(_at(step, "type") != "message" for step in steps):
        return False
    return not _count(
        _at(body, "usage"),
        "prompt_tokens_details.audio_tokens",
        "completion_tokens_details.audio_tokens",
        "server_tool_use.web_search_requests",
    )


def _at(value: Any, path: str) -> Any:
    for key in _keys(path):
        if not isinstance(value, dict) or key not in value:
            return None
        value = value[key]
    return value


@cache
def _keys(path: str) -> list[str]:
    return path.split(".")


def _count(value: Any, *paths: str) -> int | None:
    """Return the largest count under these names: a gateway that writes several of them leaves the others at 0."""
    largest = None
    for path in paths:
        count = _at(value, path)
        if count is not None and is_number(count) and (largest or 0) <= count < 2**53 and count % 1 == 0:
            largest = int(count)
    return largest


def _amount(value: Any) -> float | None:
    return float(value) if is_number(value) and value >= 0 else None


def _text(value: Any, path: str) -> str | None:
    text = _at(value, path)
    return text if isinstance(text, str) and text else None
