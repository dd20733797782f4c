"""`python -m tools.log_samples.loggers LOGGER APP FILE` runs an app under a logger, and saves the entries as JSON.

Each logger patches the SDKs, so each gets a process of its own.
"""

import json
import os
import socket
import sys
import threading
import time
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

from tools.log_samples.apps import APPS

# The module and the class that instrument an app, by logger and by the first word of the app's name.
INSTRUMENTORS = {
    "otel": {
        "openai": "opentelemetry.instrumentation.genai.openai:OpenAIInstrumentor",
        "anthropic": "opentelemetry.instrumentation.genai.anthropic:AnthropicInstrumentor",
        "gemini": "opentelemetry.instrumentation.google_genai:GoogleGenAiSdkInstrumentor",
        "langchain": "opentelemetry.instrumentation.genai.langchain:LangChainInstrumentor",
    },
    "openinference": {
        "openai": "openinference.instrumentation.openai:OpenAIInstrumentor",
        "anthropic": "openinference.instrumentation.anthropic:AnthropicInstrumentor",
        "gemini": "openinference.instrumentation.google_genai:GoogleGenAIInstrumentor",
        "langchain": "openinference.instrumentation.langchain:LangChainInstrumentor",
        "agents": "openinference.instrumentation.openai_agents:OpenAIAgentsInstrumentor",
    },
    "openllmetry": {
        "openai": "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
        "anthropic": "opentelemetry.instrumentation.anthropic:AnthropicInstrumentor",
    },
}


def tracing():
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def spans_of(logger, app):
    provider, exporter = tracing()
    if app == "pydantic_ai":
        from pydantic_ai import Agent, InstrumentationSettings

        Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    else:
        known = INSTRUMENTORS[logger]
        module, name = known.get(app.partition("_")[0], known["openai"]).split(":")
        getattr(import_module(module), name)().instrument(tracer_provider=provider)
    APPS[app]()
    return exporter.get_finished_spans()


def printed(spans):
    return [json.loads(span.to_json()) for span in spans]


def otel(app):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    return [MessageToDict(encode_spans(spans_of("otel", app)))]


def openinference(app):
    return printed(spans_of("openinference", app))


def openllmetry(app):
    return printed(spans_of("openllmetry", app))


def phoenix(app):
    """Send OpenInference's spans to a running Phoenix, and return the dataframe that its client gives."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from phoenix.client import Client

    origin = os.environ["PHOENIX_COLLECTOR_ENDPOINT"]
    spans = spans_of("openinference", app)
    OTLPSpanExporter(f"{origin}/v1/traces").export(spans)
    time.sleep(10)  # it inserts them in batches
    frame = Client(base_url=origin).spans.get_spans_dataframe(project_identifier="default")
    return json.loads(frame.to_json(orient="records", date_format="iso"))


def langfuse(app):
    """Return the SDK's spans in the SDK's model of the API's page, newest first. Langfuse's server does that step."""
    from langfuse import Langfuse
    from langfuse.api import ObservationV2

    provider, exporter = tracing()
    keys = {"public_key": "none", "secret_key": "none", "base_url": os.environ["OPENAI_BASE_URL"]}
    Langfuse(**keys, tracer_provider=provider, span_exporter=type(exporter)())
    if app.startswith("langchain"):
        APPS[app]([import_module("langfuse.langchain").CallbackHandler()])
    else:
        import_module("langfuse.openai")
        APPS[app]()
    page = []
    for span in reversed(exporter.get_finished_spans()):
        logged = {key.removeprefix("langfuse.observation."): value for key, value in span.attributes.items()}
        metadata = {
            key.removeprefix("metadata."): value for key, value in logged.items() if key.startswith("metadata.")
        }
        observation = ObservationV2(
            id=f"{span.context.span_id:016x}",
            trace_id=f"{span.context.trace_id:032x}",
            project_id="shop",
            type=logged["type"].upper(),
            name=span.name,
            start_time=datetime.fromtimestamp(span.start_time / 1e9, UTC),
            latency=(span.end_time - span.start_time) / 1e9,
            level=logged.get("level", "DEFAULT"),
            model=logged.get("model.name"),
            input=logged.get("input"),
            output=logged.get("output"),
            metadata=metadata,
            model_parameters=json.loads(logged.get("model.parameters", "{}")),
        )
        usage = {"usageDetails": json.loads(logged.get("usage_details", "{}"))}
        page.append(json.loads(observation.json(by_alias=True)) | usage)
    return [{"data": page, "meta": {}}]


def through_litellm(app, entry_of, *, logs_failures):
    """Run an app through LiteLLM's proxy, and return `entry_of` each call that its callbacks are told of."""
    import litellm
    import uvicorn
    from litellm.integrations.custom_logger import CustomLogger
    from litellm.proxy import proxy_server

    entries = []

    class Keep(CustomLogger):
        async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
            entries.append(entry_of(kwargs, response_obj, start_time, end_time))

        if logs_failures:
            async_log_failure_event = async_log_success_event

    bases = {"openai": os.environ["OPENAI_BASE_URL"], "anthropic": os.environ["ANTHROPIC_BASE_URL"]}
    models = [
        {"model_name": pattern, "litellm_params": {"model": f"{maker}/{pattern}", "api_base": bases[maker]}}
        for pattern, maker in (("gpt-*", "openai"), ("claude-*", "anthropic"))
    ]
    general = {"store_prompts_in_spend_logs": True, "master_key": os.environ["OPENAI_API_KEY"]}
    Path("config.yaml").write_text(json.dumps({"model_list": models, "general_settings": general}))
    os.environ["CONFIG_FILE_PATH"] = "config.yaml"
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(proxy_server.app, log_level="critical"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.1)
    litellm.logging_callback_manager.add_litellm_callback(Keep())
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    os.environ.update(OPENAI_BASE_URL=f"{origin}/v1", ANTHROPIC_BASE_URL=origin)
    APPS[app]()
    time.sleep(3)  # it logs after it has answered
    return sorted(entries, key=lambda entry: entry["startTime"])


def litellm(app):
    """Return the standard logging payloads, without the price map's entry and the proxy's fields, which are bulky."""

    def payload(kwargs, *_):
        bulky = ("model_map_information", "hidden_params")
        entry = {key: value for key, value in kwargs["standard_logging_object"].items() if key not in bulky}
        return entry | {"metadata": {"usage_object": entry["metadata"].get("usage_object")}}

    return through_litellm(app, payload, logs_failures=True)


def spend(app):
    """Return the rows that LiteLLM's proxy would write to its table of spend logs, without their bulky metadata."""
    from litellm.proxy.spend_tracking.spend_tracking_utils import get_logging_payload

    def row(*arguments):
        entry = get_logging_payload(*arguments)
        request = json.loads(entry["proxy_server_request"])
        request |= {key: {} for key in ("metadata", "litellm_metadata") if key in request}
        metadata = {"usage_object": json.loads(entry["metadata"]).get("usage_object")}
        return entry | {"metadata": json.dumps(metadata), "proxy_server_request": json.dumps(request)}

    return through_litellm(app, row, logs_failures=False)  # those are written by a hook that needs its database


def stay_on_loopback(event, arguments):
    """Refuse the look-ups of libraries that report home."""
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError("only the loopback server may be called")


LOGGERS = {one.__name__: one for one in (otel, openinference, openllmetry, phoenix, langfuse, litellm, spend)}

if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    logger, app, file = sys.argv[1:]
    Path(file).write_text(json.dumps(LOGGERS[logger](app), default=str))
