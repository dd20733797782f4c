"""Episodes in the real browser without an inner pytest, so that all of them share one Chromium."""

import json
import time
from pathlib import Path

import psutil

from benchmarks.web import NOT_FOUND, Response
from pytest_s1a import Scenario, WebTask
from pytest_s1a.browser.heads import Heads, read_rule
from pytest_s1a.browser.tools import move_for
from pytest_s1a.core.episode import RowKey
from pytest_s1a.core.settings import set_up
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.plugin.verbs import settings_of
from pytest_s1a.recording import runtime
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from tests.servers import answer, chat_reply, jev_reply

SLOW_SECONDS = 0.3


def pages(start, **others):
    """A site with `start` at / and each other page at its name. A query of `slow` delays the response."""

    def site(path, query):
        time.sleep(SLOW_SECONDS if "slow" in query else 0)
        html = {"": start, **others}.get(path.lstrip("/"))
        return NOT_FOUND if html is None else Response(f"<!doctype html><meta charset=utf-8>{html}")

    return site


def task_at(url, expected="", **more):
    async def verify(page, answer):
        return float(expected in await page.inner_text("body"))

    return WebTask(url, more.pop("goal", "Do it."), verify, **{"wants_answer": False, **more})


def script(*steps):
    """A rule that takes `steps`, each an operation with a control's name and an argument, and then says done."""
    left = list(steps)

    def rule(state):
        operation, *rest = left.pop(0) if left else ("done",)
        ids = {control["name"]: control["id"] for control in reversed(state["controls"])}
        return (operation, ids[rest[0]], *rest[1:]) if rest else operation

    return rule


def play(task, rule=None, *, jev=None, chat=None, model=None, rails=(), frames=False, jev_settings=None, **settings):
    """The model is the Jev server if there is one, else the rule, else the chat server."""
    from pytest_s1a.browser.runner import browse
    from pytest_s1a.decide.router import Router
    from pytest_s1a.integrations.openjiuwen import jiuwen, loop

    tables = {"jev": {"url": jev.url, **(jev_settings or {})}} if jev else {}
    tables |= {"llm": {"url": chat.url, "model": "loopback-chat"}} if chat else {}
    model = model or ("jev" if jev else "rule" if rule else "llm")
    setup = set_up(Scenario("web", rule=rule, timeout=120), settings_of(["browse"]), settings, Path())
    client = RecordedClient(Models.find(Registry(tables), model))
    client.load()
    jiuwen.silence()
    builder = EpisodeBuilder(setup, RowKey("web", "", model), 0, Router(client), frames_wanted=frames)

    async def run():
        await client.transport.connect()
        await loop.warm_up(client)
        await browse(builder, task, rails=rails)
        await client.settle()

    runtime.run(run())
    return builder.finish()


def answering_heads(rule, top=lambda name: 0.9):
    """A `respond` for Jev's wire that plays like `rule`."""

    def respond(request):
        keys = Heads(request["state"]).keys(read_rule(rule(request["state"])))
        return jev_reply({name: answer(asked, keys[name], top(name)) for name, asked in request["questions"].items()})

    return respond


def calling_tools(rule):
    """A `respond` for the chat arm that plays like `rule`."""

    def respond(request):
        [call] = move_for(read_rule(rule(json.loads(request["messages"][-1]["content"])))).tool_calls
        return chat_reply((call.name, call.arguments))

    return respond


def names(state):
    return [control["name"] for control in state["controls"]]


def descendants():
    """The living processes under this one, by id, with their command lines."""
    found = {}
    for process in psutil.Process().children(recursive=True):
        try:
            found[process.pid] = " ".join(process.cmdline())
        except psutil.Error:
            continue
    return {pid: command for pid, command in found.items() if command}
