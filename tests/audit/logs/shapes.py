"""The samples' calls in other envelopes and forms, for the tests and the fuzzer."""

import json
from functools import cache

from pytest_s1a.wires import CHAT_COMPLETIONS, MESSAGES, RESPONSES, sse
from tests.audit.logs.made import sample

_USE = {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1", "name": "find", "input": {"id": 1}}}]}
_RESULT = {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "shipped"}]}}]}
BEDROCK = {
    "request": {
        "modelId": "m",
        "system": [{"text": "Sell."}, {"cachePoint": {"type": "default"}}],
        "messages": [{"role": "user", "content": [{"text": "Hi"}]}, _USE, _RESULT],
        "toolConfig": {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": {"type": "object"}}}}]},
    },
    "response": {
        "output": {"message": _USE},
        "stopReason": "tool_use",
        "usage": {"inputTokens": 10, "outputTokens": 3, "cacheReadInputTokens": 50},
    },
}


def spans_of(name):
    """Return each span's attributes."""
    entries = sample(name)
    if "resourceSpans" not in entries[0]:
        return [span["attributes"] for span in entries if span["status"]["status_code"] != "ERROR"]

    def plain(value):
        [(kind, value)] = value.items()
        return [plain(one) for one in value.get("values", ())] if kind == "arrayValue" else value

    spans = (span for scope in entries[0]["resourceSpans"][0]["scopeSpans"] for span in scope["spans"])
    found = ({one["key"]: plain(one["value"]) for one in span["attributes"]} for span in spans)
    return [attributes for attributes in found if "error.type" not in attributes]


def ingested(attributes):
    """Make an observation of another library's span, as the source of Langfuse's server does."""
    rest = dict(attributes)
    if "ai.operationId" in rest:
        sent = rest.pop("ai.prompt.messages", None) or rest.pop("ai.prompt", None)
        got = rest.pop("ai.response.text", None) or rest.pop("ai.response.toolCalls", None)
    else:
        keys = (
            ("input.value", "output.value")
            if "input.value" in rest
            else ("gen_ai.input.messages", "gen_ai.output.messages")
        )
        sent, got = (rest.pop(key, None) for key in keys)
    is_call = "ai.model.id" in rest or "llm.model_name" in rest or rest.get("gen_ai.operation.name") == "chat"
    kept = {k: v if isinstance(v, str) else json.dumps(v) for k, v in rest.items() if "put_messages" not in k}
    kind = "GENERATION" if is_call else "SPAN"
    return {"traceId": "t", "type": kind, "input": sent, "output": got, "metadata": {"attributes": kept}}


def last(name, *keys):
    """Return some attributes of the last call of an app, which has a tool's call and its result."""
    attributes = [one for one in spans_of(name) if all(key in one for key in keys)][-1]
    return [json.loads(value) if isinstance(value, str) else value for value in map(attributes.get, keys)]


@cache
def forms():
    """Return the messages and the tools of one call in each form, as its own library wrote them."""
    chat = sample("pairs-chat.jsonl")[6]["request"]
    items = sample("pairs-responses.jsonl")[6]["request"]
    claude = sample("pairs-anthropic.jsonl")[3]["request"]
    del claude["messages"][1]["content"][1]  # the others say nothing beside their call
    gemini = sample("pairs-gemini.jsonl")[3]["request"]
    gemini["contents"][2]["parts"][0]["functionResponse"]["response"] = "shipped"
    [constructors] = last("openinference-langchain.jsonl", "input.value", "llm.tools.0.tool.json_schema")[0]["messages"]
    fields = [one["kwargs"] for one in constructors]
    older = [{key: value for key, value in one.items() if key != "tool_calls"} for one in fields]
    older[2]["additional_kwargs"] = {"tool_calls": chat["messages"][2]["tool_calls"]}
    system = chat["messages"][0]
    return {
        "Chat Completions": (chat["messages"], chat["tools"]),
        "Responses": ([system, *items["input"]], items["tools"]),
        "Anthropic": ([system, *claude["messages"]], claude["tools"]),
        "Gemini": ([system, *gemini["contents"]], [{"functionDeclarations": [chat["tools"][0]["function"]]}]),
        "LangChain's dumps": (constructors, chat["tools"]),
        "LangChain's fields": (fields, chat["tools"]),
        "LangChain's dicts": ([{"type": one["type"], "data": one} for one in older], chat["tools"]),
        "OpenTelemetry": last("otel-langchain.json", "gen_ai.input.messages", "gen_ai.tool.definitions"),
        "Vercel": last("ai-vercel.json", "ai.prompt.messages", "ai.prompt.tools"),
    }


def in_envelopes(history, tools, reply):
    yield {"messages": history, "tools": tools, "response": reply}
    yield {"messages": [*history, reply], "tools": tools}
    yield {"call_type": "completion", "messages": history, "response": reply, "model_parameters": {"tools": tools}}
    yield {
        "type": "GENERATION",
        "traceId": "t",
        "input": json.dumps(history),
        "output": reply,
        "metadata": {"tools": tools},
    }
    genai = {"input.messages": history, "output.messages": [reply], "tool.definitions": tools}
    yield {"attributes": {"gen_ai.operation.name": "chat"} | {f"gen_ai.{k}": json.dumps(v) for k, v in genai.items()}}
    values = {"input.value": {"messages": history, "tools": tools}, "output.value": reply}
    yield {"span_kind": "LLM"} | {f"attributes.{key}": json.dumps(value) for key, value in values.items()}


def with_whole_bodies(wire, request, reply):
    """Yield the entries of a call in each envelope that keeps a request as it was sent."""
    yield [{"request": request, "response": reply}]
    stream = "".join(wire.events(reply, {}))
    yield [{"request": request, "response": stream}]
    yield [{"request": request, "response": [event for event in sse.read_events(stream) if event]}]
    yield [{"s1a": {"sampled": True}, "request": request, "response": reply}]
    kind = {CHAT_COMPLETIONS: "acompletion", RESPONSES: "aresponses", MESSAGES: "anthropic_messages"}[wire]
    row = {"call_type": kind, "spend": 0.1, "messages": "{}", "response": json.dumps(reply)}
    yield [row | {"proxy_server_request": json.dumps(request | {"litellm_call_id": "1", "timeout": 5})}]
    attributes = {"openinference.span.kind": "LLM", "llm.system": "anthropic" if wire is MESSAGES else "openai"}
    yield [{"attributes": attributes | {"input.value": json.dumps(request), "output.value": json.dumps(reply)}}]
    if wire is MESSAGES:
        result = {"custom_id": "1", "result": {"type": "succeeded", "message": reply}}
        yield [result, {"requests": [{"custom_id": "1", "params": request}]}]
    else:
        result = {"custom_id": "1", "response": {"status_code": 200, "body": reply}}
        yield [result, {"custom_id": "1", "url": f"/v1{wire.ROUTE}", "body": request}]
