"""An agent's own request parameters aren't sent, and the results say so."""

import pytest

from tests.runners.own_agents import write_notes, writing

AGENTS = """
rule = lambda state: "Bye."

def own():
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


@pytest.fixture
def notes_of(project, chat_server):
    project.use_chat(chat_server)
    chat_server.respond = writing

    def run(build, model="llm"):
        write_notes(project, f"{AGENTS}\nbuild = {build}")
        (episode,) = project.run(f"--model={model}", "--s1a-http=live").episodes
        assert episode.status == "done", episode.error
        return episode.notes

    return run


@pytest.mark.parametrize("build", ["react", "lambda model: react(model, late=True)", "team", "deep"])
def test_they_are_named_with_the_settings_that_send_them(notes_of, chat_server, build):
    assert notes_of(build) == (
        "the chat model didn't get the agent's own temperature, top_p, max_tokens. To send them, set "
        "temperature = 0.0 and body = { top_p = 0.5, max_tokens = 64 } in [tool.s1a.models.llm]",
    )
    assert not {"temperature", "top_p", "max_tokens"} & chat_server.requests[0].keys()


def test_the_settings_that_the_note_gives_send_them_and_end_it(notes_of, project, chat_server):
    settings = notes_of("react")[0].split(", set ")[1].split(" in [")[0]
    project.configure("[tool.s1a.models.llm]\n" + settings.replace(" and ", "\n"))
    assert notes_of("react") == ()
    assert [chat_server.requests[-1][name] for name in ("temperature", "top_p", "max_tokens")] == [0, 0.5, 64]


def test_only_what_the_settings_lack_is_named(notes_of, project):
    project.configure("[tool.s1a.models.llm]\nbody = { temperature = 1, max_completion_tokens = 9 }")
    assert "own top_p. To send it, set body = { top_p = 0.5 } in" in notes_of("react")[0]


def test_no_note_without_parameters_or_without_a_chat_call(notes_of):
    assert notes_of("deep_agent") == ()
    assert notes_of("deep", model="rule") == ()
