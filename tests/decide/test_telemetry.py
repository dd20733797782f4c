"""A serving router's spans and metrics, in the real SDK."""

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE

from pytest_s1a.core.errors import ModelError
from tests.decide.test_fallback import CHAT_USD, DECISION_USD, serving, take
from tests.servers import Raw


@pytest.fixture
def sdk(monkeypatch):
    """The global providers can be set once a process, so these stand in for them."""

    class Sdk:
        exporter, reader = InMemorySpanExporter(), InMemoryMetricReader()
        tracers, meters = TracerProvider(), MeterProvider([reader])

        def points(self):
            [scope] = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
            return {metric.name: metric.data.data_points for metric in scope.metrics}

    Sdk.tracers.add_span_processor(SimpleSpanProcessor(Sdk.exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: Sdk.tracers)
    monkeypatch.setattr(metrics._internal, "get_meter_provider", lambda: Sdk.meters)
    return Sdk()


def test_a_turn_is_a_span_in_the_applications_trace_with_a_child_for_each_model(routing, sdk):
    with sdk.tracers.get_tracer("app").start_as_current_span("request") as request:
        take(serving(escalate_below=0.95))

    decision, chat, turn, _ = sdk.exporter.get_finished_spans()
    assert (turn.name, turn.parent) == ("s1a.turn", request.get_span_context())
    assert dict(turn.attributes) == {
        "s1a.model": "jev",
        "s1a.answered_by": "chat",
        "s1a.reason": "escalated",
        "s1a.shadow": False,
        "s1a.probability": 0.9,
        "s1a.cost_usd": pytest.approx(DECISION_USD + CHAT_USD),
    }
    assert decision.parent == chat.parent == turn.context
    assert (
        turn.start_time <= decision.start_time < decision.end_time <= chat.start_time < chat.end_time == turn.end_time
    )
    assert (chat.name, chat.kind) == ("chat loopback-chat", trace.SpanKind.CLIENT)
    assert [span.attributes["gen_ai.usage.input_tokens"] for span in (decision, chat)] == [100, 1000]


def test_an_outage_is_counted_under_the_conventions_names_with_no_text_and_no_key(routing, sdk):
    router = serving()
    take(router)
    routing.jev.respond = lambda request: Raw(503, {"error": "My secret plan, with loopback-jev-key"})
    take(router, 6)
    routing.chat.respond = lambda request: Raw(400, {"error": "My secret plan, with loopback-chat-key"})
    with pytest.raises(ModelError):
        take(router)

    points, spans = sdk.points(), sdk.exporter.get_finished_spans()
    turns = {
        (one.attributes.get("s1a.cause"), one.attributes.get(ERROR_TYPE)): one.value for one in points["s1a.turns"]
    }
    assert turns == {(None, None): 1, ("server_error", None): 5, ("breaker_open", None): 1, ("breaker_open", "400"): 1}
    assert sum(one.value for one in points["s1a.cost"]) == pytest.approx(DECISION_USD + 6 * CHAT_USD)
    assert sum(one.value for one in points["s1a.cost.unknown"]) == 5
    failed = [span.attributes[ERROR_TYPE] for span in spans if span.status.status_code == trace.StatusCode.ERROR]
    assert failed == ["503"] * 5 + ["400"] * 2

    names = {
        *points,
        *(name for one in [*spans, *(p for ps in points.values() for p in ps)] for name in one.attributes),
    }
    modules = gen_ai_attributes, gen_ai_metrics
    known = {value for module in modules for name, value in vars(module).items() if name.startswith("GEN_AI")}
    assert {name for name in names if not name.startswith("s1a.")} <= {*known, ERROR_TYPE}
    everything = "".join(span.to_json() for span in spans) + sdk.reader.get_metrics_data().to_json()
    assert "secret" not in everything and "-key" not in everything
