"""What a decision model and a chat model are really sent in ALFWorld."""

import json

import pytest

from benchmarks.alfworld.environment import RULES
from tests.benchmarks.test_alfworld_games import needs_engine
from tests.servers import acting, chat_reply, last_view, picking

STEPS = 7
PLAY = ("benchmarks/alfworld", "--s1a-episodes=1", f"--s1a-max-steps={STEPS}", "--s1a-http=live")
SAME = "--s1a-set=memory=same"


def search(state, options):
    return next(key for key in options if key.startswith("open") or is_unsearched(key, state))


def is_unsearched(key, state):
    place = key.removeprefix("go to ")
    return (
        place != key
        and place not in state["searched"]
        and state["at"] in ("the middle of the room", *state["searched"])
    )


@pytest.fixture
def benchmarks(project, jev_server, chat_server):
    project.use_benchmarks(cassettes=False)
    project.delenv("ALFWORLD_DATA", raising=False)
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    jev_server.respond = picking(lambda state, question: search(state, question["criteria"]))
    chat_server.respond = acting(lambda view: search(**view))
    return project


@needs_engine
def test_with_the_same_memory_both_models_are_sent_the_same(benchmarks, jev_server, chat_server):
    run = benchmarks.run(*PLAY, SAME, "--model=jev,llm")
    assert run.ret == 0 and {row["variant"] for row in run.rows} == {f"max_steps={STEPS},memory=same"}
    assert len(jev_server.requests) == STEPS
    for decided, chatted in zip(jev_server.requests, chat_server.requests, strict=True):
        [question] = decided["questions"].values()
        system, user = chatted["messages"]
        assert json.loads(user["content"]) == {"state": decided["state"], "options": question["criteria"]}
        assert question["instructions"] == system["content"].partition("\n\n")[0] == RULES
    histories = [request["state"]["steps"] for request in jev_server.requests]
    assert histories == [histories[-1][:step] for step in range(STEPS)]
    assert [line.partition(":")[0] for line in histories[-1]] == [one.key for one in run.episodes[0].trajectory[:-1]]


@needs_engine
def test_by_default_only_the_chat_model_remembers_the_first_step(benchmarks, jev_server, chat_server):
    assert benchmarks.run(*PLAY, "--model=jev,llm").ret == 0
    [first_step] = jev_server.requests[1]["state"]["last_steps"]
    assert first_step in json.dumps(chat_server.requests[-1])
    assert first_step not in json.dumps(jev_server.requests[-1])


@needs_engine
def test_a_call_that_made_no_step_is_remembered_until_the_next_step(benchmarks, chat_server):
    mistakes = {2: [("act", {"key": "fly"})], 3: [("jump", {})], 4: [("observe", {})]}

    def respond(request):
        calls = mistakes.get(len(chat_server.requests))
        twice = 2 if len(chat_server.requests) == 5 else 1  # the second is refused
        return chat_reply(*calls or [("act", {"key": search(**last_view(request))})] * twice)

    chat_server.respond = respond
    [episode] = benchmarks.run(*PLAY, SAME, "--model=llm").episodes
    assert (episode.steps, episode.metrics["invalid_keys"], episode.metrics["invalid_calls"]) == (STEPS, 1, 2)
    assert [len(request["messages"]) for request in chat_server.requests[:7]] == [2, 2, 4, 6, 8, 2, 2]


def test_an_unknown_memory_stops_the_run(benchmarks):
    run = benchmarks.run(*PLAY, "--s1a-set=memory=on", "--model=random")
    assert run.ret == pytest.ExitCode.USAGE_ERROR and "Set memory=same" in run.text
