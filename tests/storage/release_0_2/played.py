"""The benchmark that version 0.2.0 played, to write the cassettes, the saved run and the job folders beside it."""

import openai
import pytest

from pytest_s1a import Scenario

PARAMETERS = {"type": "object", "properties": {"queue": {"enum": ["billing", "shipping"]}}, "required": ["queue"]}
TOOLS = [{"type": "function", "function": {"name": "assign", "parameters": PARAMETERS}}]


@pytest.mark.s1a(Scenario("desk", episodes=2))
def test_desk(run_app, slot_model, seed):
    text, queue = [("Where is my money?", "billing"), ("Where is my parcel?", "shipping")][seed]

    def app(endpoint):
        client = openai.OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key)
        messages = [{"role": "system", "content": "Route the ticket."}, {"role": "user", "content": text}]
        reply = client.chat.completions.create(model="m", messages=messages, tools=TOOLS, tool_choice="required")
        return reply.choices[0].message.tool_calls[0].function.arguments

    run_app(slot_model, app, score=lambda arguments: queue in arguments)
