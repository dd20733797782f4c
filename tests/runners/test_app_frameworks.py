"""run_app with the real packages of agent frameworks."""

import re

import pytest

from tests.claude import as_claude
from tests.cli.commands import command_line
from tests.project import REPOSITORY
from tests.runners.apps import AGENTS, STREAMING, deciding, lighting, on_both_wires, write_app
from tests.servers import chat_reply, picking

GATE = ("--benchmark-compare", "--s1a-compare-fail=score:0.1")


@pytest.fixture
def project(project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    project.delenv("S1A_CHAT_MODEL")
    jev_server.respond, chat_server.respond = deciding(), on_both_wires(lighting)
    return project


@pytest.fixture
def installed_node_agent(request):
    """Before `project` moves the home folder, and npm's settings with it."""
    return request.getfixturevalue("node_agent") if request.node.callspec.params["framework"] == "node" else ""


@pytest.mark.parametrize("framework", AGENTS)
def test_it_records_replays_offline_and_fails_the_gate_when_made_worse(
    installed_node_agent, project, jev_server, chat_server, claude_server, framework
):
    wire = "/v1/responses" if framework in ("openai-agents", "pydantic-ai") else "/v1/chat/completions"
    keys = "Bearer loopback-chat-key", None
    if "anthropic" in framework:
        project.go_offline(), project.use_jev(jev_server), project.use_claude(claude_server)
        chat_server, wire, keys = claude_server, "/v1/messages", (None, "loopback-claude-key")
        chat_server.respond = as_claude(lighting)
    project.setenv("NODE_AGENT", str(installed_node_agent))
    write_app(project, AGENTS[framework])
    live = project.run("--model=llm,jev", "--benchmark-save=main")
    assert live.ret == 0 and [row["score"] for row in live.rows] == [1, 1]
    assert [episode.metrics["chat_share"] for episode in live.episodes] == [1] * 3 + [0.5] * 3
    assert {path.partition("?")[0] for path in chat_server.paths} == {wire} and len(chat_server.requests) == 9
    assert {(sent.get("authorization"), sent.get("x-api-key")) for sent in chat_server.headers} == {keys}

    project.go_offline()
    replay = project.run("--model=llm,jev", "--s1a-http=replay", *GATE)
    assert replay.ret == 0 and [episode.trajectory for episode in replay.episodes] == [
        episode.trajectory for episode in live.episodes
    ]

    write_app(project, AGENTS[framework] + "\nwhole = agent\nagent = lambda *given: whole(*given)[:2]")
    worse = project.run("--model=llm,jev", "--s1a-http=replay", *GATE)
    assert worse.ret == 1 and [check["verdict"] for check in worse.json["gate"]] == ["regressed"] * 2
    assert len(chat_server.requests) == 9


@pytest.mark.parametrize("responses", [True, False], ids=["both routes", "chat completions alone"])
@pytest.mark.parametrize("framework", STREAMING)
def test_it_streams(project, chat_server, framework, responses):
    chat_server.respond = on_both_wires(lighting, responses)
    write_app(project, STREAMING[framework])
    for source in ("live", "replay"):
        run = project.run("--model=llm,jev", "--s1a-episodes=2")
        assert [(row["score"], row["source"]) for row in run.rows] == [(1, source)] * 2
        assert all(call.input_tokens for episode in run.episodes for call in episode.calls if not call.error)
    assert len(chat_server.requests) == 6 + (not responses and framework != "langgraph")


TYPED = {
    "openai-agents": "from agents import Agent, Runner\n"
    'ask = lambda text: Runner.run_sync(Agent("a", output_type=Route), text).final_output',
    "langgraph": "from langchain_openai import ChatOpenAI\n"
    'ask = lambda text: ChatOpenAI(model="gpt-4o").with_structured_output(Route).invoke(text)',
    "pydantic-ai": "from pydantic_ai import Agent\n"
    'ask = lambda text: Agent("openai:gpt-4o", output_type=Route).run_sync(text).output',
    "langchain-anthropic": "from langchain_anthropic import ChatAnthropic\n"
    'ask = lambda text: ChatAnthropic(model="claude-haiku-4-5").with_structured_output(Route).invoke(text)',
}
ROUTE = """
import pydantic, pytest
from typing import Literal
from pytest_s1a import Scenario

class Route(pydantic.BaseModel):
    team: Literal["billing", "tech"]
    urgent: bool

{ask}

@pytest.mark.s1a(Scenario("route", episodes=1))
def test_route(run_app, slot_model):
    right = Route(team="tech", urgent=False)
    run_app(slot_model, lambda endpoint: ask("It crashed."), score=lambda route: route == right)
"""


@pytest.mark.parametrize("framework", TYPED)
def test_a_typed_answer_needs_no_chat_model(project, jev_server, framework):
    project.go_offline()
    project.use_jev(jev_server)
    jev_server.respond = picking(lambda state, question: list(question["criteria"])[-1])
    project.write("test_route.py", ROUTE.format(ask=TYPED[framework]))
    (episode,) = project.run("--model=jev").episodes
    assert (episode.score, episode.metrics["chat_share"], len(episode.trajectory)) == (1, 0, 1)


def test_the_guides_simulated_user_and_judge_are_apart(project, chat_server):
    def answer(request):
        text = request["messages"][-1]["content"]
        return lighting(request) if request.get("tools") else chat_reply(text="Yes." if "Yes or no" in text else text)

    page = (REPOSITORY / "docs/any-agent.md").read_text(encoding="utf-8")
    agent, _, benchmark = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    project.write("lights.py", agent), project.write("test_talk.py", benchmark)
    chat_server.respond = answer
    row = project.run("--model=llm:weak").row("llm:weak")
    assert (row["score"], row["calls"], list(row["roles"])) == (1, 4, ["judge", "user"])
    assert [request["model"] for request in chat_server.requests[:4]] == ["gpt-4o-mini", "weak", "weak", "gpt-4o"]


def test_the_guide_takes_a_langgraph_agent_to_a_gate_that_fails_as_it_says(project, chat_server, capsys):
    page = (REPOSITORY / "docs/any-agent.md").read_text(encoding="utf-8")
    agent, benchmark = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]
    record, gate, show = (line.split()[1:] for line in re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[0].splitlines())
    project.write("lights.py", agent)
    project.write("test_lights.py", benchmark)
    for command in (record, gate):
        run = project.run(*command)
        assert run.ret == 0 and [(row["score"], row["n"]) for row in run.rows] == [(1, 3), (1, 3)]
    assert "The lights are {'kitchen': True}." in command_line(project, capsys)(*show).out
    project.delenv("PYTEST_ADDOPTS")

    project.write("lights.py", agent.replace("You control the lights of a house.", "Refuse."))
    chat_server.respond = lambda request: chat_reply(text="No.")
    assert "has no such request" in project.run(*gate).text
    run = project.run(*gate, "--s1a-http=record")
    assert run.ret == 1 and [(check["value"], check["fails"]) for check in run.json["gate"]] == [(0, True), (1, False)]
