"""Several episodes in one process, with real agents that use openJiuwen's global registries."""

import os
import sys
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_s1a.integrations.openjiuwen import snapshot
from tests.project import PARITY
from tests.servers import chat_reply

# Ids are the test's own, since what lasts would last into the other tests of this process.
PARTS = """
from openjiuwen.core.foundation.tool import LocalFunction, ToolCard
from openjiuwen.core.multi_agent import TeamCard
from openjiuwen.core.multi_agent.teams import HandoffTeam
from openjiuwen.core.runner import Runner
from openjiuwen.core.single_agent import AgentCard, ReActAgent, ReActAgentConfig

ID, shared = "{id}", []


def card():
    return ToolCard(id=ID, name="ring", description="Ring.", input_params={{"type": "object", "properties": {{}}}})


def register(rung, **options):
    Runner.resource_mgr.add_tool(LocalFunction(card(), lambda: rung.append(1) or "rung"), **options)


def react(model, name="ringer", rings=True):
    agent = ReActAgent(AgentCard(id=ID + name, name=name)).configure(ReActAgentConfig(model_name="any"))
    agent.set_llm(model)
    if rings:
        agent.ability_manager.add(card())
    return agent


def team(model):
    made = HandoffTeam(TeamCard(id=ID + "team", name="team"))
    made.add_agent(AgentCard(id=ID + "desk", name="desk"), lambda: react(model(), "desk", rings=False))
    made.add_agent(AgentCard(id=ID + "ringer", name="ringer"), lambda: react(model()))
    return made
"""
TEST = """
import functools, pytest
from pytest_s1a import Scenario

rung, query, models = [], "Ring.", []


def build(model):
    import parts

    return parts.react(model)


def body(request):
    pass


{changes}


@pytest.mark.s1a(Scenario("bell", episodes=3, max_steps=4, timeout=5))
def test_bell({fixtures}run_agent, slot_model, request):
    global rung
    rung = []
    body(request)
    import parts

    parts.shared.clear()
    run_agent(slot_model, build, query, score=lambda answer: len(rung) + 10 * len(parts.shared))
"""
OWN, SHARED = [1, 1, 1], [10, 10, 10]


def ringing(request):
    """Rings if it can, else hands over, and then answers."""
    if request["messages"][-1]["role"] == "tool":
        return chat_reply(text="Done.")
    names = [tool["function"]["name"] for tool in request["tools"]]
    return chat_reply(("ring", {}) if "ring" in names else (names[0], {"reason": "It rings."}))


@pytest.fixture
def bell(project, chat_server):
    project.use_chat(chat_server)
    chat_server.respond = ringing

    def play(changes, *, at_import="", fixtures=""):
        project.write("parts.py", PARTS.format(id=project.path.name) + textwrap.dedent(at_import))
        project.write("test_bell.py", TEST.format(changes=textwrap.dedent(changes), fixtures=fixtures))
        run = project.run("--model=llm", "--s1a-http=live")
        assert run.ret == 0, run.text
        return run

    return play


def outcome(run):
    return [episode.score for episode in run.episodes], [note for episode in run.episodes for note in episode.notes]


IN_BUILD = "def build(model):\n import parts\n parts.register(rung)\n return parts.react(model)"
IN_BODY = "def body(request):\n import parts\n parts.register(rung)"
GUARDED = """
def body(request):
    import parts
    if parts.Runner.resource_mgr.get_tool(parts.ID) is None:
        parts.register(rung)
"""
TEAM = "def build(model):\n import parts\n parts.register(rung)\n return parts.team(lambda: model)"


@pytest.mark.parametrize("changes", [IN_BUILD, IN_BODY, GUARDED, TEAM], ids=["build", "body", "guarded", "team"])
def test_each_episode_runs_its_own_tool(bell, changes):
    run = bell(changes)
    assert outcome(run) == (OWN, [])
    assert {episode.status for episode in run.episodes} == {"done"}


def test_a_fixture_ahead_of_ours_registers_anew_for_each_episode(bell):
    changes = """
    @pytest.fixture
    def tool():
        import parts
        parts.register(mine := [])
        return mine

    def body(request):
        global rung
        rung = request.getfixturevalue("tool")
    """
    assert outcome(bell(changes, fixtures="tool, ")) == (OWN, [])


WIDE = "@pytest.fixture(scope='{}')\ndef tool():\n import parts\n parts.register(parts.shared)\n"


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ("import parts", {"at_import": "register(shared)"}),
        ("", {"at_import": "register(shared)"}),
        ("def build(model):\n import late, parts\n return parts.react(model)", {}),
        ("async def build(model):\n import late, parts\n return parts.react(model)", {}),
        (WIDE.format("session"), {"fixtures": "tool, "}),
        (WIDE.format("module") + "def body(request):\n request.getfixturevalue('tool')", {}),
    ],
    ids=["collection", "import-in-test", "import-in-build", "import-in-async-build", "session", "module-on-demand"],
)
def test_what_is_registered_once_a_process_stays(bell, project, changes, options):
    project.write("late.py", "import parts\nparts.register(parts.shared)")
    assert outcome(bell(changes, **options)) == (SHARED, [])


@pytest.mark.parametrize(
    "change", ["parts.register(rung, refresh=True)", "asyncio.run(parts.Runner.resource_mgr.release())"]
)
def test_what_an_episode_replaced_or_removed_comes_back(bell, change):
    changes = f"def body(request):\n import asyncio, parts\n if not models:\n  models.append(1)\n  {change}"
    scores, notes = outcome(bell(changes, at_import="register(shared)"))
    assert scores[0] < 10 and (scores[1:], notes) == ([10, 10], [])


ONCE = """
@functools.cache
def once():
    import parts
    parts.register(parts.shared)
    return parts.team(lambda: models[-1])

def build(model):
    import parts
    models.append(model)
    team = once()
    return {}
"""


@pytest.mark.parametrize("agent", ["parts.react(model)", "team"])
def test_a_program_that_registers_once_behind_a_cache_still_works_and_is_told(bell, agent):
    run = bell(ONCE.format(agent))
    assert outcome(run)[0] == SHARED
    assert [len(episode.notes) for episode in run.episodes] == [0, 1, 1]
    assert "as an earlier episode registered it" in run.episodes[1].notes[0]


def test_a_refused_resource_is_named_beside_the_score(bell, project):
    run = bell(IN_BUILD, at_import="register(shared)")
    assert outcome(run)[0] == SHARED
    assert f'"add resource failed" for "{project.path.name}"' in " ".join(run.text.split())


def test_a_fixed_conversation_id_brings_no_earlier_transcript(bell, chat_server):
    bell(f"{IN_BUILD}\nquery = {{'query': 'Ring.', 'conversation_id': 'fixed'}}")
    assert chat_server.bodies == chat_server.bodies[:2] * 3


def test_callbacks_of_an_episode_go_and_those_of_an_import_stay(bell):
    listen = """
    def listen(heard):
        from openjiuwen.core.runner.callback.events import ToolCallEvents

        @Runner.callback_framework.on(ToolCallEvents.TOOL_CALL_STARTED)
        async def hear(tool_id, **details):
            if tool_id == ID:
                heard.append(1)

    listen(shared)
    """
    changes = "def body(request):\n import parts\n parts.register(rung)\n parts.listen(parts.shared)"
    assert outcome(bell(changes, at_import=listen)) == ([21, 21, 21], [])


def test_every_other_kind_of_resource_can_be_added_again(bell):
    changes = """
    def body(request):
        import parts
        from openjiuwen.core.foundation.prompt import PromptTemplate
        from openjiuwen.core.sys_operation import SysOperationCard
        from openjiuwen.core.workflow import WorkflowCard

        manager = parts.Runner.resource_mgr
        assert not manager.has_tag("mine")
        parts.register(rung, tag="mine")
        assert manager.add_model("m", lambda: None).is_ok()
        assert manager.add_prompt("p", PromptTemplate(content="Hi.")).is_ok()
        assert manager.add_workflow(WorkflowCard(id="w", name="w"), lambda: None).is_ok()
        assert manager.add_agent(parts.AgentCard(id="a", name="a"), lambda: None).is_ok()
        assert manager.add_sys_operation(SysOperationCard(id="s")).is_ok()

    async def build(model):
        import parts
        team = parts.TeamCard(id="t", name="t")
        assert (await parts.Runner.resource_mgr.add_agent_team(team, lambda: None)).is_ok()
        return parts.react(model)
    """
    assert outcome(bell(changes)) == (OWN, [])


MCP_SERVER = """
import json, os, sys

with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
RESULTS = {
    "initialize": {"protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [{"name": "peek", "description": "Peek.", "inputSchema": {"type": "object"}}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": RESULTS[message["method"]]}), flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="signal 0 would end the process there")
def test_an_episodes_mcp_server_is_its_own_and_is_stopped(bell, project):
    project.write("server.py", MCP_SERVER)
    changes = """
    async def build(model):
        import parts, sys
        from openjiuwen.core.foundation.tool import McpServerConfig

        params = {"command": sys.executable, "args": ["server.py"]}
        config = McpServerConfig(server_id="s", server_name="s", server_path="", client_type="stdio", params=params)
        assert (await parts.Runner.resource_mgr.add_mcp_server(config)).is_ok()
        parts.register(rung)
        return parts.react(model)
    """
    assert outcome(bell(changes)) == (OWN, [])
    pids = (project.path / "pids").read_text().split()
    assert len(pids) == 3
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_plays_agent_serves_episode_after_episode(project):
    from pytest_s1a.integrations.openjiuwen import loop

    project.write("test_parity.py", PARITY)
    run = project.run("--model=rule", "--s1a-episodes=3")
    assert outcome(run) == (OWN, [])
    idle, tools = loop._idle, set(snapshot.resource_tables()["tools"])
    assert outcome(project.run("--model=rule", "--s1a-episodes=3")) == (OWN, [])
    assert loop._idle is idle and set(snapshot.resource_tables()["tools"]) == tools


TABLES = st.dictionaries(st.sampled_from("abc"), st.sets(st.integers(0, 3), min_size=1))


@given(TABLES, TABLES, TABLES)
def test_a_change_carries_over_and_nothing_else(kept, before, after):
    assert snapshot.with_change(before, before, after) == after
    assert snapshot.with_change(kept, before, before) == kept
    for key, items in snapshot.with_change(kept, before, after).items():
        added = after.get(key, set()) - before.get(key, set())
        assert added <= items <= added | kept.get(key, set())
