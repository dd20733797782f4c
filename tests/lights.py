"""A team's suite: an agent under run_app, a list of tasks, and a loopback chat model that does as its prompt says."""

from tests.runners.apps import deciding
from tests.servers import chat_reply

GOOD = "You control the lights. Switch on what the user asks for. Be brief."
BROKEN = GOOD.replace(" on ", " off ")
TASKS = [{"id": f"light-{room}", "room": room} for room in ("hall", "kitchen", "bedroom")]

AGENT = """
import json, os, urllib.request

PROMPT = {prompt!r}
ARGUMENTS = {{"room": {{"type": "string", "enum": ["hall", "kitchen", "bedroom"]}}, "on": {{"type": "boolean"}}}}
SCHEMA = {{"type": "object", "properties": ARGUMENTS, "required": ["room", "on"]}}
SWITCH = {{"name": "switch", "description": "Switch a light.", "parameters": SCHEMA}}
TOOLS = [{{"type": "function", "function": SWITCH}}]

def complete(messages, **more):
    body = json.dumps({{"model": "gpt-4o", "messages": messages, **more}}).encode()
    headers = {{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]

def ask(text, lights):
    messages = [{{"role": "system", "content": PROMPT}}, {{"role": "user", "content": text}}]
    while (reply := complete(messages, tools=TOOLS)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            arguments = json.loads(call["function"]["arguments"])
            lights[arguments["room"]] = arguments["on"]
            messages.append({{"role": "tool", "tool_call_id": call["id"], "content": "Done."}})
    return reply["content"]
"""

BENCHMARK = """
import pytest
from agent import ask
from pytest_s1a import Scenario

@pytest.mark.s1a(Scenario("lights", samples={tasks!r}, trials={trials}, max_steps=3, score_range=(0, 1)))
def test_lights(run_app, slot_model, sample):
    room, lights = sample.pop("room"), {{}}
    score = lambda output: {{"score": lights == {{room: True}}, "explanation": f"The lights are {{lights}}."}}
    run_app(slot_model, lambda endpoint: ask(f"Light the {{room}}", lights), score=score)
"""


def obeying(request):
    messages = request["messages"]
    is_on = " on " in messages[0]["content"]
    if messages[-1]["role"] == "tool":
        return chat_reply(text="It is on." if is_on else "It is off.")
    return chat_reply(("switch", {"room": messages[-1]["content"].split()[-1], "on": is_on}))


class Lights:
    def __init__(self, project, chat_server, jev_server):
        self.project, self.chat = project, chat_server
        self.run = project.run
        project.use_chat(chat_server)
        project.use_jev(jev_server)
        chat_server.respond, jev_server.respond = obeying, deciding()
        self.set_prompt(GOOD)
        self.set_tasks(TASKS)

    def set_prompt(self, prompt):
        self.project.write("agent.py", AGENT.format(prompt=prompt))

    def set_tasks(self, tasks, trials=1):
        self.project.write("test_lights.py", BENCHMARK.format(tasks=tasks, trials=trials))

    def paid_for(self, *args):
        """A run of the chat model, and the number of episodes that called it."""
        before = len(self.chat.requests)
        run = self.run("--model=llm", *args)
        return run, sum(request["messages"][-1]["role"] == "user" for request in self.chat.requests[before:])
