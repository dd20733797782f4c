"""Writes tests/audit/logs/samples/: the same few calls to a loopback server, as real libraries log them.

    pip install msgspec litellm langfuse openinference-instrumentation-openai
    pip install opentelemetry-instrumentation-genai-openai
    python -m tools.log_samples

Each library patches the openai SDK, so each gets a process of its own. The server's answers are scripted.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from tests.wire_server import wire_server

SAMPLES = Path(__file__).parents[1] / "tests/audit/logs/samples"
ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_only",
    "OPENAI_API_KEY": "none",
}
MODEL = "gpt-4o-mini"
TICKETS = [
    ("Ann Lee", "Monday, 3 May 2027", "I was charged twice", "billing"),
    ("José de la Cruz", "Tuesday, 4 May 2027", "The app won't start", "tech"),
    ("Wu", "2027-05-05", "Where is my invoice?", "Billing."),
    ("Dr. O'Brien", "2027-05-06T09:30:00Z", "It crashes at the café", "tech"),
]
URGENT = {"type": "object", "properties": {"urgent": {"type": "boolean"}}, "required": ["urgent"]}
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOL = {"name": "find_order", "description": "Look an order up.", "parameters": ORDER}


def answer(request):
    last = request["messages"][-1]
    said = {text: label for *_, text, label in TICKETS} | {"Help!": '{"urgent": true}', "shipped": "It has shipped."}
    message = {"role": "assistant", "content": said.get(last["content"])}
    if order := last["content"].partition("Where is order ")[2]:
        function = {"name": "find_order", "arguments": json.dumps({"order": order})}
        message["tool_calls"] = [{"id": f"call_{order}", "type": "function", "function": function}]
    elif not message["content"]:
        return {"error": {"message": "This request is refused.", "type": "invalid_request_error"}}
    return {
        "id": f"chatcmpl-{len(json.dumps(request['messages']))}",
        "object": "chat.completion",
        "created": 1809300000,
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}],
        "usage": {"prompt_tokens": 90, "completion_tokens": 3, "total_tokens": 93},
    }


def opening(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def routing(name, day):
    return f"Route the ticket from {name} to billing or tech. Today is {day}."


def chat_traffic(create):
    """Nine calls, and one that fails."""
    for name, day, text, _ in TICKETS:
        create(model=MODEL, messages=opening(routing(name, day), text))
    form = {"type": "json_schema", "json_schema": {"name": "urgency", "schema": URGENT}}
    create(model=MODEL, messages=opening("Is it urgent?", "Help!"), response_format=form)
    for order in ("A1", "B22"):
        messages, tools = (
            opening("You run a shop.", f"Where is order {order}"),
            [{"type": "function", "function": TOOL}],
        )
        reply = create(model=MODEL, messages=messages, tools=tools).choices[0].message
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "shipped"}
        create(model=MODEL, messages=[*messages, reply.model_dump(exclude_none=True), result], tools=tools)
    with suppress(Exception):
        create(model=MODEL, messages=opening("Fail.", "Now."))


def responses_traffic(create):
    """The same calls on the other wire."""
    for name, day, text, _ in TICKETS:
        create(model=MODEL, instructions=routing(name, day), input=text)
    form = {"type": "json_schema", "name": "urgency", "schema": URGENT}
    create(model=MODEL, instructions="Is it urgent?", input="Help!", text={"format": form})
    for order in ("A1", "B22"):
        fixed = {"model": MODEL, "instructions": "You run a shop.", "tools": [{"type": "function", **TOOL}]}
        items = [{"role": "user", "content": f"Where is order {order}"}]
        [call] = create(input=items, **fixed).output
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "shipped"}
        create(input=[*items, call.model_dump(exclude_none=True), result], **fixed)
    with suppress(Exception):
        create(model=MODEL, instructions="Fail.", input="Now.")


def play(wire, **options):
    import openai

    client = openai.OpenAI(max_retries=0, **options)
    if wire == "chat":
        chat_traffic(client.chat.completions.create)
    else:
        responses_traffic(client.responses.create)


def save(name, entries):
    """Without tracebacks, which hold paths."""

    def scrubbed(value):
        if isinstance(value, dict):
            return {key: scrubbed(member) for key, member in value.items()}
        if isinstance(value, list):
            return [scrubbed(item) for item in value]
        return "(a traceback)" if isinstance(value, str) and 'File "' in value else value

    lines = (json.dumps(scrubbed(entry), ensure_ascii=False, separators=(",", ":"), default=str) for entry in entries)
    text = "".join(f"{line}\n" for line in lines).replace(os.environ["OPENAI_BASE_URL"], "http://127.0.0.1/v1")
    (SAMPLES / name).write_text(text, encoding="utf-8")


def pairs(wire):
    import openai

    entries = []

    def keep(response):
        entries.append({"request": json.loads(response.request.content), "response": json.loads(response.read())})

    play(wire, http_client=openai.DefaultHttpxClient(event_hooks={"response": [keep]}))
    save(f"pairs-{wire}.jsonl", entries)


def litellm(wire):
    import litellm
    from litellm.integrations.custom_logger import CustomLogger

    entries = []

    class Keep(CustomLogger):
        def log_success_event(self, kwargs, response_obj, start_time, end_time):
            # The price map's entry and the proxy's empty fields are most of a payload's bytes.
            bulky = ("model_map_information", "metadata", "hidden_params")
            entries.append({k: v for k, v in kwargs["standard_logging_object"].items() if k not in bulky})

        log_failure_event = log_success_event

    litellm.callbacks = [Keep()]
    traffic, create = (chat_traffic, litellm.completion) if wire == "chat" else (responses_traffic, litellm.responses)
    traffic(lambda **request: create(api_base=os.environ["OPENAI_BASE_URL"], **request))
    time.sleep(1)  # it logs on other threads
    save(f"litellm-{wire}.jsonl", sorted(entries, key=lambda entry: entry["startTime"]))


def tracing():
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(resource=Resource({"service.name": "shop"})), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def otlp(spans):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    return [MessageToDict(encode_spans(spans))]


def otel(wire):
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    provider, exporter = tracing()
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    play(wire)
    save(f"otel-{wire}.json", otlp(exporter.get_finished_spans()))


def openinference(wire):
    from openinference.instrumentation.openai import OpenAIInstrumentor

    provider, exporter = tracing()
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    play(wire)
    save(f"openinference-{wire}.jsonl", [json.loads(span.to_json()) for span in exporter.get_finished_spans()])


def langfuse(wire):
    """The SDK's spans, in the SDK's model of the API's page, newest first. Langfuse's server does that step."""
    import langfuse.openai
    from langfuse.api import ObservationV2

    provider, exporter = tracing()
    keys = {"public_key": "none", "secret_key": "none", "base_url": os.environ["OPENAI_BASE_URL"]}
    langfuse.Langfuse(**keys, tracer_provider=provider, span_exporter=type(exporter)())
    play(wire)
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
    save(f"langfuse-{wire}.json", [{"data": page, "meta": {}}])


WRITERS = {writer.__name__: writer for writer in (pairs, litellm, otel, openinference, langfuse)}

if __name__ == "__main__":
    if len(sys.argv) == 3:
        with wire_server(answer) as (url, _):
            os.environ["OPENAI_BASE_URL"] = url
            WRITERS[sys.argv[1]](sys.argv[2])
    else:
        for name in sys.argv[1:] or WRITERS:
            for wire in ("chat", "responses"):
                subprocess.run([sys.executable, "-m", "tools.log_samples", name, wire], env=ENVIRONMENT, check=True)
