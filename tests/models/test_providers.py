"""The chat arm against imitations of what real providers take and send. None of those was called."""

import json

import pytest
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from tests.environments import LADDER
from tests.runners.apps import on_both_wires
from tests.runners.own_agents import deciding, write_notes, writing
from tests.runners.test_agent import STREAMED
from tests.servers import Raw, chat_reply, picking

CASES = """
import pytest
from pytest_s1a import Case, Question, Scenario

OPTIONS = Question("choice", "Which?", dict.fromkeys(["true", "1.5", "Café", "null"]))

@pytest.mark.s1a(Scenario("cases", episodes=2))
def test_cases(evaluate, slot_model, seed):
    evaluate(slot_model, [Case(key, f"{seed} {key}", OPTIONS, key) for key in OPTIONS.options])
"""
PICK = """
import pytest
from pytest_s1a import Scenario, View

KEYS = ["true", "1.5", "Café", "null"]

class Pick:
    def __init__(self, key):
        self.key, self.picked = key, None
    def observe(self):
        return View(f"0 {self.key}", {} if self.picked else dict.fromkeys(KEYS), float(self.picked == self.key))
    def act(self, key):
        self.picked = key

@pytest.mark.s1a(Scenario("pick", episodes=4))
def test_pick(play, slot_model, seed):
    play(slot_model, Pick(KEYS[seed]))
"""
RESPONSES_REQUEST = TypeAdapter(ResponseCreateParamsNonStreaming)
UP = ("act", {"key": "up"})


def refusal(message, status=400, **more):
    return Raw(status, {"error": {"message": message, **more}})


def key_in(request):
    return json.loads(request["messages"][1]["content"])["state"].split()[-1]


def knowing(request):
    return chat_reply(("answer", {"key": key_in(request)}))


def with_message(reply, **fields):
    reply["choices"][0]["message"].update(fields)
    return reply


def earlier_calls(request):
    return [message for message in request["messages"] if message.get("tool_calls")]


@pytest.fixture
def project(project, chat_server, jev_server):
    project.use_chat(chat_server)
    project.use_jev(jev_server)
    chat_server.respond = knowing
    return project


@pytest.fixture
def cases(project):
    project.write("test_cases.py", CASES)
    return project


def test_a_request_is_the_one_that_released_cassettes_hold(cases, chat_server):
    cases.add_model("llm", temperature=0)
    cases.run("--model=llm")
    assert chat_server.requests[0] == json.loads(
        '{"model":"loopback-chat","stream":false,"messages":[{"role":"system","content":"Answer the question about the '
        'state. Call the tool answer once, with the key of the option that is right."},{"role":"user","content":'
        r'"{\"state\": \"0 true\", \"question\": \"Which?\", \"options\": {\"true\": null, \"1.5\": null, '
        r'\"Café\": null, \"null\": null}}"}],"temperature":0.0,"tool_choice":{"type":"function","function":'
        '{"name":"answer"}},"tools":[{"type":"function","function":{"name":"answer","description":"Give the answer.",'
        '"parameters":{"type":"object","properties":{"key":{"type":"string","enum":["true","1.5","Café","null"]}},'
        '"required":["key"]}}}]}'
    )


def test_a_model_that_takes_tools_only_without_reasoning(cases, chat_server):
    no = refusal("Function tools with reasoning_effort are not supported here. Set reasoning_effort to 'none'.")
    chat_server.respond = lambda request: knowing(request) if request.get("reasoning_effort") == "none" else no
    assert 'Set body = { reasoning_effort = "none" } in [tool.s1a.models.llm].' in cases.run("--model=llm").text
    cases.configure('[tool.s1a.models.llm]\nbody = { reasoning_effort = "none" }')
    assert cases.run("--model=llm").row("llm")["score"] == 1


def only_on_responses(answer):
    """OpenAI's newest models, in the words that their users report. The SDK's own type checks each request."""
    on_responses = on_both_wires(answer)

    def respond(request):
        if "none" in (request.get("reasoning_effort"), request.get("reasoning", {}).get("effort")):
            name = "reasoning_effort" if "messages" in request else "reasoning.effort"
            return refusal(f"Unsupported value: '{name}' does not support 'none' with this model.", param=name)
        if "messages" in request:
            return refusal(
                "Function tools with reasoning_effort are not supported for gpt-6-astra in /v1/chat/completions. "
                "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
                param="reasoning_effort",
            )
        checked = RESPONSES_REQUEST.validate_python(request)
        assert checked.keys() == request.keys() and list(checked["tools"]) and list(checked["input"])
        return on_responses(request)

    return respond


def test_a_model_that_calls_functions_only_on_responses_is_asked_there(cases, chat_server):
    chat_server.respond = only_on_responses(knowing)
    assert cases.run("--model=llm").row("llm")["score"] == 1
    assert chat_server.paths == ["/v1/chat/completions"] + ["/v1/responses"] * 8
    assert cases.run("--model=llm", "--s1a-http=replay").row("llm")["score"] == 1
    cases.configure('[tool.s1a.models.llm]\nbody = { reasoning_effort = "none" }')
    assert "remove reasoning_effort in the setting body" in cases.run("--model=llm", "--s1a-http=live").text


def test_such_a_model_plays_an_environment_and_an_agent(project, chat_server):
    project.write("test_ladder.py", LADDER)
    chat_server.respond = only_on_responses(lambda request: chat_reply(UP))
    (episode,) = project.run("--model=llm", "--s1a-episodes=1", "test_ladder.py").episodes
    assert episode.finished and episode.steps > 1
    write_notes(project)
    chat_server.respond = only_on_responses(writing)
    assert project.run("--model=llm", "--ignore=test_ladder.py").episodes[0].finished
    assert chat_server.requests[-1]["input"][-1]["type"] == "function_call_output"


def test_the_latest_jev_of_one_seller_is_not_replayed_as_the_others(cases, jev_server):
    cases.go_offline()
    cases.setenv("OPENROUTER_API_KEY", "loopback-router-key"), cases.setenv("OPENROUTER_BASE_URL", jev_server.origin)
    assert cases.run("--model=jev:latest,jev:1.14").ret == 0
    cases.go_offline()
    assert cases.run("--model=jev:latest", "--s1a-http=replay").ret == 0
    cases.use_jev(jev_server)
    assert cases.run("--model=jev:1.14").row("jev:1.14")["source"] == "replay"
    other = cases.run("--model=jev:latest")
    assert other.ret == 1 and "recorded from ~typesafe/jev-latest, and the settings ask for jev-latest" in other.text


@pytest.mark.parametrize(
    ("setting", "reply", "advice"),
    [
        ("temperature = 0", refusal("Unsupported value: 'temperature'", param="temperature"), "remove temperature in"),
        ("body = { max_tokens = 9 }", refusal("max_tokens is not supported"), "remove max_tokens in the setting body"),
        ("", refusal("Missing required parameter: 'max_tokens'."), "body = { max_tokens = … }"),
    ],
)
def test_a_refused_parameter_names_its_setting(cases, chat_server, setting, reply, advice):
    cases.configure(f"[tool.s1a.models.llm]\n{setting}")
    chat_server.respond = lambda request: reply
    assert advice in cases.run("--model=llm").episodes[0].error


def test_a_key_in_a_header_of_its_own_is_sent_and_stored_nowhere(cases, chat_server):
    cases.configure(
        f'[tool.s1a.models.azure]\nkind = "llm"\nmodel = "m"\nurl = "{chat_server.url}?api-version=1"\n'
        'header_env = { api-key = "AZURE_KEY" }\nheaders = { X-Team = "blue" }'
    )
    assert "Set AZURE_KEY" in cases.run("--model=azure").text
    cases.setenv("AZURE_KEY", "azure-secret-123")
    chat_server.respond = lambda request: {**knowing(request), "echo": "azure-secret-123"}
    assert cases.run("--model=azure").row("azure")["score"] == 1
    headers = chat_server.headers[0]
    assert (headers["api-key"], headers["x-team"], "authorization" in headers) == ("azure-secret-123", "blue", False)
    assert chat_server.paths[0] == "/v1/chat/completions?api-version=1"
    assert not any(b"azure-secret" in path.read_bytes() for path in cases.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(("takes", "status", "probes"), [("required", 400, 1), ("auto", 400, 2), ("auto", 404, 2)])
def test_a_forced_choice_steps_down_once_a_run_and_replays(cases, chat_server, takes, status, probes):
    cases.add_model("llm", usd_per_million_input=1, usd_per_million_output=0)
    no = refusal("This model does not support this tool_choice", status)
    chat_server.respond = lambda request: knowing(request) if request["tool_choice"] in (takes, "auto") else no
    live = cases.run("--model=llm")
    assert len(chat_server.requests) == 8 + probes and chat_server.requests[-1]["tool_choice"] == takes
    assert (live.ret, live.row("llm")["score"], live.row("llm")["cost_usd"]) == (0, 1, pytest.approx(0.004))
    cases.go_offline()
    for seed, episode in enumerate(live.episodes):  # the second never met the refusal
        (replayed,) = cases.run("--model=llm", f"--s1a-seed={seed}", "--s1a-episodes=1").episodes
        assert (replayed.score, len(replayed.calls)) == (1, len(episode.calls))


@pytest.mark.parametrize(("obeys", "probes"), [("a schema", 1), ("required", 2)])
def test_a_server_that_ignores_a_named_choice_is_asked_in_the_way_it_obeys(cases, chat_server, obeys, probes):
    def respond(request):
        if obeys == "a schema" and "response_format" in request:
            return chat_reply(text=json.dumps({"key": key_in(request)}))
        return knowing(request) if request.get("tool_choice") == obeys else chat_reply(text="Let me think.")

    chat_server.respond = respond
    for _ in ("live", "replay"):
        assert cases.run("--model=llm").row("llm")["score"] == 1 and len(chat_server.requests) == 8 + probes


SIGNATURE = {"google": {"thought_signature": "c2ln"}}
DETAILS = [{"type": "reasoning.encrypted", "data": "b3BhcXVl"}]


def gemini(request, reply):
    if not all("extra_content" in message["tool_calls"][0] for message in earlier_calls(request)):
        return Raw(400, [{"error": {"message": "Function call is missing a thought_signature"}}])
    for call in reply["choices"][0]["message"].get("tool_calls", ()):
        call["extra_content"] = SIGNATURE
    return reply


def deepseek(request, reply):
    if not all(message.get("reasoning_content") for message in earlier_calls(request)):
        return refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
    return with_message(reply, reasoning_content="Hm.")


def openrouter(request, reply):
    return with_message(reply, reasoning_details=DETAILS)


RETURNED = {
    gemini: lambda message: message["tool_calls"][0]["extra_content"] == SIGNATURE,
    deepseek: lambda message: message["reasoning_content"] == "Hm.",
    openrouter: lambda message: message["reasoning_details"] == DETAILS,
}


@pytest.mark.parametrize("provider", RETURNED)
def test_opaque_fields_go_back_in_play(project, chat_server, provider):
    project.write("test_ladder.py", LADDER)
    chat_server.respond = lambda request: provider(request, chat_reply(UP))
    assert project.run("--model=llm").episodes[0].finished and len(chat_server.requests) == 3
    assert [*map(RETURNED[provider], earlier_calls(chat_server.requests[-1]))] == [True, True]


@pytest.mark.parametrize("changes", ["", STREAMED], ids=["invoked", "streamed"])
@pytest.mark.parametrize("provider", RETURNED)
def test_decided_turns_are_taken_beside_the_chat_models_own(project, jev_server, chat_server, provider, changes):
    write_notes(project, changes)
    jev_server.respond = deciding("paint", "write")
    chat_server.respond = lambda request: provider(request, writing(request))
    (live,) = project.run("--model=jev").episodes
    assert live.finished and RETURNED[provider](earlier_calls(chat_server.requests[-1])[1])
    assert sum(bool(call.error) for call in live.calls) == (provider is not openrouter)
    project.go_offline()
    assert project.run("--model=jev").episodes[0].trajectory == live.trajectory


@pytest.mark.parametrize(("source", "tool"), [(CASES, "answer"), (PICK, "act")], ids=["evaluate", "play"])
def test_a_right_reply_in_an_odd_form_is_right(project, chat_server, source, tool):
    def respond(request):
        odd = {"true": True, "1.5": 1.5, "Café": "CAFE\u0301", "null": None}[key_in(request)]
        reply = chat_reply((tool, {}))
        reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = {"key": odd}
        return reply

    project.write("test_odd.py", source)
    chat_server.respond = respond
    assert project.run("--model=llm").row("llm")["score"] == 1


@pytest.mark.parametrize("source", [CASES, PICK], ids=["evaluate", "play"])
@pytest.mark.parametrize(
    ("reason", "fields", "cause"),
    [
        ("length", {}, "finish_reason length"),
        ("length", chat_reply(("act", '{"ke'))["choices"][0]["message"], "finish_reason length"),
        ("stop", {}, "the reply is empty"),
        ("length", {"content": "<think>Let me see"}, "finish_reason length"),
        ("insufficient_system_resource", {}, "insufficient_system_resource"),
        ("content_filter", {}, "content filter"),
        ("stop", {"refusal": "I can't."}, "refused to answer"),
    ],
)
def test_a_reply_without_an_answer_is_an_error_and_no_score(project, chat_server, source, reason, fields, cause):
    reply = with_message(chat_reply(), **fields)
    reply["choices"][0]["finish_reason"] = reason
    project.write("test_empty.py", source)
    chat_server.respond = lambda request: reply
    (episode,) = project.run("--model=llm", "--s1a-episodes=1").episodes
    assert cause in episode.error and episode.unanswered == tuple(episode.samples)


def test_settings_that_do_nothing_are_reported_beside_the_score(cases, jev_server):
    jev_server.respond = picking(lambda state, question: state.split()[-1])
    cases.configure("[tool.s1a.models.llm]\noptions = { seed = 1 }")
    cases.add_model("jev", model="jev-1.14.0")
    cases.add_model("left", kind="jev", escalate_below=0.5)
    cases.add_model("follows", extends="jev", escalate_below=0.5)
    run = cases.run("--model=llm,left,follows", "--s1a-episodes=1")
    assert [request["model"] for request in jev_server.requests[::4]] == ["jev-1.13.0", "jev-1.14.0"]
    llm, left, follows = (" ".join(episode.notes) for episode in run.episodes)
    assert "options has no effect" in llm and "goes into body" in llm
    assert 'add extends = "jev"' in left and follows == ""


def test_a_chat_model_has_a_stand_in_until_it_has_a_key(cases, chat_server):
    cases.add_model("llm", stand_in="open", temperature=1, usd_per_million_input=1, usd_per_million_output=1)
    cases.add_model("open", kind="llm", url=chat_server.url, model="some/model")
    cases.run("--model=open")
    cases.delenv("S1A_CHAT_MODEL")
    assert "Set S1A_CHAT_MODEL" in cases.run("--model=llm").text
    cases.go_offline()
    row = cases.run("--model=llm").row("llm")
    assert (row["source"], row["score"], row["cost_usd"], len(chat_server.requests)) == ("stand-in", 1, None, 8)


def test_evaluate_imports_neither_openjiuwen_nor_vcrpy(cases):
    check = "    import sys\n    assert not {'openjiuwen', 'vcr', 'openai', 'genai_prices'} & set(sys.modules)\n"
    cases.write("test_cases.py", CASES + check)
    assert cases.run_subprocess("--model=llm,jev").outcomes == {"passed": 4}


def test_the_fixture_is_still_a_slot_model_under_evaluate(cases):
    check = "    from pytest_s1a import SlotModel\n    assert isinstance(slot_model, SlotModel) and slot_model.invoke\n"
    cases.write("test_cases.py", CASES + check)
    assert cases.run("--model=first").outcomes == {"passed": 2}
