"""The programs whose calls are logged. Each finds the server through its SDK's environment variable."""

from contextlib import suppress
from functools import partial

from pydantic import BaseModel

from tools.log_samples.script import CLAUDE, GEMINI, JUDGE, MODEL, ORDER, ROUTE, SHOP, TICKETS, TOOL, URGENT


class Urgency(BaseModel):
    urgent: bool


def find_order(order: str) -> str:
    """Look an order up."""
    return "shipped"


def opening(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def routing(name, day):
    return f"Route the ticket from {name} to billing or tech. Today is {day}."


def openai_client():
    import openai

    return openai.OpenAI(max_retries=0)


def chat():
    """Make nine calls, and one that fails."""
    create = partial(openai_client().chat.completions.create, model=MODEL)
    for name, day, text, _ in TICKETS:
        create(messages=opening(routing(name, day), text))
    form = {"type": "json_schema", "json_schema": {"name": "urgency", "schema": URGENT}}
    create(messages=opening(*JUDGE), response_format=form)
    tools = [{"type": "function", "function": TOOL}]
    for order in ("A1", "B22"):
        messages = opening(SHOP[0], f"Where is order {order}")
        reply = create(messages=messages, tools=tools).choices[0].message
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "shipped"}
        create(messages=[*messages, reply.model_dump(exclude_none=True), result], tools=tools)
    with suppress(Exception):
        create(messages=opening("Fail.", "Now."))


def responses():
    """Make the same calls on OpenAI's other API."""
    create = partial(openai_client().responses.create, model=MODEL)
    for name, day, text, _ in TICKETS:
        create(instructions=routing(name, day), input=text)
    form = {"type": "json_schema", "name": "urgency", "schema": URGENT}
    create(instructions=JUDGE[0], input=JUDGE[1], text={"format": form})
    for order in ("A1", "B22"):
        fixed = {"instructions": SHOP[0], "tools": [{"type": "function", **TOOL}]}
        items = [{"role": "user", "content": f"Where is order {order}"}]
        [call] = create(input=items, **fixed).output
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "shipped"}
        create(input=[*items, call.model_dump(exclude_none=True), result], **fixed)
    with suppress(Exception):
        create(instructions="Fail.", input="Now.")


def parse():
    openai_client().chat.completions.parse(model=MODEL, messages=opening(*JUDGE), response_format=Urgency)


def anthropic(*, streams=False):
    from anthropic import Anthropic

    def create(system, *contents, **settings):
        messages = [{"role": ("user", "assistant")[n % 2], "content": one} for n, one in enumerate(contents)]
        request = {"model": CLAUDE, "max_tokens": 500, "system": system, "messages": messages, **settings}
        if not streams:
            return Anthropic().messages.create(**request)
        with Anthropic().messages.stream(**request) as stream:
            for _ in stream:
                pass
            return stream.get_final_message()

    cached = {"type": "text", "text": "Answer in one word.", "cache_control": {"type": "ephemeral"}}
    create([{"type": "text", "text": ROUTE[0]}, cached], ROUTE[1])
    create(*JUDGE, output_config={"format": {"type": "json_schema", "schema": URGENT}})
    tools = [{"name": TOOL["name"], "description": TOOL["description"], "input_schema": ORDER}]
    blocks = [block.model_dump(exclude_none=True) for block in create(*SHOP, tools=tools).content]
    create(*SHOP, blocks, [{"type": "tool_result", "tool_use_id": blocks[-1]["id"], "content": "shipped"}], tools=tools)


def gemini():
    from google import genai

    client = genai.Client()

    def create(system, contents, **config):
        config["system_instruction"] = system
        return client.models.generate_content(model=GEMINI, contents=contents, config=config)

    create(*ROUTE)
    create(*JUDGE, response_mime_type="application/json", response_json_schema=URGENT)
    tools = [{"function_declarations": [TOOL]}]
    call = create(*SHOP, tools=tools).candidates[0].content
    result = {"function_response": {"name": "find_order", "response": {"result": "shipped"}}}
    history = [{"role": "user", "parts": [{"text": SHOP[1]}]}, call, {"role": "user", "parts": [result]}]
    create(SHOP[0], history, tools=tools)


def langchain(name, callbacks=(), **settings):
    from langchain.agents import create_agent
    from langchain.chat_models import init_chat_model

    model = init_chat_model(name, **settings)
    config = {"callbacks": list(callbacks)}
    model.invoke(opening(*ROUTE), config)
    model.with_structured_output(Urgency, method="json_schema").invoke(opening(*JUDGE), config)
    create_agent(model, [find_order], system_prompt=SHOP[0]).invoke({"messages": [("user", SHOP[1])]}, config)


def agents(api):
    from agents import Agent, Runner, function_tool, set_default_openai_api

    set_default_openai_api(api)
    tasks = {ROUTE: {}, JUDGE: {"output_type": Urgency}, SHOP: {"tools": [function_tool(find_order)]}}
    for (system, user), settings in tasks.items():
        Runner.run_sync(Agent("shop", instructions=system, model=MODEL, **settings), user)


def pydantic_ai():
    from pydantic_ai import Agent, NativeOutput

    tasks = {ROUTE: {}, JUDGE: {"output_type": NativeOutput(Urgency)}, SHOP: {"tools": [find_order]}}
    for (system, user), settings in tasks.items():
        Agent(f"openai:{MODEL}", instructions=system, **settings).run_sync(user)


APPS = {
    "chat": chat,
    "responses": responses,
    "parse": parse,
    "anthropic": anthropic,
    "anthropic_stream": partial(anthropic, streams=True),
    "gemini": gemini,
    "langchain": partial(langchain, f"openai:{MODEL}"),
    "langchain_responses": partial(langchain, f"openai:{MODEL}", use_responses_api=True),
    "langchain_anthropic": partial(langchain, f"anthropic:{CLAUDE}"),
    "agents": partial(agents, "responses"),
    "agents_chat": partial(agents, "chat_completions"),
    "pydantic_ai": pydantic_ai,
}
