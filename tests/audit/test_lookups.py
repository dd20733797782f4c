"""`embed` learns an agent's look-ups, and what it has learnt is served."""

import asyncio
import contextlib
import json
import random
import shutil
import subprocess
import sys
import tomllib

import pytest

from pytest_s1a.cli.main import main
from pytest_s1a.decide.turn import Move
from pytest_s1a.models.local.embed import Embed
from tests.audit import shop
from tests.audit.shop import READ_ONLY, Customer, calls_in, conversations, scripted
from tests.audit.test_written import edit, plan
from tests.audit.traffic import write_log
from tests.models.local import tiny_encoder
from tests.project import read_episodes
from tests.proxy.running import InThread
from tests.servers import chat_reply

APP = """
import httpx
import pytest
from pytest_s1a import Scenario
from tests.audit.shop import Customer, calls_in, scripted


@pytest.mark.s1a(Scenario("shop", episodes=1, max_steps={steps}))
def test_shop(run_app, slot_model):
    customer = Customer(1000, "money")

    def app(endpoint):
        headers = {{"authorization": f"Bearer {{endpoint.api_key}}"}}
        url = f"{{endpoint.base_url}}/chat/completions"
        return customer.talk(lambda body: httpx.post(url, json=body, headers=headers).json()["choices"][0]["message"])

    run_app(slot_model, app, score=lambda said: calls_in(said or []) == calls_in(customer.talk(scripted)))
"""
SERVE = """
import json, sys
from pathlib import Path
from tests.proxy.running import InThread

proxy = InThread(Path(sys.argv[1]), "audited")
print(proxy.post(json.load(sys.stdin)).headers["x-s1a-answered-by"], *{"scipy", "sklearn"} & set(sys.modules))
proxy.close()
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "pyproject.toml").write_text(
        f"[tool.s1a.models.embed]\nmodel = {json.dumps(str(tiny_encoder.write(folder / 'tiny')))}\n", encoding="utf-8"
    )
    (folder / "log.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in conversations(120)), encoding="utf-8")
    with contextlib.chdir(folder):
        assert main(["audit", "log.jsonl", "--margin=0.05", "--read-only", READ_ONLY, "--write=gate"]) == 0
    return folder


@pytest.fixture
def gate(project, written, chat_server, claude_server):
    project.use_chat(chat_server)
    project.use_claude(claude_server)
    chat_server.respond = shop.respond
    return shutil.copytree(written / "gate", project.path / "gate")


def audit(s1a, project, log, *words):
    return s1a("audit", write_log(project, log), "--margin=0.05", "--format=json", *words).json


def request_of(topic, messages, seed=1000, **more):
    """The request of a new customer's conversation that has so many messages."""
    return {"model": "m", "messages": Customer(seed, topic).talk(scripted)[:messages], "tools": shop.TOOLS, **more}


def without_hand_over(count):
    return [one for one in conversations(count) if "password" not in one["messages"][1]["content"]]


def test_the_flag_is_given_and_never_set(project, s1a, encoder, monkeypatch):
    monkeypatch.setattr(Embed, "remember", lambda *_: pytest.fail("nothing here is worth encoding"))
    log = without_hand_over(120)
    plain = audit(s1a, project, log)
    flag = "find_customer,get_balance,get_invoices,get_order"
    assert plain["replaceable"]["calls"] == 0 and f"--read-only {flag} lets" in " ".join(plain["notes"])

    found = audit(s1a, project, log, "--read-only", flag, "--read-only", "lsit_*")
    turns = [turn for one in log for turn in calls_in(one["messages"])]
    lookups = sum(turn[0][0] != "cancel_order" for turn in turns) / found["calls"]
    assert 0.9 * lookups < found["replaceable"]["calls"] <= lookups and found["changed"] == 0
    assert found["decidable"] == plain["decidable"]
    assert [note for note in found["notes"] if "--read-only" in note] == [
        "--read-only 'lsit_*' changes nothing: no site has such a tool."
    ]


def test_a_turn_is_right_only_as_a_whole(project, s1a, encoder):
    def with_a_write(request):
        message = scripted(request)
        if "get_balance" in str(message) and random.Random(str(request)).random() < 0.25:
            [call] = chat_reply(("cancel_order", {"order_id": "W1"}))["choices"][0]["message"]["tool_calls"]
            message["tool_calls"].append({**call, "id": "more"})
        return message

    log = [{"messages": Customer(seed, "money").talk(with_a_write), "tools": shop.TOOLS} for seed in range(60)]
    found = s1a("audit", write_log(project, log), "--margin=0.3", "--format=json", "--read-only", READ_ONLY).json
    longer = sum("cancel_order" in str(one["messages"]) for one in log) / found["calls"]
    assert 0 < longer / 2 < found["changed"] <= longer


@pytest.mark.parametrize("task", [True, False])
def test_a_task_that_is_tried_again_teaches_nothing_of_itself(project, s1a, encoder, task):
    """Which of two look-ups a customer gets is chance, so only a model that knows the customer can tell."""
    log = []
    for seed in range(30):
        rng = random.Random(seed)
        customer = Customer(seed, rng.choice(["parcel", "money"]))
        own_words = ["".join(rng.choices("bcdfgaeiou", k=6)) for _ in range(5)]
        for _ in range(8):
            messages = customer.talk(scripted)
            messages[1]["content"] = " ".join([*rng.sample(own_words, 4), customer.email])
            log.append({"messages": messages, "tools": shop.TOOLS, **({"task_id": seed} if task else {})})
    [site] = audit(s1a, project, log, "--read-only", "get_*")["sites"]
    assert (site["replaceable"]["calls"] > 0.25) == (not task)


def test_a_small_log_says_what_it_would_take(project, s1a, encoder):
    [site] = s1a("audit", write_log(project, without_hand_over(60)), "--read-only", READ_ONLY, "--format=json").json[
        "sites"
    ]
    assert site["escalate_below"] is None and "can't show the margin; about" in site["reason"]


@pytest.mark.parametrize(
    ("words", "said"),
    [(["--read-only", ","], "such as 'get_*"), (["--read-only", "get_*", "--model", "first"], "a model that learns")],
)
def test_a_misuse_of_the_flag_is_named(project, s1a, words, said):
    done = s1a("audit", write_log(project, conversations(2)), *words)
    assert done.status == 2 and said in done.err


def test_the_gate_passes_and_judges_no_conversation_that_was_learnt(project, s1a, gate, written, monkeypatch):
    assert project.run("gate").outcomes == {"passed": 1}
    monkeypatch.chdir(gate)
    found = s1a("audit", written / "log.jsonl", "--model=audited", "--format=json").json
    held_out = len((gate / "calls.jsonl").read_text(encoding="utf-8").splitlines())
    assert f"{found['calls'] - held_out} calls aren't judged" in " ".join(found["notes"])


def test_no_value_of_a_customer_is_saved(gate):
    saved = "".join((gate / name).read_text(encoding="utf-8") for name in ("heads.json", "pyproject.toml"))
    values = [value for one in map(Customer, range(120)) for value in (one.email, one.id, *one.orders)]
    assert "get_invoices" in saved and not [value for value in values if value in saved]


def test_the_proxy_takes_whole_episodes_and_leaves_each_write_to_the_chat_model(gate, chat_server):
    proxy = InThread(gate, "audited", check=0)
    decided = []

    def ask(request):
        reply = proxy.post(request)
        message = reply.json()["choices"][0]["message"]
        ids = [call["id"] for call in message.get("tool_calls") or ()]
        assert len(set(ids)) == len(ids)
        decided.extend(calls_in([message]) if reply.headers["x-s1a-answered-by"] == "decision" else ())
        return message

    for customer in map(Customer, range(1000, 1030)):
        assert calls_in(customer.talk(ask)) == calls_in(customer.talk(scripted))
    proxy.close()
    names = {name for turn in decided for name, _ in turn}
    assert names == {"find_customer", "get_order", "get_invoices", "get_balance", "hand_over"}
    assert max(map(len, decided)) == 4 and len(decided) > len(chat_server.requests) * 0.9


def test_parallel_calls_reach_each_wire_and_its_stream(gate):
    import anthropic
    import openai

    proxy = InThread(gate, "audited")
    system, user, call, result = request_of("money", 4)["messages"]
    [call] = call["tool_calls"]
    functions = [one["function"] for one in shop.TOOLS]
    client = openai.OpenAI(base_url=proxy.url, api_key="key")
    with client.chat.completions.stream(**request_of("money", 4)) as stream:
        found = [[(one.id, one.function.name) for one in stream.get_final_completion().choices[0].message.tool_calls]]
    items = [
        user,
        {"type": "function_call", "call_id": call["id"], **call["function"]},
        {"type": "function_call_output", "call_id": call["id"], "output": result["content"]},
    ]
    tools = [{"type": "function", **one} for one in functions]
    with client.responses.stream(model="m", instructions=system["content"], input=items, tools=tools) as stream:
        found.append([(one.call_id, one.name) for one in stream.get_final_response().output])
    use = {
        "type": "tool_use",
        "id": call["id"],
        "name": "find_customer",
        "input": json.loads(call["function"]["arguments"]),
    }
    messages = [
        user,
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": result["content"]}]},
    ]
    tools = [
        {"name": one["name"], "description": one.get("description", ""), "input_schema": one["parameters"]}
        for one in functions
    ]
    claude = anthropic.Anthropic(base_url=proxy.url.removesuffix("/v1"), api_key="key")
    with claude.messages.stream(
        model="m", max_tokens=500, system=system["content"], messages=messages, tools=tools
    ) as stream:
        found.append([(one.id, one.name) for one in stream.get_final_message().content])
    proxy.close()
    for calls in found:
        assert len(dict(calls)) == 2 and sorted(dict(calls).values()) == ["get_balance", "get_invoices"]


@pytest.mark.parametrize(("steps", "status", "chat_calls"), [(3, "done", 1), (2, "budget", 0)])
def test_run_app_counts_each_parallel_call_as_a_step(project, gate, chat_server, steps, status, chat_calls):
    project.write("gate/test_shop.py", APP.format(steps=steps))
    assert project.run("gate/test_shop.py").outcomes == {"passed": 1}
    [episode] = read_episodes(gate / "results")
    assert (episode.status, episode.score, len(chat_server.requests)) == (status, chat_calls, chat_calls)
    assert episode.steps == (3 if chat_calls else 1)


def test_slot_model_gives_parallel_calls(gate, chat_server):
    from openjiuwen.core.foundation.tool import ToolInfo

    from pytest_s1a import SlotModel

    tools = [ToolInfo(**one["function"]) for one in shop.TOOLS]
    answer = asyncio.run(SlotModel("audited", project=gate).invoke(request_of("money", 4)["messages"], tools=tools))
    assert sorted(call.name for call in answer.tool_calls) == ["get_balance", "get_invoices"]
    assert not chat_server.requests


def test_serving_needs_neither_scipy_nor_scikit_learn(gate, pytestconfig):
    request = json.dumps(request_of("money", 4))
    done = subprocess.run(
        [sys.executable, "-c", SERVE, gate], input=request, cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert done.stdout.split() == ["decision"], done.stderr


def test_the_request_and_the_settings_limit_the_calls(gate):
    assert len(plan(gate, request_of("money", 4)).tool_calls) == 2
    assert isinstance(plan(gate, request_of("money", 2, parallel_tool_calls=False)), Move)
    for limit in ({"parallel_tool_calls": False}, {"max_tokens": 5}):
        assert plan(gate, request_of("money", 4, **limit)).purpose == "value"

    too_long_for_the_schema = request_of("parcel", 4)
    assert isinstance(plan(gate, too_long_for_the_schema), Move)
    too_long_for_the_schema["messages"][3]["content"] = too_long_for_the_schema["messages"][3]["content"].replace(
        "W", "WWW"
    )
    assert plan(gate, too_long_for_the_schema).purpose == "value"

    [site] = tomllib.loads((gate / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["s1a"]["models"]["audited"][
        "sites"
    ].values()
    assert site["read_only"] == ["find_customer", "get_balance", "get_invoices", "get_order"]
    edit(gate / "pyproject.toml", '    "get_balance",\n', "")
    assert plan(gate, request_of("money", 4)).purpose == "value"


@pytest.mark.parametrize(
    ("at", "change", "why"),
    [
        (1, lambda text: f"Wie hoch ist der Eiffelturm eigentlich? {text.split()[-1]}", "unfamiliar"),
        (1, lambda text: f"{text} {text * 5}", "too_long"),
        (3, lambda text: json.dumps({"error": "This account is locked.", **json.loads(text)}), "unfamiliar"),
        (3, lambda text: json.dumps({**json.loads(text), "notes": "a " * 30_000}), "too_long"),
    ],
    ids=["another topic", "a long message", "another form of result", "a result that is cut"],
)
def test_a_conversation_beyond_what_was_measured_is_passed_on(gate, at, change, why):
    request = request_of("money", 4)
    request["messages"][at]["content"] = change(request["messages"][at]["content"])
    assert plan(gate, request).purpose == why
