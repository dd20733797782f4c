"""An agent without its bookkeeping behaves like one that has it, as any agent with a rail does."""

from pytest_s1a.integrations.openjiuwen import loop
from tests.environments import LADDER, ladder_with
from tests.servers import acting

ENDLESS = """
import pytest
from pytest_s1a import Scenario, View

class Endless:
    async def observe(self):
        return View({}, {"on": None}, 0)

    async def act(self, key):
        pass

@pytest.mark.s1a(Scenario("endless", episodes=1, max_steps=10_000, timeout=0.1))
def test_endless(play, slot_model):
    play(slot_model, Endless())
"""


def test_the_requests_have_the_same_bytes_and_nothing_is_logged_or_kept(project, jev_server, chat_server):
    chat_server.respond = acting(lambda view: "wait")
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    sent = []
    for source in (ladder_with(rails="\n    async def before_tool_call(self, ctx): pass"), LADDER):
        project.write("test_ladder.py", source)
        run = project.run("--model=jev,llm", "--s1a-http=live", "--s1a-episodes=2")
        sent.append([*jev_server.bodies, *chat_server.bodies])
        jev_server.bodies.clear()
        chat_server.bodies.clear()
    assert sent[0] == sent[1] and len(sent[0]) == 24
    assert [episode.log for episode in run.episodes] == [""] * 4
    react = loop._idle.deep.react_agent
    assert not react._context_usage_sequences and not react.context_engine._context_pool


def test_an_episode_that_never_waits_is_still_stopped_in_time(project):
    project.write("test_endless.py", ENDLESS)
    (episode,) = project.run("--model=first").episodes
    assert episode.status == "timeout" and episode.steps < 10_000
