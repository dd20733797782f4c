"""Requests, and a router between two loopback servers."""

import asyncio
import json
from pathlib import Path

from pytest_s1a.decide.menu import Menu
from pytest_s1a.decide.policy import AgentPolicy
from pytest_s1a.decide.requests import read_turn
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import SiteSettings
from pytest_s1a.models.client import ModelClient, Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.wires import CHAT_COMPLETIONS
from pytest_s1a.wires.message import read_message
from pytest_s1a.wires.wire import ChatRequest
from tests.servers import answer, chat_reply, jev_reply

# Captured on a loopback server from openai-agents 0.28.0, langchain-openai 1.8.11 and pydantic-ai 2.82.0.
CAPTURED = json.loads(Path(__file__).with_name("framework_requests.json").read_text(encoding="utf-8"))
FLAG, TEXT = {"type": "boolean"}, {"type": "string"}


def record(optional=(), **properties):
    return {"type": "object", "properties": properties, "required": [one for one in properties if one not in optional]}


def tool(name, parameters, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **more}}


def asking(*tools, said="Go.", **more):
    messages = [{"role": "user", "content": said}] if isinstance(said, str) else said
    return {"messages": messages, **({"tools": list(tools)} if tools else {}), **more}


def typed(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def calling(name, arguments):
    return chat_reply((name, arguments))["choices"][0]["message"]


def saying(content):
    return {"role": "assistant", "content": content if isinstance(content, str) else json.dumps(content)}


def on_chat(request):
    return ChatRequest(CHAT_COMPLETIONS, request, request)


def menu(request, copy=True, labels=()):
    return Menu(read_turn(on_chat(request)), SiteSettings(0.0, labels), copy=copy)


def decidable(request, message, **options):
    return menu(request, **options).can_give(read_message(message))


class Routing:
    """`picks` has a key, or a key and its probability, under a question's name. Otherwise the first is picked."""

    def __init__(self, jev_server, chat_server):
        self.jev, self.chat, self.picks = jev_server, chat_server, {}
        jev_server.respond = self._respond
        chat_server.respond = lambda request: chat_reply(text="From the chat model.")

    def _respond(self, request):
        answers = {}
        for name, question in request["questions"].items():
            picked = self.picks.get(name, next(iter(question["criteria"])))
            answers[name] = answer(question, *(picked if isinstance(picked, tuple) else (picked,)))
        return jev_reply(answers)

    def router(self, settings=None, **options):
        client = ModelClient(Models.find(Registry({"jev": settings or {}}), "jev"))
        client.load()
        return Router(client, AgentPolicy(client, **options))

    def take(self, request, router=None):
        """The plan and the reply's message."""
        router = router or self.router()

        async def turn():
            plan = await router.plan(on_chat(request))
            self.completion = (await router.reply(plan, on_chat(request))).completion
            return plan, self.completion["choices"][0]["message"]

        return asyncio.run(turn())

    def offered(self, name):
        return self.jev.requests[-1]["questions"][name]["criteria"]
