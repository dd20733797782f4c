"""A simulated user, a judge and embeddings beside the model under test."""

import json
import time

import pytest

from tests.runners.apps import deciding, lighting, on_both_wires
from tests.runners.own_agents import write_notes, writing
from tests.servers import Raw, Server, chat_reply

APP = """
import asyncio, httpx, os, openai, pytest, time
from concurrent.futures import ThreadPoolExecutor
from pytest_s1a import Scenario

ROOM = {{"type": "string", "enum": ["hall", "kitchen"]}}
SCHEMA = {{"type": "object", "properties": {{"room": ROOM, "on": {{"type": "boolean"}}}}, "required": ["room", "on"]}}
TOOLS = [{{"type": "function", "function": {{"name": "switch", "parameters": SCHEMA}}}}]
MORE = {{"roles": {{"user": "users-id", "judge": "judges-id"}}}}

def say(model, text="Hello", client=None, **more):
    messages = [{{"role": "user", "content": text}}]
    client = client or openai.OpenAI()
    return client.chat.completions.create(model=model, messages=messages, **more).choices[0].message

def app(endpoint):
    return say("agents-own", say("user").content, tools=TOOLS).tool_calls[0].function.arguments

def score(output):
    return say("judge", output).content == "Right."

{changes}

@pytest.mark.s1a(Scenario("talk", episodes=2, max_steps=2, timeout=20, score_range=(0, 1), **MORE))
def test_talk(run_app, slot_model):
    run_app(slot_model, app, score=score)
"""
SAID = {"users-id": "Light the hall", "judges-id": "Right."}


def models(request):
    if "messages" not in request:
        data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
        return {"object": "list", "model": request["model"], "data": data, "usage": {"prompt_tokens": 1000}}
    said = SAID.get(request["model"])
    reply = lighting(request) if request.get("tools") and not said else chat_reply(text=said or "Right.")
    return reply | {"model": request["model"]}


@pytest.fixture
def run(project, jev_server, chat_server):
    project.use_jev(jev_server), project.use_chat(chat_server), project.delenv("S1A_CHAT_MODEL")
    jev_server.respond, chat_server.respond = deciding(), models
    for name, model, usd in (("weak", "weaks-id", 1), ("judging", "judges-id", 100), ("vectors", "small", 2)):
        project.add_model(name, kind="llm", model=model, usd_per_million_input=usd, usd_per_million_output=0)

    def run(changes="", *arguments):
        project.write("test_talk.py", APP.format(changes=changes))
        return project.run(*arguments)

    return run


def asked(server):
    return [request["model"] for request in server.requests]


def test_everything_replays_with_every_server_stopped_and_only_the_agents_calls_are_in_its_row(
    run, project, jev_server, chat_server
):
    crm = Server(lambda request: {"lamp": "on"}, "/lamps")
    changes = f"""
MORE["record_http"] = True
MORE["roles"]["embeddings"] = "small"
talk = app
def app(endpoint):
    assert openai.OpenAI().embeddings.create(model="embeddings", input="hall").data[0].embedding == [0.5]
    return talk(endpoint) + httpx.post("{crm.url}", json={{"room": "hall"}}).text
"""
    chat_server.respond = lambda request: time.sleep(0.4 * (request["model"] in SAID)) or models(request)
    live = run(changes, "--model=weak,jev", "--benchmark-save=main")
    assert asked(chat_server)[:4] == ["small", "users-id", "weaks-id", "judges-id"] and len(crm.requests) == 4
    for server in (crm, jev_server, chat_server):
        server.close()
    project.go_offline()
    replay = run(changes, "--model=weak,jev", "--s1a-http=replay", "--benchmark-compare", "--s1a-compare-fail=score:0")
    for one, source in ((live, "live"), (replay, "replay")):
        weak, jev = one.row("weak"), one.row("jev")
        assert (
            one.ret == 0 and [(row["score"], row["source"], row["steps"]) for row in one.rows] == [(1, source, 1)] * 2
        )
        assert (weak["calls"], weak["cost_usd"], weak["answered_by"]) == (2, pytest.approx(0.001), "weaks-id")
        assert jev["metrics"]["decided_share"] == 1 and weak["roles"] == jev["roles"]
        assert weak["roles"] == {
            "embeddings": {"calls": 2, "cost_usd": pytest.approx(0.002)},
            "judge": {"calls": 2, "cost_usd": pytest.approx(0.1)},
            "user": {"calls": 2, "cost_usd": None},
        }
        for episode in one.episodes:
            on_the_clock = sum(call.seconds for call in (*episode.calls, episode.role_calls[0]))
            assert on_the_clock < episode.seconds and all(call.seconds > 0.4 for call in episode.role_calls[1:])
    assert "counted apart: embeddings (2 calls, $0.002 an episode), judge" in replay.text
    assert (
        "is stale: it was recorded from users-id" in run(changes + 'MORE["roles"]["user"] = "new"', "--model=weak").text
    )


def test_a_roles_time_is_off_the_clock_unless_the_agent_is_at_work_beside_it(run, project, chat_server):
    run("", "--model=llm", "--s1a-episodes=1")
    for cassette in project.path.rglob("seed-0.json"):
        stored = json.loads(cassette.read_text())
        for call, seconds in zip(stored["interactions"], (100, 3, 100), strict=True):
            call["response"]["latency_s"] = seconds  # its answers stay as they are
        cassette.write_text(json.dumps(stored))
    assert 3 < run("", "--model=llm", "--s1a-episodes=1").episodes[0].seconds < 10

    chat_server.delay = 0.5
    beside = "def app(endpoint):\n    client = openai.OpenAI()\n"
    beside += "    return str(list(ThreadPoolExecutor().map(lambda model: say(model, client=client), ['user', 'own'])))"
    assert run(beside, "--model=llm", "--s1a-episodes=1", "--s1a-http=live").episodes[0].seconds > 0.5


def test_a_call_in_score_is_never_under_test_whatever_it_names(run, project, jev_server, chat_server):
    project.setenv("S1A_CHAT_MODEL", "exported")
    changes = "MORE = {}\napp = lambda e: say('own', 'Light the hall', tools=TOOLS)\n"
    changes += "score = lambda output: bool(say('own', 'Light the hall', tools=TOOLS))"
    rows = run(changes, "--model=weak,jev", "--s1a-episodes=1").rows
    assert asked(chat_server) == ["weaks-id", "own", "own"] and len(jev_server.requests) == 2
    assert [row["roles"]["score"]["calls"] for row in rows] == [1, 1]


def test_a_role_goes_to_its_own_table_or_provider_and_not_to_the_model_under_test(
    run, project, chat_server, claude_server
):
    local = Server(models, "/v1")
    project.add_model("local", kind="llm", url=local.url, model="locals-id", temperature=0)
    project.use_claude(claude_server)
    changes = """
import anthropic
MORE["roles"]["judge"] = "claude-judge"
score = lambda output: bool(anthropic.Anthropic().messages.create(
    model="judge", max_tokens=9, messages=[{"role": "user", "content": output}]
))
"""
    assert run(changes, "--model=local", "--s1a-episodes=1").row("local")["score"] == 1
    assert list(map(asked, (local, chat_server, claude_server))) == [["locals-id"], ["users-id"], ["claude-judge"]]
    assert "temperature" not in chat_server.requests[0]
    run('MORE["roles"]["judge"] = "local"', "--model=llm", "--s1a-episodes=1")
    wrong = run(changes.replace("claude-judge", "gpt-4o"), "--model=weak")
    local.close()
    assert asked(local)[1:] == ["locals-id"] and len(claude_server.requests) == 1
    assert wrong.ret != 0 and 'Set the role "judge" to a model of the provider' in wrong.text


@pytest.mark.parametrize("role", ["user", "judge"])
def test_a_roles_failure_is_no_wrong_answer_even_if_it_is_caught(run, chat_server, role):
    chat_server.respond = lambda request: Raw(400, "No.") if request["model"] == f"{role}s-id" else models(request)
    changes = """
plain = say
def say(model, *given, **more):
    try:
        return plain(model, *given, **more)
    except openai.APIError:
        return openai.types.chat.ChatCompletionMessage(role="assistant", content="Light the kitchen")
"""
    failed = run(changes, "--model=llm")
    assert failed.outcomes == {"failed": 2} and failed.row("llm")["unanswered"] == 2
    assert all(f'the role "{role}" failed' in one.error and one.error_kind == "harness" for one in failed.episodes)
    chat_server.respond = models
    assert run(changes, "--model=llm").row("llm")["score"] == 1


def test_roles_count_against_the_cost_limit_and_cannot_talk_for_ever(run, chat_server, monkeypatch):
    stopped = run("", "--model=weak", "--s1a-max-cost=0.05")
    assert "live calls have cost $0.101" in stopped.text and len(chat_server.requests) == 3
    monkeypatch.setattr("pytest_s1a.runners.roles.MAX_CALLS", 5)
    endless = run("def app(endpoint):\n    while True:\n        say('user')", "--model=llm", "--s1a-episodes=1")
    assert "5 calls in one episode" in endless.episodes[0].error


TWO_IDS = "app = lambda e: [say(model, 'Light the hall', tools=TOOLS) for model in ('big', 'small')]\nscore = bool\n"


@pytest.mark.parametrize("model", ["weak", "jev"])
def test_two_ids_are_not_both_replaced_unless_that_is_meant(run, model):
    refused = run(TWO_IDS + "MORE = {}", f"--model={model}")
    assert refused.ret != 0 and 'would replace both "big" and "small"' in refused.text
    assert 'roles={"big": None, "small": None} to test both' in " ".join(refused.text.split())
    assert run(TWO_IDS + "MORE = {'roles': {'big': None}}", f"--model={model}").ret != 0
    both = run(TWO_IDS + "MORE = {'roles': {'big': None, 'small': None}}", f"--model={model}").row(model)
    assert (both["steps"], both["roles"]) == (2, {})
    one = run(TWO_IDS + "MORE = {'roles': {'small': 'small'}}", f"--model={model}", "--s1a-http=record").row(model)
    assert (one["steps"], one["roles"]["small"]["calls"]) == (1, 2)


def test_two_ids_that_stay_as_they_are_get_a_note(run):
    notes = run(TWO_IDS + "MORE = {}", "--model=llm").row("llm")["notes"]
    assert any("the calls to big, small all count as the agent's" in note for note in notes)


def test_a_cassette_from_before_a_judge_fails_its_test_and_says_how_to_record(run, project):
    run("score = bool", "--model=llm")
    project.go_offline()
    failed = run("", "--model=llm")
    assert failed.outcomes == {"failed": 2}
    assert 'no further call to the role "judge"' in failed.episodes[0].error and "--s1a-http=record" in failed.text


def test_an_episode_with_no_call_under_test_fails(run):
    failed = run("app = lambda endpoint: say('user').content", "--model=weak")
    assert failed.outcomes == {"failed": 2} and "none was under test" in failed.episodes[0].error


def test_an_embedding_and_a_count_are_apart_and_a_compaction_is_the_agents(run, project, chat_server):
    on_responses, usage = on_both_wires(lighting), {"input_tokens": 1000, "output_tokens": 0}
    others = {"embeddings": models, "compact": lambda body: {"usage": usage}, "input_tokens": lambda body: usage}
    chat_server.respond = lambda body: others.get(chat_server.paths[-1].rpartition("/")[2], on_responses)(body)
    project.add_model("hybrid", extends="jev", chat="weak", usd_per_million_input=0)
    changes = """
score = bool
def app(endpoint):
    client = openai.OpenAI()
    tools = [{"type": "function", **TOOLS[0]["function"]}]
    decided = client.responses.create(model="m", input="Light the hall", tools=tools)
    client.responses.input_tokens.count(model="m", previous_response_id=decided.id)
    client.responses.compact(model="m", previous_response_id=decided.id)
    return client.embeddings.create(model="own", input="hall")
"""
    for _ in ("live", "replay"):
        row = run(changes, "--model=hybrid", "--s1a-episodes=1").row("hybrid")
        assert (row["score"], row["cost_usd"]) == (1, pytest.approx(0.001))
        assert row["roles"] == {"counting": {"calls": 1, "cost_usd": 0}, "embeddings": {"calls": 1, "cost_usd": None}}
    assert asked(chat_server) == ["m", "weaks-id", "own"] and b"s1a_" not in b"".join(chat_server.bodies)
    assert '/v1/embeddings"' in next(project.path.rglob("seed-0.json")).read_text()


OF_AN_AGENT = """
import openai
HELLO = [{"role": "user", "content": "Hello"}]
ask = lambda model: openai.OpenAI().chat.completions.create(model=model, messages=HELLO).choices[0].message.content
query = lambda transcript: None if transcript else ask("user")
score = lambda answer: ask("own") == "Right."

async def after_tool():
    await openai.AsyncOpenAI().chat.completions.create(model="tools-own", messages=HELLO)
"""


def test_an_openjiuwen_agents_query_score_and_tools_are_recorded_apart(run, project, chat_server):
    def write(changes):
        write_notes(project, changes)
        path = project.path / "test_notes.py"
        path.write_text(path.read_text().replace("rule=rule", "roles={'user': 'users-id'}"))

    chat_server.respond = lambda request: (writing if request["model"] == "weaks-id" else models)(request)
    write(OF_AN_AGENT)
    for source in ("live", "replay"):
        row = project.run("--model=weak").row("weak")
        assert (row["score"], row["source"], row["calls"]) == (1, source, 2)
        assert {role: use["calls"] for role, use in row["roles"].items()} == {"score": 1, "tools": 1, "user": 1}
    assert asked(chat_server) == ["users-id", "weaks-id", "tools-own", "weaks-id", "own"]
    write(OF_AN_AGENT.replace("await openai.AsyncOpenAI()", "openai.OpenAI(max_retries=0)"))
    assert "Give it an async client" in project.run("--model=weak").episodes[0].error


def test_roles_are_refused_where_no_call_could_have_one(project):
    from tests.project import PARITY

    project.write("test_parity.py", PARITY.replace("episodes=20", "episodes=1, roles={'judge': 'a'}"))
    assert "work only under run_app and run_agent" in project.run("--model=rule").text
