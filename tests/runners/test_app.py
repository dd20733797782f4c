"""run_app, with OpenAI's own SDK as the app."""

import os
import time

import pytest

from tests.runners.apps import deciding, lighting, on_both_wires
from tests.servers import Raw, chat_reply, first_option, picking
from tests.wires import openai as wires

APP = """
import asyncio, httpx, json, os, time, uuid, openai, pytest
from concurrent.futures import ThreadPoolExecutor
from pytest_s1a import Scenario

ROOM = {{"type": "string", "enum": ["hall", "kitchen"]}}
SCHEMA = {{"type": "object", "properties": {{"room": ROOM, "on": {{"type": "boolean"}}}}, "required": ["room", "on"]}}
SWITCH = {{"name": "switch", "parameters": SCHEMA}}
TOOLS = [{{"type": "function", "function": SWITCH}}]
score = lambda output: bool(output)

def say(text="Light the hall", client=None, **more):
    messages = [{{"role": "user", "content": text}}]
    return (client or openai.OpenAI()).chat.completions.create(model="apps-own", messages=messages, **more)

{app}

@pytest.mark.s1a(Scenario("app", episodes=1, max_steps=2, timeout=20))
def test_app(run_app, slot_model):
    run_app(slot_model, app, score=score)
"""


@pytest.fixture
def play(project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    project.delenv("S1A_CHAT_MODEL")
    jev_server.respond, chat_server.respond = deciding(), on_both_wires(lighting)

    def play(app, *arguments, model="llm"):
        project.write("test_app.py", APP.format(app=app))
        return project.run(f"--model={model}", *arguments).episodes[-1]

    return play


def test_a_request_goes_on_as_it_came_unless_the_settings_say_otherwise(play, project, chat_server):
    app = "app = lambda endpoint: say(temperature=1, extra_body={'odd': [1]})"
    play(app, "--s1a-http=live")
    project.add_model("llm", model="pinned", temperature=0)
    play(app, "--s1a-http=live")
    sent = {"messages": [{"role": "user", "content": "Light the hall"}], "odd": [1]}
    assert chat_server.requests == [
        sent | {"model": "apps-own", "temperature": 1},
        sent | {"model": "pinned", "temperature": 0},
    ]


def test_no_real_key_reaches_the_app_and_the_environment_comes_back(play, chat_server):
    chat_server.respond = lambda request: chat_reply(text="loopback-chat-key")
    before = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    app = "app = lambda endpoint: 'loopback-' not in str([os.environ, endpoint.env, say().choices])"
    assert play(app).score == 1
    assert before == {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}


def test_what_is_no_chat_request_with_its_key_is_refused_and_named(play, monkeypatch, chat_server):
    monkeypatch.setattr("pytest_s1a.serve.protocol.MAX_BODY_BYTES", 5000)
    app = """
def app(endpoint):
    def status(path, key=endpoint.api_key, **body):
        return httpx.post(endpoint.base_url + path, headers={"authorization": f"Bearer {key}"}, **body).status_code

    chat = "/chat/completions"
    found = [status(chat, "loopback-chat-key", json={}), status("/moderations", json={})]
    found += [status(chat, content=" " * 6000)]
    found += [status(chat, content=text) for text in ("{", "[]", "[" * 2000, '{"messages": 1}', '{"a": NaN}')]
    found += [status("/responses", json={"input": [1]})]
    return say() and found == [401, 404, 413] + [400] * 6
"""
    episode = play(app)
    assert (episode.score, len(chat_server.requests)) == (1, 1) and "only its own key" in episode.notes[0]


def test_a_client_that_was_built_at_import_is_named(play):
    episode = play("early = openai.OpenAI()\napp = lambda endpoint: say(client=early)")
    assert episode.error_kind == "harness" and "built at import" in episode.error


@pytest.mark.parametrize(("kind", "run"), [("OpenAI", ""), ("AsyncOpenAI", ""), ("AsyncOpenAI", "asyncio.run")])
def test_a_client_that_is_kept_between_episodes_goes_on_working(play, kind, run):
    app = f"import functools\nkept = functools.cache(openai.{kind})\napp = lambda endpoint: {run}(say(client=kept()))"
    episode = play(app, "--s1a-episodes=3")
    assert (episode.seed, episode.score, len(episode.calls)) == (2, 1, 1)


STUBBORN = """
def app(endpoint):
    while True:
        try:
            say(tools=TOOLS)
        except Exception:
            time.sleep(0.05)
"""


def test_an_app_can_swallow_neither_the_budgets_end_nor_a_models_error(play, chat_server, monkeypatch):
    monkeypatch.setattr("pytest_s1a.runners.app._UNWIND_SECONDS", 0.3)
    episode = play(STUBBORN, "--s1a-http=live")
    assert (episode.status, episode.steps, episode.score, len(chat_server.requests)) == ("budget", 2, 0, 3)
    chat_server.respond = lambda request: Raw(503, {"error": "down"}, {"retry-after": "0"})
    episode = play(STUBBORN, "--s1a-http=live")
    assert (episode.error_kind, episode.unanswered, len(chat_server.requests)) == ("model", ("0",), 3 + 3)


def test_a_stopped_async_app_is_waited_for_and_calls_no_later_episode(play, chat_server, monkeypatch):
    monkeypatch.setattr("pytest_s1a.runners.app._UNWIND_SECONDS", 0.1)
    app = "async def app(endpoint):\n    say()\n    await asyncio.to_thread(lambda: time.sleep(1.5) or say('late'))"
    assert play(app, "--s1a-timeout=1", "--s1a-episodes=2").status == "timeout"
    assert [request["messages"][0]["content"] for request in chat_server.requests] == ["Light the hall"] * 2


def test_a_call_that_the_app_walks_away_from_is_billed_and_replays(play, chat_server):
    chat_server.delay = 2
    app = """
async def app(endpoint):
    done, waiting = await asyncio.wait([asyncio.ensure_future(say(client=openai.AsyncOpenAI()))], timeout=0.7)
    return [task.cancel() for task in waiting] or True
"""
    for episode in (play(app), play(app, "--s1a-http=replay")):
        assert (episode.status, [call.error for call in episode.calls]) == ("done", [None])


def test_a_score_that_needs_the_output_is_the_lowest_when_there_is_none(play):
    episode = play("app = lambda endpoint: [say(tools=TOOLS) for _ in range(3)]\nscore = lambda output: output[2].id")
    assert (episode.status, episode.score, episode.error) == ("budget", 0, None)


def test_an_app_that_gives_up_and_tries_again_pays_once(play, chat_server):
    chat_server.delay = 1
    episode = play("app = lambda endpoint: say(client=openai.OpenAI(timeout=0.6, max_retries=4))")
    assert (episode.score, len(chat_server.requests), episode.metrics["turns"]) == (1, 1, 1)


def test_calls_from_threads_and_from_inside_an_async_app_overlap_in_replay_too(play, chat_server):
    chat_server.delay, chat_server.respond = 1, lambda request: chat_reply(text="Yes.")
    app = """
async def app(endpoint):
    client = openai.OpenAI()
    with ThreadPoolExecutor(4) as pool:  # it blocks the app's own loop, as a plain tool would
        return len(list(pool.map(lambda text: say(text, client), "abcd"))) == 4
"""
    live, replayed = play(app), play(app, "--s1a-http=replay")
    assert (live.score, replayed.score, len(replayed.calls)) == (1, 1, 4) and 1 < replayed.seconds < 3


def test_turns_that_run_side_by_side_each_keep_their_own_calls(play, project, jev_server, chat_server):
    jev_server.delay = chat_server.delay = 0.2
    project.add_model("unsure", extends="jev", escalate_below=1.0)
    app = """
def app(endpoint):
    client = openai.OpenAI()
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda room: say(f"Light the {room}", client, tools=TOOLS), ROOM["enum"]))
"""
    calls = play(app, model="unsure").calls
    assert {(call.step, call.role) for call in calls} == {(0, "decision"), (0, "chat"), (1, "decision"), (1, "chat")}


def test_random_ids_do_not_stop_a_replay_but_swapped_results_do(play):
    app = """
def app(endpoint):
    ids = [uuid.uuid4().hex for _ in "ab"]
    calls = [{"id": one, "type": "function", "function": {"name": "switch", "arguments": "{}"}} for one in ids]
    results = [{"role": "tool", "tool_call_id": one, "content": text} for one, text in zip(ids, "ab")]
    messages = [{"role": "assistant", "tool_calls": calls}, *results]
    return openai.OpenAI().chat.completions.create(model="m", messages=messages, user=uuid.uuid4().hex)
"""
    assert (play(app).source, play(app).source, play(app).score) == ("live", "replay", 1)
    assert "has no such request" in play(app.replace("zip(ids,", "zip(ids[::-1],")).error


def test_previous_response_id_leads_across_decided_turns(play, chat_server):
    app = """
def app(endpoint):
    client, tools = openai.OpenAI(), [{"type": "function", **SWITCH}]
    first = client.responses.create(model="m", input="Light the hall", tools=tools)
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "Done."}
    second = client.responses.create(model="m", input=[result], tools=tools, previous_response_id=first.id)
    client.responses.create(model="m", input="Thank you", previous_response_id=second.id)
    return second.output_text == "It is on."
"""
    assert play(app, model="jev").score == 1
    whole, chained = chat_server.requests
    assert [item.get("type") for item in whole["input"]] == [None, "function_call", "function_call_output"]
    assert ("previous_response_id" in whole, whole.get("tool_choice"), chained["input"]) == (False, None, "Thank you")


def test_a_request_with_a_hosted_tool_is_the_chat_models(play, jev_server, chat_server):
    tools = "[{'type': 'web_search'}, {'type': 'function', **SWITCH}]"
    episode = play(
        f"app = lambda e: openai.OpenAI().responses.create(model='m', input='Light the hall', tools={tools})",
        model="jev",
    )
    assert (jev_server.requests, chat_server.requests[0]["tools"][0]) == ([], {"type": "web_search"})
    assert "the decision model isn't asked on a request with tools: web_search" in episode.notes


def streaming(between):
    """A stream of text that does `between()` after its first words, and ends if that is true."""

    def write(handler):
        events = wires.completion_events(chat_reply(text="First words"))
        handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
        words = next(place for place, event in enumerate(events) if "First words" in event) + 1
        handler.wfile.write("".join(events[:words]).encode())
        if between():
            handler.wfile.write("".join(events[words:]).encode())

    return lambda request: Raw(body=write)


READER = """
def app(endpoint):
    text = ""
    for chunk in say(stream=True):
        text += chunk.choices[0].delta.content or ""
        if text:
            open("heard", "w").close()
    return text == "First words"
"""


def test_a_stream_arrives_before_it_has_ended_and_is_priced(play, project, chat_server):
    def once_heard():
        return any((project.path / "heard").exists() or time.sleep(0.05) for _ in range(200))

    chat_server.respond = streaming(once_heard)
    project.add_model("llm", usd_per_million_input=1, usd_per_million_output=0)
    for _ in ("live", "replay"):
        episode = play(READER)
        assert (episode.score, episode.cost_usd) == (1, pytest.approx(0.001))


def test_a_stream_that_breaks_off_is_a_model_error_and_is_not_begun_again(play, chat_server):
    chat_server.respond = streaming(lambda: False)
    assert (play(READER).error_kind, len(chat_server.requests)) == ("model", 1)


def test_the_results_say_what_copying_would_save_and_then_it_does(play, project, jev_server, chat_server):
    app = """
SCHEMA.update(properties={"order": {"type": "string"}}, required=["order"])
app = lambda endpoint: say("Cancel A-17", tools=TOOLS).choices[0].message.tool_calls[0].function.arguments
score = lambda arguments: json.loads(arguments) == {"order": "A-17"}
"""
    jev_server.respond, chat_server.respond = first_option, lambda request: chat_reply(("switch", {"order": "A-17"}))
    project.write("test_app.py", APP.format(app=app))
    assert "copy_arguments = true could have saved 1 chat call" in project.run("--model=jev").text
    project.add_model("copying", extends="jev", copy_arguments=True)
    jev_server.respond = picking(lambda state, question: "A-17" if "A-17" in question["criteria"] else "switch")
    assert (play(app, model="copying").score, len(chat_server.requests)) == (1, 1)


def test_the_first_model_doesnt_pay_for_loading_the_sdk(play, project):
    app = "import sys\ndef app(endpoint):\n    before = set(sys.modules)\n    say(tools=TOOLS)\n"
    app += (
        "    print('loaded:', [name for name in set(sys.modules) - before if name.startswith(('openai', 'httpcore'))])"
    )
    project.write("test_app.py", APP.format(app=app))
    assert "loaded: []" in project.run_subprocess("--model=llm", "-s").text
