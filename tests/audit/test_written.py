"""What `--write` leaves: its gate, and its settings at work."""

import asyncio
import json
import tomllib

import pytest

from pytest_s1a.core.errors import SetupError
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import Move
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.recording.client import RecordedClient
from tests.audit.traffic import (
    PROMPT,
    TOOLS,
    call,
    queue_of,
    right,
    routing,
    summaries,
    tickets,
    write_log,
    write_table,
)
from tests.decide.routing import on_chat
from tests.servers import chat_reply, picking

APP = f"""
import httpx
import pytest
from pytest_s1a import Scenario


def app(endpoint):
    def ask(system):
        messages = [{{"role": "system", "content": system}}, {{"role": "user", "content": "parcel parcel track"}}]
        headers = {{"authorization": f"Bearer {{endpoint.api_key}}"}}
        url = f"{{endpoint.base_url}}/chat/completions"
        reply = httpx.post(url, json={{"model": "m", "messages": messages}}, headers=headers)
        return reply.json()["choices"][0]["message"]["content"]

    return [ask("{PROMPT}"), ask("Summarise.")]


@pytest.mark.s1a(Scenario("app", episodes=1))
def test_app(run_app, slot_model):
    assert run_app(slot_model, app, score=lambda said: said == ["shipping", "from the chat model"]).score == 1
"""


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def plan(folder, request):
    client = RecordedClient(Models.find(Registry.load(folder), "audited"))
    client.load()
    return asyncio.run(Router(client).plan(on_chat(request)))


@pytest.fixture
def gate(project, s1a, encoder):
    tool_calls = [call(text, ("assign", {"queue": queue}), tools=TOOLS, system="Help.") for text, queue in tickets(170)]
    said = s1a("audit", write_log(project, routing(200) + tool_calls + summaries(20)), "--write", "gate")
    assert said.status == 0 and "hold text from your log: pyproject.toml" in " ".join(said.out.split()), said
    return project.path / "gate"


def test_the_gate_passes_and_fails_for_a_worse_model(project, gate, jev_server):
    names = sorted(path.relative_to(gate).as_posix() for path in gate.rglob("*") if path.is_file())
    assert names[:3] == [".dockerignore", ".gitignore", "Dockerfile"]
    assert names[3:] == ["calls.jsonl", "heads.json", "pyproject.toml", "test_audit.py"]
    assert "Summarise" not in (gate / "calls.jsonl").read_text(encoding="utf-8")
    project.use_jev(jev_server)
    jev_server.respond = picking(
        lambda state, question: "assign" if "assign" in question["criteria"] else queue_of(state), 1.0
    )
    run = project.run("gate", "--model=random,jev", "--s1a-html=report.html")
    assert run.outcomes == {"passed": 2, "failed": 1} and "AssertionError" in run.text, run.text
    assert run.row("audited")["score"] > 0.9 > run.row("random")["score"]
    assert "fitted on their text" not in run.text

    edit(gate / "pyproject.toml", "escalate_below = 0.0", "escalate_below = 1.0")
    assert project.run("gate").outcomes == {"failed": 1}


def test_the_gate_does_not_stop_the_tests_of_the_project_around_it(project, gate):
    project.write("test_mine.py", "def test_mine():\n    assert True\n")
    run = project.run()
    assert (run.ret, run.outcomes) == (0, {"passed": 1, "skipped": 2}), run.text
    assert "run it alone" in " ".join(run.text.split())

    # Moved among the project's own tests, with its settings, it runs.
    (gate / "pyproject.toml").replace(project.path / "pyproject.toml")
    (gate / "heads.json").replace(project.path / "heads.json")
    assert project.run().outcomes == {"passed": 2}


def test_the_saved_heads_judge_no_call_that_they_saw(project, s1a, gate, monkeypatch):
    monkeypatch.chdir(gate)
    found = s1a("audit", "../calls.jsonl", "--model", "audited", "--format", "json").json
    held_out = len((gate / "calls.jsonl").read_text(encoding="utf-8").splitlines())
    assert sum(site["asked"] for site in found["sites"]) == held_out < 100
    assert "fitted on their text" in " ".join(found["notes"])


def test_run_app_and_slot_model_take_the_settings(project, gate, chat_server):
    from pytest_s1a import SlotModel

    project.use_chat(chat_server)
    chat_server.respond = lambda request: chat_reply(text="from the chat model")
    project.write("gate/test_app.py", APP)
    run = project.run("gate/test_app.py")
    assert run.outcomes == {"passed": 1} and len(chat_server.requests) == 1, run.text

    from openjiuwen.core.foundation.tool import ToolInfo

    messages = call("money money money money money filler track status", "", system="Help.")["request"]["messages"]
    answer = asyncio.run(SlotModel("audited", project=gate).invoke(messages, tools=[ToolInfo(**TOOLS[0]["function"])]))
    assert json.loads(answer.tool_calls[0].arguments) == {"queue": "billing"} and len(chat_server.requests) == 1


def test_a_question_that_is_new_since_the_audit_is_passed_on(project, gate, chat_server):
    project.use_chat(chat_server)
    request = call("money money money money money filler track status", "", system="Help.", tools=TOOLS)["request"]
    assert isinstance(plan(gate, request), Move)
    assert plan(gate, json.loads(json.dumps(request).replace('"account"', '"legal"'))).purpose == "site"


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("pyproject.toml", 'heads = "heads.json"', 'heads = "heads.json"\nwindow = 64', "whose window is 256"),
        ("pyproject.toml", '"heads.json"', '"gone.json"', "Check the setting heads"),
        ("pyproject.toml", "escalate_below", "escalate_bellow", 'Did you mean "escalate_below"'),
        ("pyproject.toml", 'key = "', 'key = "x', "twelve digits"),
        ("pyproject.toml", 'heads = "heads.json"', "", "the setting heads is missing"),
        ("pyproject.toml", '"account"', '"legal"', "prompt, labels or checksum were changed"),
        ("pyproject.toml", "Give the", "Guess the", "prompt, labels or checksum were changed"),
        ("pyproject.toml", "checksum =", "# checksum =", "prompt, labels or checksum were changed"),
        ("heads.json", '"account","billing"', '"billing","account"', "is from another audit"),
        ("heads.json", '"format":2', '"format":3', "Upgrade"),
        ("heads.json", '"shape":[', '"shape":[2,', "damaged"),
    ],
)
def test_damaged_settings_or_heads_get_a_message(project, s1a, encoder, name, old, new, said):
    assert s1a("audit", write_table(project, tickets(170)), "--write", "gate").status == 0
    edit(project.path / "gate" / name, old, new)
    with pytest.raises(SetupError, match=said):
        plan(project.path / "gate", {})


def test_a_hosted_models_gate_replays_with_no_key_and_nothing_paid_twice(project, s1a, jev_server):
    project.use_jev(jev_server)
    project.add_model("jev", usd_per_million_input=1)
    jev_server.respond = right
    words = ("--model", "jev", "--write", "gate", "--format", "json", "--concurrency", "4")
    written = s1a("audit", write_log(project, routing(200)), *words).json["written"]
    gate, cassette = project.path / "gate", "cassettes/audit/audited/seed-0.json"
    assert cassette in written["hold_your_text"] and len(jev_server.requests) == 200
    recorded = json.loads((gate / cassette).read_text(encoding="utf-8"))["interactions"]
    assert len(recorded) == len((gate / "calls.jsonl").read_text(encoding="utf-8").splitlines())
    settings = tomllib.loads((gate / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["s1a"]["models"]["audited"]
    assert (settings["kind"], settings["usd_per_million_input"], settings["copy_arguments"]) == ("jev", 1, True)

    project.go_offline()
    assert project.run("gate", "--s1a-http=replay").outcomes == {"passed": 1}
    project.use_jev(jev_server)
    jev_server.respond = picking(lambda state, question: "billing")
    assert project.run("gate", "--s1a-http=live").outcomes == {"failed": 1}


def test_with_no_threshold_the_answer_is_shown_and_nothing_written(project, s1a):
    said = s1a("audit", write_log(project, routing(40)), "--model", "first", "--write", "gate")
    assert said.status == 1 and said.out.startswith("None of") and not (project.path / "gate").exists()
