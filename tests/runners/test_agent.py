"""run_agent, with a real DeepAgent and both models on loopback."""

import re

import pytest

from tests.runners.own_agents import deciding, ledger, write_notes, writing
from tests.servers import Raw, chat_reply, first_option


@pytest.fixture
def notes(project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    project.add_model("hybrid", kind="jev", escalate_below=0.8)
    jev_server.respond, chat_server.respond = deciding("look", "paint", "write"), writing
    write_notes(project)
    return project


def test_the_chat_model_takes_the_turns_with_free_text_and_the_answer(notes, jev_server, chat_server):
    run = notes.run("--model=jev", "-s")
    (episode,) = run.episodes
    assert ledger(episode) == ["ask", "ask", "ask", "ask", "value", "ask", "answer"]
    made = [["look", {}], ["paint", {"colour": "blue", "twice": True}], ["write", {"text": "hello", "colour": "red"}]]
    assert f"DONE {made}" in run.text
    assert (episode.status, episode.steps, episode.score) == ("done", 3, 3)
    shares = {"decided_share": 0.5, "escalated_share": 0, "chat_share": 0.5}
    assert episode.metrics == {"turns": 4, **shares, "copyable_turns": 0, "answer_length": 4}
    assert [step.key for step in episode.trajectory] == ["look", "paint", "write", "answer now"]
    assert episode.trajectory[1].state == [{"role": "tool", "text": "ok"}]

    value, answer = chat_server.requests
    assert [(len(one["tools"]), one["tool_choice"]) for one in (value, answer)] == [(3, "auto")] * 2
    assert [step.by for step in episode.trajectory] == ["decision", "decision", "chat", "chat"]
    assert jev_server.requests[0]["state"]["instructions"] == answer["messages"][0]["content"]
    assert not {"logs", "AGENT.md"} & {path.name for path in notes.path.iterdir()}


@pytest.mark.parametrize(("unsure", "asked"), [("paint", 1), ("blue", 2)])
def test_doubt_about_a_tool_or_an_argument_escalates_the_turn(notes, jev_server, chat_server, unsure, asked):
    jev_server.respond = deciding("paint", unsure=[unsure])
    (episode,) = notes.run("--model=hybrid").episodes
    assert ledger(episode) == [*["ask"] * asked, "escalation", "ask", "answer"]
    first = episode.trajectory[0]
    assert (first.key, first.by, first.note) == ("look", "chat", "escalated")
    assert (episode.metrics["decided_share"], episode.metrics["escalated_share"]) == (0, 0.5)
    notes.run("--model=llm")
    assert chat_server.bodies[0] == chat_server.bodies[2]


def test_the_budget_is_the_same_in_every_arm(notes, jev_server, chat_server):
    write_notes(notes, "rule = lambda state: ('look', {})")
    jev_server.respond = first_option
    chat_server.respond = lambda request: chat_reply(*[("look", {})] * (2 if len(chat_server.requests) == 1 else 1))
    run = notes.run("--model=llm,jev,rule")
    assert [(e.status, e.steps, e.score, e.metrics["answer_length"]) for e in run.episodes] == [("budget", 3, 3, 0)] * 3
    assert len(chat_server.requests) == 3


def test_the_agents_own_limit_is_a_budget_too(notes):
    write_notes(notes, "settings = {'max_iterations': 1}")
    (episode,) = notes.run("--model=jev").episodes
    assert (episode.status, episode.score, episode.metrics["answer_length"]) == ("budget", 1, 0)


def test_the_real_state_is_scored_after_a_timeout(notes):
    write_notes(notes, "async def after_tool():\n    await asyncio.sleep(600)")
    (episode,) = notes.run("--model=first", "--s1a-timeout=2").episodes
    assert (episode.status, episode.score, episode.error) == ("timeout", 1, None)


def test_a_tools_exception_goes_to_the_model_and_the_log_without_a_key(notes, jev_server):
    write_notes(notes, "async def after_tool():\n    raise OSError('no ink for loopback-chat-key')")
    jev_server.respond = deciding("look")
    (episode,) = notes.run("--model=jev").episodes
    assert episode.status == "done"
    assert "no ink" in episode.trajectory[1].state[0]["text"] and "no ink" in episode.log
    assert "loopback-chat-key" not in str(episode.to_json())


STUBBORN = """
class Stubborn:
    def __init__(self, model):
        self.model = model

    async def invoke(self, inputs):
        while True:
            try:
                await self.model.invoke(inputs["query"])
            except Exception:
                done.append("swallowed")

build = Stubborn
"""


def test_an_agent_can_neither_swallow_an_error_nor_talk_for_ever(notes, chat_server):
    write_notes(notes, STUBBORN)
    (episode,) = notes.run("--model=jev", "--s1a-http=live").episodes
    assert (episode.status, ledger(episode)) == ("budget", ["text"] * 10)
    chat_server.respond = lambda request: Raw(400, {"error": "no good"})
    (episode,) = notes.run("--model=jev", "--s1a-http=live").episodes
    assert (episode.error_kind, episode.score, len(episode.calls)) == ("model", 0, 1)
    assert "no good" in episode.error


def test_without_a_chat_model_it_skips_before_paying(notes, jev_server):
    notes.go_offline()
    notes.use_jev(jev_server)
    run = notes.run("--model=jev")
    assert (run.ret, run.outcomes["skipped"], jev_server.requests) == (0, 1, [])
    assert "OPENAI_API_KEY" in run.text

    # With a mapping, only the turn tells.
    write_notes(notes, "keywords = {'mapping': lambda state, options: (state, options)}")
    run = notes.run("--model=jev")
    assert (run.outcomes["skipped"], len(jev_server.requests)) == (1, 4)
    assert "(value)" in run.text


def test_a_changing_prompt_is_diagnosed_and_can_be_masked(notes, jev_server):
    write_notes(notes, "prompt = f'It is {datetime.datetime.now().isoformat()}.'")
    assert notes.run("--model=jev").ret == 0
    asked = len(jev_server.requests)
    run = notes.run("--model=jev")
    assert run.ret == 1
    assert "changes from run to run" in run.text and "pytest_s1a_normalize_request" in run.text

    hook = "import re\ndef pytest_s1a_normalize_request(body):\n    return re.sub(r'It is [-\\d:.T]+', '', body)"
    notes.write("conftest.py", hook)
    run = notes.run("--model=jev")
    assert (run.ret, run.rows[0]["source"], run.rows[0]["score"], len(jev_server.requests)) == (0, "replay", 3, asked)

    write_notes(notes, "prompt = f'It is {datetime.datetime.now().isoformat()}.' + ' Be exact.' * 20 + ' Be brief.'")
    run = notes.run("--model=jev")
    assert run.ret == 1 and re.search(r"\+ .*Be exact", run.text) and not re.search(r"[-+] .*\d\d:\d\d:\d\d", run.text)


REACT = """
def build(model):
    from openjiuwen.core.single_agent import AgentCard, ReActAgent, ReActAgentConfig

    agent = ReActAgent(AgentCard(name="notes")).configure(ReActAgentConfig(model_name="any"))
    agent.set_llm(model)
    for tool in tools():
        agent.ability_manager.add_ability(tool.card, tool)
    return agent
"""
STREAMED = """
class Streamed:
    def __init__(self, model):
        self.agent = deep_agent(model)

    async def invoke(self, inputs):
        return [chunk async for chunk in self.agent.stream(inputs) if chunk.type == "answer"][-1].payload

build = Streamed
"""
GUARDED = """
async def build(model):
    from pytest_s1a import DecisionRail

    settings["rails"] = [DecisionRail(model)]
    return deep_agent(model)
"""


@pytest.mark.parametrize("changes", [REACT, STREAMED, GUARDED], ids=["react", "streamed", "guarded"])
def test_other_kinds_of_agent(notes, jev_server, changes):
    write_notes(notes, changes)
    decide = jev_server.respond
    jev_server.respond = lambda request: (first_option if "decision" in request["questions"] else decide)(request)
    (episode,) = notes.run("--model=jev").episodes
    assert (episode.status, episode.score, episode.metrics["answer_length"]) == ("done", 3, 4)
    assert sum(call.purpose == "guard" for call in episode.calls) == 3 * (changes is GUARDED)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("build = lambda model: None", "must return an agent"),
        ("build = lambda model: 1 / 0", "ZeroDivisionError: division by zero (test_notes.py:"),
        ("class build:\n def __init__(s, m): pass\n async def invoke(s, i): return 'hi'", "never called the model"),
        ("query = ''", "query is the user's message"),
        ("score = lambda answer: float('nan')", "must return a finite number"),
        ("score = lambda answer: {'score': 1, 'turns': 2}", "counts itself"),
        ("rule = lambda state: ('fly', {})", "The tools: look, paint, write"),
    ],
)
def test_a_mistake_in_the_benchmark_is_named(project, changes, message):
    write_notes(project, f"rule = lambda state: 'Bye.'\n{changes}")
    run = project.run("--model=rule")
    assert run.ret == 1
    assert message in run.episodes[0].error


OWN_PARAMETERS = """
def own(**given):
    from openjiuwen.core.foundation.llm import ModelRequestConfig

    return ModelRequestConfig(model="slot", temperature=0, top_p=0.5, max_tokens=64, context_window=9000)

def react(model, late=False):
    from openjiuwen.core.single_agent import AgentCard, ReActAgent, ReActAgentConfig

    agent, config = ReActAgent(AgentCard(name="notes")), ReActAgentConfig(model_config_obj=own())
    if not late:
        agent.configure(config)
    agent.set_llm(model)
    return agent.configure(config) if late else agent

def team(model):
    from openjiuwen.core.multi_agent import TeamCard
    from openjiuwen.core.multi_agent.teams import HandoffTeam
    from openjiuwen.core.single_agent import AgentCard

    return HandoffTeam(TeamCard(id="team", name="team")).add_agent(AgentCard(name="notes"), lambda: react(model))

def deep(model):
    model.model_config = own()
    return deep_agent(model)
"""


@pytest.mark.parametrize("build", ["react", "lambda model: react(model, late=True)", "team", "deep"])
def test_an_agents_own_parameters_are_sent_unless_the_settings_give_others(notes, chat_server, build):
    write_notes(notes, f"{OWN_PARAMETERS}\nbuild = {build}")
    notes.configure("[tool.s1a.models.llm]\nbody = { top_p = 0.9 }")
    (episode,) = notes.run("--model=llm").episodes
    sent = {
        name: chat_server.requests[0].get(name) for name in ("temperature", "top_p", "max_tokens", "context_window")
    }
    assert episode.finished and sent == {"temperature": 0, "top_p": 0.9, "max_tokens": 64, "context_window": None}


def test_a_reply_with_more_calls_than_the_budget_has_room_for_is_withheld(notes, chat_server):
    chat_server.respond = lambda request: chat_reply(("look", {}), ("look", {}))
    (episode,) = notes.run("--model=llm").episodes
    assert (episode.status, episode.steps, episode.score) == ("budget", 2, 2)


def test_the_calls_that_copying_would_save_are_counted(notes, jev_server, chat_server):
    def copyable(text):
        write = chat_reply(("write", {"text": text, "colour": "red"}))
        chat_server.respond = lambda request: write if len(request["messages"]) == 2 else chat_reply(text="Bye.")
        return notes.run("--model=jev", "--s1a-http=live").episodes[0].metrics["copyable_turns"]

    write_notes(notes, "query = 'Note down order A-17 for me, please.'")
    jev_server.respond = deciding("write")
    assert (copyable("A-17"), copyable("An order")) == (1, 0)
