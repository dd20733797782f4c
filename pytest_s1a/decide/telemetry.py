"""Turn records as OpenTelemetry spans and metrics. They go nowhere until the application sets up an SDK."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from opentelemetry import metrics, trace

from pytest_s1a.core.episode import Role
from pytest_s1a.decide.record import ModelUse, TurnRecord

_SCOPE = "pytest_s1a"
_OPERATIONS = {"decision": "decide", "chat": "chat"}  # the conventions name none for a decision, and allow others
# The SDK's default buckets are meant for milliseconds. These two lists are the GenAI conventions'.
_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]


class Target(NamedTuple):
    provider: str
    model: str  # the id that is asked for; empty where each request names its own


class Telemetry:
    """A span for the turn, with a child for each model. Only the children have `gen_ai` attributes, so that a
    backend which adds up tokens counts each once, and under the model that used it."""

    def __init__(self, name: str, targets: Mapping[str, Target]) -> None:
        self._name = name
        self._targets = targets
        self._tracer = trace.get_tracer(_SCOPE)
        meter = metrics.get_meter(_SCOPE)
        self._turns = meter.create_counter("s1a.turns", "{turn}", "Turns, by who answered and why")
        self._cost = meter.create_counter("s1a.cost", "{USD}", "Dollars, where they are known")
        self._unpriced = meter.create_counter("s1a.cost.unknown", "{turn}", "Turns that s1a.cost leaves out, by model")
        self._seconds = meter.create_histogram(
            "s1a.turn.duration", "s", "A turn's time", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", "Tokens used", explicit_bucket_boundaries_advisory=_TOKENS
        )

    def __call__(self, record: TurnRecord) -> None:
        if not _has_sdk():
            return
        labels = _known(
            {
                "s1a.model": self._name,
                "s1a.answered_by": record.answered_by,
                "s1a.reason": record.reason,
                "s1a.cause": record.cause,
                "s1a.shadow": record.shadow,
                "error.type": record.error,
            }
        )
        self._turns.add(1, labels)
        self._seconds.record(record.seconds, labels)
        end = time.time_ns()
        start = end - _nanoseconds(record.seconds)
        figures = _known({"s1a.probability": record.probability, "s1a.cost_usd": record.cost_usd})
        span = self._tracer.start_span("s1a.turn", attributes=labels | figures, start_time=start)
        if record.decision and record.cause not in ("breaker_open", "busy"):
            self._emit_use(span, "decision", record.decision, start, shadow=record.shadow)
        if record.chat:
            self._emit_use(span, "chat", record.chat, end - _nanoseconds(record.chat.seconds), shadow=record.shadow)
        _end(span, record.error, end)

    def _emit_use(self, turn: trace.Span, role: Role, use: ModelUse, start: int, *, shadow: bool) -> None:
        operation = _OPERATIONS[role]
        target = self._targets[use.endpoint or role]
        labels = _known(
            {
                "gen_ai.operation.name": operation,
                "gen_ai.provider.name": target.provider,
                "gen_ai.request.model": target.model or None,
                "gen_ai.response.model": use.answered_by,
                "s1a.shadow": shadow,
            }
        )
        if use.cost_usd is None:
            self._unpriced.add(1, labels)
        else:
            self._cost.add(use.cost_usd, labels)
        for kind, tokens in (("input", use.input_tokens), ("output", use.output_tokens)):
            if tokens is not None:
                self._tokens.record(tokens, labels | {"gen_ai.token.type": kind})
        figures = {
            "gen_ai.usage.input_tokens": use.input_tokens,
            "gen_ai.usage.output_tokens": use.output_tokens,
            "s1a.cost_usd": use.cost_usd,
            "error.type": use.error,
        }
        span = self._tracer.start_span(
            f"{operation} {target.model}".strip(),
            trace.set_span_in_context(turn),
            trace.SpanKind.CLIENT,
            labels | _known(figures),
            start_time=start,
        )
        _end(span, use.error, start + _nanoseconds(use.seconds))


def _has_sdk() -> bool:
    """Tell whether a provider is set. The API's placeholders drop everything, for a twentieth of a turn's time."""
    providers = trace.get_tracer_provider(), metrics.get_meter_provider()
    return not all("Proxy" in type(provider).__name__ for provider in providers)


def _end(span: trace.Span, error: str | None, when: int) -> None:
    if error:
        span.set_status(trace.StatusCode.ERROR)
    span.end(when)


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
