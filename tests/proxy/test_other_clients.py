"""Clients that differ from OpenAI's plain one: in their routes, their bodies, or the ids that they send back."""

import asyncio
import gzip
import json
import subprocess
from typing import Literal

import openai
import pydantic
import pytest
import zstandard

from tests.audit.traffic import queue_of
from tests.proxy.conftest import routing
from tests.proxy.running import CHAT, CHAT_KEY, PLAIN, RESPONSES, ticket
from tests.proxy.test_turns import FLAT_TOOLS, follow_up, who
from tests.runners.apps import on_both_wires
from tests.servers import Raw, Server, chat_reply

VERSION = "api-version=2026-01-01"


def azure(address, **more):
    return openai.AzureOpenAI(azure_endpoint=address, api_key="the-apps", api_version="2026-01-01", **more).__enter__()


@pytest.mark.parametrize("suffix", ["", "/v1"])
def test_azures_client_is_decided_and_the_rest_goes_to_its_resource(project, start, chat_server, suffix):
    resource = Server(on_both_wires(routing), "")
    project.setenv("AZURE_OPENAI_ENDPOINT", f"{resource.url}/"), project.setenv("AZURE_OPENAI_API_KEY", "azure-key-1")
    proxy = start()
    client = azure(proxy.origin + suffix)
    assert client.chat.completions.create(**ticket()).model == "hybrid"
    client.chat.completions.create(**PLAIN), client.responses.create(model="m", input="Hello")
    resource.respond = lambda request: {"data": [{"embedding": [1.0]}]}
    client.embeddings.create(model="small", input="Hello")
    resource.close()
    routes = ("deployments/m/chat/completions", "responses", "deployments/small/embeddings")
    assert resource.paths == [f"/openai/{route}?{VERSION}" for route in routes] and not chat_server.requests
    assert {(sent["api-key"], sent.get("authorization")) for sent in resource.headers} == {("azure-key-1", None)}
    assert proxy.settle()["turns"] == {"decided": 1, "not_decidable": 2}


@pytest.mark.parametrize(
    ("url", "path", "model"),
    [
        ("/openai/v1", "/openai/v1/chat/completions", "prod"),
        ("", f"/openai/deployments/prod/chat/completions?{VERSION}", "prod"),
        ("/openai/deployments/set?api-version=1", "/openai/deployments/set/chat/completions?api-version=1", "set"),
    ],
)
def test_azures_client_reaches_the_address_in_the_settings(project, start, chat_server, url, path, model):
    project.add_model("llm", url=chat_server.origin + url, key_env="OPENAI_API_KEY")
    azure(start().origin, azure_deployment="prod").chat.completions.create(**PLAIN)
    assert (chat_server.paths, chat_server.requests) == ([path], [PLAIN | {"model": model}])
    assert chat_server.headers[0]["authorization"] == f"Bearer {CHAT_KEY}"


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_compressed_body_is_decided_or_passed_on(start, chat_server, encoding, pack):
    proxy, headers = start(), {"content-type": "application/json", "content-encoding": encoding}
    bodies = [pack(json.dumps(body).encode()) for body in (ticket(), PLAIN)]
    assert [who(proxy.http.post(CHAT, content=body, headers=headers))[0] for body in bodies] == ["decision", "chat"]
    assert chat_server.requests == [PLAIN] and "content-encoding" not in chat_server.headers[0]


def test_our_ids_are_resolved_on_every_route_that_takes_them(start, chat_server):
    proxy = start()
    decided = proxy.post({"model": "m", "input": "parcel", "tools": FLAT_TOOLS}, RESPONSES).json()
    chat_server.respond = lambda request: {}
    reference = {"type": "item_reference", "id": decided["output"][0]["id"]}
    for path, body in (
        (f"{RESPONSES}/compact", {"model": "m", "previous_response_id": decided["id"]}),
        (f"{RESPONSES}/input_tokens", follow_up(decided)),
        ("/v1/conversations/conv_1/items", {"items": [reference]}),
        ("/v1/conversations", {"items": decided["output"]}),
    ):
        assert proxy.post(body, path).status_code == 200 and chat_server.paths[-1] == path
        assert b"s1a_" not in chat_server.bodies[-1] and b"shipping" in chat_server.bodies[-1]
    providers = b'{ "previous_response_id":  "resp_1" }'
    proxy.http.post(f"{RESPONSES}/compact", content=providers, headers={"content-type": "application/json"})
    assert chat_server.bodies[-1] == providers


def test_the_agents_sdk_compacts_a_session_of_decided_turns(start, chat_server):
    import agents
    from agents.memory import OpenAIResponsesCompactionSession

    class Ticket(pydantic.BaseModel):
        queue: Literal["billing", "shipping"]

    def provider(request):
        if "s1a_" in json.dumps(request):
            return Raw(400, {"error": {"message": "previous response not found"}})
        return {"id": "cmp", "object": "response.compaction", "output": [{"role": "user", "content": "parcel"}]}

    async def converse():
        async with openai.AsyncOpenAI(base_url=start().url, api_key="unused") as client:
            model = agents.OpenAIResponsesModel("gpt-4o", client)
            agent = agents.Agent("router", model=model, output_type=Ticket)
            session = OpenAIResponsesCompactionSession("s", agents.SQLiteSession("s"), client=client)
            quiet = agents.RunConfig(tracing_disabled=True)
            runs = [await agents.Runner.run(agent, "parcel", session=session, run_config=quiet) for _ in range(11)]
        return [run.final_output.queue for run in runs]

    chat_server.respond = provider
    assert asyncio.run(converse()) == ["shipping"] * 11
    assert set(chat_server.paths) == {f"{RESPONSES}/compact"}


def test_vercels_sdk_is_decided_again_after_a_reasoning_models_reply(node_agent, start, chat_server):
    def reasoning(request):
        reply = chat_reply(text=f"Noted: {queue_of(request['messages'])}.")
        reply["choices"][0]["message"]["reasoning_content"] = "Hm."
        return reply

    chat_server.respond, proxy = on_both_wires(reasoning), start()
    done = subprocess.run(["node", node_agent.with_name("vercel.js"), proxy.url], capture_output=True, text=True)
    assert done.stdout.split() == ["shipping"] * 3, done.stderr
    assert proxy.settle()["turns"] == {"decided": 3, "not_decidable": 3}
    assert b"item_reference" in chat_server.bodies[-1] and b"s1a_" not in chat_server.bodies[-1]
