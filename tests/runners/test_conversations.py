"""run_agent over several user turns, with real agents and both models on loopback."""

import json
import re

import pytest

from pytest_s1a.runners import conversation
from tests.runners.own_agents import write_notes
from tests.runners.test_agent import REACT
from tests.servers import Raw, chat_reply, picking

TEAM = f"""{REACT}
member = build

def build(model):
    from openjiuwen.core.multi_agent import TeamCard
    from openjiuwen.core.multi_agent.teams import HandoffTeam
    from openjiuwen.core.single_agent import AgentCard

    agent = member(model)
    return HandoffTeam(TeamCard(id="team", name="team")).add_agent(agent.card, lambda: agent)
"""
TWO = "query = ['One.', 'Second.']"
RULE = "rule = lambda state: 'Fine.' if state['conversation'][-1]['role'] == 'tool' else ('look', {})\n"


def said(request):
    return [message["content"] for message in request["messages"] if message["role"] == "user"]


def look_and_repeat(request):
    """Looks once in each user turn, and then repeats what the user said."""
    if request["messages"][-1]["role"] == "tool" or not request.get("tools"):
        return chat_reply(text=f"Re: {said(request)[-1]}")
    return chat_reply(("look", {}))


@pytest.fixture
def talk(project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    chat_server.respond = look_and_repeat
    jev_server.respond = picking(
        lambda state, _: "answer now" if state["conversation"][-1]["role"] == "tool" else "look"
    )

    def run(changes, *options):
        write_notes(project, RULE + changes)
        return project.run(*(options or ["--model=llm"]))

    return run


@pytest.mark.parametrize("agent", ["", REACT, TEAM], ids=["deep", "react", "team"])
def test_a_list_of_turns_is_one_conversation_that_replays(talk, chat_server, agent):
    run = talk(f"{agent}\n{TWO}", "--model=llm,jev")
    assert said(chat_server.requests[-1]) == ["One.", "Second."]
    for episode in run.episodes:
        assert (episode.status, episode.steps, episode.metrics["user_turns"]) == ("done", 2, 2)
        assert episode.metrics["answer_length"] == len("Re: Second.")
        assert [(step.state["user_turn"], step.state["user"], step.key, step.note) for step in episode.trajectory] == [
            (1, "One.", "look", None),
            (1, "One.", "answer now", "Re: One."),
            (2, "Second.", "look", None),
            (2, "Second.", "answer now", "Re: Second."),
        ]
    again = talk(f"{agent}\n{TWO}", "--model=llm,jev", "--s1a-http=replay")
    assert [(row["source"], row["score"]) for row in again.rows] == [("replay", 2)] * 2


@pytest.mark.parametrize(("kind", "wait"), [("def", "time.sleep"), ("async def", "await asyncio.sleep")])
def test_a_simulated_user_reads_the_transcript_off_the_clock(talk, kind, wait):
    user = f"""
import time

{kind} query(transcript):
    print("SAW", transcript)
    if len(transcript) == 2:
        {wait}(2.2)
        return {{"query": transcript.pop()["text"].upper()}}
    return None if transcript else "One."
"""
    run = talk(user, "--model=llm", "--s1a-timeout=2", "-s")
    assert (run.episodes[0].status, run.episodes[0].metrics["user_turns"]) == ("done", 2)
    texts = ["One.", "Re: One.", "RE: ONE.", "Re: RE: ONE."]
    transcript = [{"role": role, "text": text} for role, text in zip(["user", "assistant"] * 2, texts, strict=True)]
    assert f"SAW {transcript}" in run.text


def test_max_steps_counts_over_the_whole_conversation_in_every_arm(talk):
    run = talk("query = lambda transcript: 'More.'", "--model=llm,jev,rule")
    found = [(e.status, e.steps, e.metrics["user_turns"], e.metrics["answer_length"]) for e in run.episodes]
    assert found == [("budget", 3, 4, 0)] * 3


@pytest.mark.parametrize(("turns", "status", "length"), [(7, "done", 5), (8, "budget", 0)])
def test_user_turns_have_one_bound_in_every_arm(talk, jev_server, chat_server, turns, status, length):
    jev_server.respond = picking(lambda state, question: "answer now")
    chat_server.respond = lambda request: chat_reply(text="Fine.")
    user = f"query = lambda transcript: 'More.' if len(transcript) < {2 * turns} else None"
    run = talk(f"rule = lambda state: 'Fine.'\n{user}", "--model=llm,jev,rule")
    found = [(e.status, e.metrics["user_turns"], e.metrics["answer_length"]) for e in run.episodes]
    assert found == [(status, 7, length)] * 3


SWALLOWING = """
class build:
    def __init__(self, model):
        self.model = model

    async def invoke(self, inputs):
        done.append(inputs["conversation_id"])
        try:
            return (await self.model.invoke(inputs["query"])).content
        except BaseException:
            return "Sorry."
"""


def test_an_agent_without_tools_has_a_step_for_each_turn_and_the_first_turns_id(talk):
    run = talk(SWALLOWING + "query = [{'query': 'One.', 'conversation_id': 'c'}, 'Two.']", "--model=llm", "-s")
    assert [step.note for step in run.episodes[0].trajectory] == ["Re: One.", "Re: Two."]
    assert "DONE ['c', 'c']" in run.text


def test_a_model_error_ends_the_conversation_even_if_the_agent_swallows_it(talk, chat_server):
    chat_server.respond = lambda request: Raw(400, {"error": "no good"})
    (episode,) = talk(SWALLOWING + TWO).episodes
    assert (episode.error_kind, episode.metrics["user_turns"], episode.metrics["answer_length"]) == ("model", 1, 0)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("[]", "a list of such turns"),
        ("['One.', 2]", "a list of such turns"),
        ("['One.'] * 9", "has 9 turns, and max_steps allows 7. Raise max_steps by 2."),
        ("['One.', {'query': 'Two.', 'conversation_id': 'b'}]", "another conversation_id"),
        ("lambda transcript: None", "after the first turn None"),
        ("lambda transcript: 5", "must return a message"),
        ("lambda transcript: 1 / 0", "ZeroDivisionError"),
        ("lambda transcript: asyncio.sleep(600)", "took more than 0.5 s"),
    ],
)
def test_a_mistake_in_the_turns_is_named(talk, monkeypatch, query, message):
    monkeypatch.setattr(conversation, "USER_SECONDS", 0.5 if "sleep" in query else 300)
    (episode,) = talk(f"query = {query}", "--model=rule").episodes
    assert episode.error_kind == "harness" and message in episode.error


def test_the_html_replay_shows_the_turns(talk, project):
    talk("query = ['One.', '<b>Two.</b>']", "--model=llm", "--s1a-html=report.html")
    page = (project.path / "report.html").read_text(encoding="utf-8")
    (replay,) = json.loads(re.search(r'id="replays">(.*?)</script>', page, re.DOTALL)[1])
    steps = replay["seeds"][0]["playbacks"][0]["steps"]
    assert [step["user_turn"] for step in steps] == [1, 1, 2, 2]
    assert steps[2]["state"] == [["user, turn 2", "<b>Two.</b>"]]
    assert steps[3]["state"] == [["user, turn 2", "<b>Two.</b>"], ["tool", "ok"]]
    assert steps[3]["note"].endswith("Re: <b>Two.</b>") and "<b>Two." not in page
