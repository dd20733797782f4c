"""One small agent on each framework, with its default settings, and loopback models that can play it."""

import json

from tests.servers import Raw, chat_reply, picking

BENCHMARK = """
import pytest
from typing import Literal
from pytest_s1a import Scenario

ROOMS = ["hall", "kitchen", "bedroom"]
PROMPT = "You control the lights."
lights = {{}}

def switch(room: Literal["hall", "kitchen", "bedroom"], on: bool) -> str:
    "Switch a room's light on or off."
    lights[room] = on
    return "Done."

{agent}

@pytest.mark.s1a(Scenario("lights", episodes=3, max_steps=3, timeout=60, score_range=(0, 1)))
def test_lights(run_app, slot_model, seed):
    lights.clear()
    room = ROOMS[seed % 3]
    app = lambda endpoint: agent(f"Light the {{room}}", endpoint)
    run_app(slot_model, app, score=lambda output: lights == {{room: True}} and output == "It is on.")
"""

AGENTS = {
    "openai-agents": """
from agents import Agent, Runner, function_tool

def agent(text, endpoint):
    return Runner.run_sync(Agent("lights", instructions=PROMPT, tools=[function_tool(switch)]), text).final_output
""",
    "langgraph": """
from langchain.agents import create_agent

def agent(text, endpoint):
    graph = create_agent("openai:gpt-4o", [switch], system_prompt=PROMPT)
    return graph.invoke({"messages": [("user", text)]})["messages"][-1].content
""",
    "pydantic-ai": """
from pydantic_ai import Agent

def agent(text, endpoint):
    return Agent("openai:gpt-4o", instructions=PROMPT, tools=[switch]).run_sync(text).output
""",
    "anthropic": """
import anthropic

def agent(text, endpoint):
    client = anthropic.Anthropic(_strict_response_validation=True)
    asked = {"model": "claude-sonnet-5-5", "max_tokens": 500, "system": PROMPT, "tools": [anthropic.beta_tool(switch)]}
    runner = client.beta.messages.tool_runner(**asked, thread=False, messages=[{"role": "user", "content": text}])
    return runner.until_done().content[-1].text
""",
    "langchain-anthropic": """
from langchain.agents import create_agent

def agent(text, endpoint):
    graph = create_agent("anthropic:claude-sonnet-5-5", [switch], system_prompt=PROMPT)
    return graph.invoke({"messages": [("user", text)]})["messages"][-1].text
""",
    "anthropic, streamed": """
import anthropic

def agent(text, endpoint):
    client, messages = anthropic.Anthropic(_strict_response_validation=True), [{"role": "user", "content": text}]
    asked = {"model": "claude-sonnet-5-5", "max_tokens": 500, "tools": [anthropic.beta_tool(switch).to_dict()]}
    while True:
        with client.messages.stream(**asked, system=PROMPT, messages=messages) as stream:
            said, reply = "".join(stream.text_stream), stream.get_final_message()
        if reply.stop_reason != "tool_use":
            return said
        call = reply.content[-1]
        result = {"type": "tool_result", "tool_use_id": call.id, "content": switch(**call.input)}
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
""",
    "langchain-anthropic, streamed": """
from langchain.agents import create_agent

async def streamed(text):
    graph = create_agent("anthropic:claude-sonnet-5-5", [switch], system_prompt=PROMPT)
    chunks = graph.astream({"messages": [("user", text)]}, stream_mode="messages")
    return "".join([chunk.text async for chunk, about in chunks if about["langgraph_node"] == "model"])

import asyncio
loop = asyncio.new_event_loop()
agent = lambda text, endpoint: loop.run_until_complete(streamed(text))
""",
    "node": """
import json, os, subprocess

def agent(text, endpoint):
    done = subprocess.run(["node", os.environ["NODE_AGENT"], text], env=endpoint.env, capture_output=True, check=True)
    result = json.loads(done.stdout)
    lights.update(result["lights"])
    return result["output"]
""",
}

STREAMING = {
    "openai-agents": """
from agents import Agent, Runner, function_tool

async def agent(text, endpoint):
    agent = Agent("lights", instructions=PROMPT, tools=[function_tool(switch)])
    run = Runner.run_streamed(agent, text, auto_previous_response_id=True)
    async for _ in run.stream_events():
        pass
    return run.final_output
""",
    "langgraph": """
from langchain.agents import create_agent

async def agent(text, endpoint):
    graph = create_agent("openai:gpt-4o", [switch], system_prompt=PROMPT)
    chunks = graph.astream({"messages": [("user", text)]}, stream_mode="messages")
    return "".join([chunk.content async for chunk, about in chunks if about["langgraph_node"] == "model"])
""",
    "pydantic-ai": """
from pydantic_ai import Agent

async def agent(text, endpoint):
    async with Agent("openai:gpt-4o", instructions=PROMPT, tools=[switch]).run_stream(text) as run:
        return await run.get_output()
""",
}


def write_app(project, agent):
    project.write("test_lights.py", BENCHMARK.format(agent=agent))


def deciding(right=True):
    def pick(state, question):
        keys, conversation = list(question["criteria"]), state["conversation"]
        if "answer now" in keys:
            return "answer now" if conversation[-1]["role"] == "tool" else "switch"
        return conversation[0]["text"].split()[-1] if "hall" in keys else str(right).lower()

    return picking(pick)


def lighting(request):
    """A chat model, on Chat Completions."""
    if request["messages"][-1]["role"] == "tool":
        return chat_reply(text="It is on.")
    return chat_reply(("switch", {"room": request["messages"][-1]["content"].split()[-1], "on": True}))


def on_both_wires(answer, responses=True):
    """A `respond` that streams when asked. It keeps its own responses, and knows no others."""
    from tests.wires import openai as wires

    stored, ids = {}, set()

    def respond(body):
        is_chat, previous = "messages" in body, body.get("previous_response_id")
        if not (is_chat or responses):
            return Raw(404, "404 page not found")
        if is_chat:
            reply = answer(body)
        elif (previous and previous not in stored) or {i["id"] for i in wires.input_items(body) if "id" in i} - ids:
            return Raw(400, {"error": {"message": f"Not found: {json.dumps(body)}"}})
        else:
            completion = answer(
                wires.chat_request(body | {"input": [*stored.get(previous, ()), *wires.input_items(body)]}).request
            )
            reply = wires.to_response({**completion, "id": str(len(stored))}, body)
            stored[reply["id"]] = [*stored.get(previous, ()), *wires.input_items(body), *reply["output"]]
            ids.update(item["id"] for item in reply["output"])
        if isinstance(reply, Raw) or not body.get("stream"):
            return reply
        events = wires.completion_events(reply) if is_chat else wires.response_events(reply)
        return Raw(200, "".join(events), {"content-type": "text/event-stream"})

    return respond
