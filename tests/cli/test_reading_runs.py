"""Why an agent failed, and what changed: s1a show, compare, table and history on its stored runs."""

import csv
import io
import json

import pytest

from tests.lights import BROKEN, GOOD, TASKS
from tests.servers import chat_reply

SAVE = "--benchmark-json=baseline.json"


def words(said):
    return " ".join(said.out.split())


def break_prompt(lights, *args):
    lights.set_prompt(BROKEN)
    return lights.run("--model=llm", "--s1a-http=record", *args)


def test_the_conversation_is_stored_once_and_is_the_trajectory_of_the_job(lights):
    run = lights.run("--model=llm,jev", "-k", "hall")
    chat, decided = run.episodes
    assert [(one.turn, one.role, one.by, one.text) for one in chat.conversation] == [
        (1, "system", None, GOOD),
        (1, "user", None, "Light the hall"),
        (1, "assistant", "chat", ""),
        (2, "tool", None, "Done."),
        (2, "assistant", "chat", "It is on."),
    ]
    assert [one.by for one in decided.conversation if one.by] == ["decision", "chat"]
    assert chat.score_texts == {"explanation": "The lights are {'hall': True}."} and chat.prompts == decided.prompts

    (file,) = (lights.project.path / run.row("llm")["job_dir"]).glob("*/agent/trajectory.json")
    atif = json.loads(file.read_bytes())
    system, _, call, answer = atif["steps"]
    assert (system["message"], answer["message"], answer["metrics"]["prompt_tokens"]) == (GOOD, "It is on.", 1000)
    assert call["tool_calls"] == [
        {"tool_call_id": "call_0", "function_name": "switch", "arguments": {"room": "hall", "on": True}}
    ]
    assert call["observation"] == {"results": [{"source_call_id": "call_0", "content": "Done."}]}
    assert atif["agent"]["tool_definitions"][0]["function"]["name"] == "switch"


def test_show_prints_two_models_side_by_side(lights, s1a):
    lights.set_prompt(BROKEN)
    lights.run("--model=llm,jev", "--s1a-trials=2", "--s1a-compact")
    said = s1a("show", "--sample", "light-kitchen", "--trial", "2")
    lines = [" ".join(line.split()) for line in said.out.splitlines()]
    assert lines[0].startswith("lights, sample light-kitchen, trial 2: llm") and said.out.count(BROKEN) == 1
    assert 'switch({"room": "kitchen", "on": false}) | switch({"room": "kitchen", "on": true})' in lines
    assert "0 (done, 1 step) | 1 (done, 1 step)" in lines
    assert "The lights are {'kitchen': False}. | The lights are {'kitchen': True}." in lines
    assert "|" not in s1a("show", "--model", "jev").out
    assert s1a("show", "--sample", "light-kichen").is_refusal(2, 'Did you mean "light-kitchen"')
    assert s1a("show", "--trial", "3").is_refusal(2, "last is 2")


def test_show_finds_the_failure_and_prints_a_models_text_as_text(lights, s1a):
    obeying = lights.chat.respond
    hostile = chat_reply(text="No.\x1b[2J\nscore:\n" + "灯" * 200 + " loopback-chat-key")
    lights.chat.respond = lambda request: (
        hostile if "bedroom" in request["messages"][1]["content"] else obeying(request)
    )
    lights.run("--model=llm", SAVE)
    out = s1a("show").out
    assert "sample light-bedroom" in out and "  No.\\x1b[2J\n  score:\n" in out and out.count("灯") == 200
    assert "loopback-chat-key" not in out
    assert s1a("show", "baseline.json").is_refusal(1, "holds no text")


def test_a_reviewer_gets_the_prompts_diff_once_and_the_answers_that_changed(lights, s1a):
    lights.run("--model=llm", SAVE, "--s1a-results=before")
    break_prompt(lights, "--s1a-results=after")
    said = s1a("compare", "before", "after", "--format", "markdown")
    diff = "-Switch on what the user asks for.\n+Switch off what the user asks for.\n"
    assert (said.status, said.out.count(diff), said.out.count("```diff")) == (1, 1, 1)
    for word, value in (("was", "true"), ("now", "false")):
        assert f'\n    - turn 1 {word}: switch({{"room": "hall", "on": {value}}})\n' in said.out
    assert s1a("compare", "before", "after", "--allow-inconclusive").status == 0

    assert "a saved run holds no text" in s1a("compare", "baseline.json", "after", "--format", "markdown").out
    assert s1a("compare", "baseline.json", "before", "after", "--format", "markdown").out.count(diff) == 1


def test_an_edit_of_a_tool_is_shown_and_no_text_can_close_its_fence(lights, s1a):
    lights.run("--model=llm", "--s1a-results=before")
    agent = lights.project.path / "agent.py"
    agent.write_text(agent.read_text(encoding="utf-8").replace("Switch a light.", "``` <b>"), encoding="utf-8")
    lights.run("--model=llm", "--s1a-http=record", "--s1a-results=after")
    out = s1a("compare", "before", "after", "--format", "markdown").out
    assert "The tool switch changed:\n\n````diff\n" in out and '+    "description": "``` <b>",' in out


@pytest.mark.parametrize("stored", [["results"], ["first.json", "second.json"]])
def test_no_winner_is_named_across_runs_with_other_prompts(lights, s1a, stored):
    lights.set_tasks([{**task, "id": f"{task['id']}{n}"} for n in range(4) for task in TASKS])
    lights.run("--model=llm,jev", "--benchmark-json=first.json")
    break_prompt(lights, "--benchmark-json=second.json")
    table = words(s1a("table", *stored))
    assert "it scores the same on 12 samples" in table and "they differ in prompts or tools" in table
    assert s1a("report", *stored).status == 0
    assert "is better than" not in table + (lights.project.path / "report.html").read_text(encoding="utf-8")


def test_two_runs_of_one_model_each_are_compared_only_under_the_same_conditions(lights, s1a):
    lights.run("--model=jev", "--s1a-results=jev")
    lights.run("--model=llm", "--s1a-results=same")
    break_prompt(lights, "--s1a-results=broken")
    lights.set_prompt(GOOD)
    lights.set_tasks(TASKS[:2])
    lights.run("--model=llm", "--s1a-http=live", "--s1a-results=fewer")
    assert "it scores the same on 3 samples" in words(s1a("table", "jev", "same"))
    for other, cause in (("broken", "prompts or tools"), ("fewer", "input data")):
        assert f"their runs differ in {cause}, so run them together" in words(s1a("table", "jev", other))
        assert [row["versus"] for row in s1a("table", "jev", other, "--format=json").json["rows"]] == [None, None]
    assert s1a("compare", "broken", "jev", "--against=llm", "--format=json").json["gate"][0]["value"] == 1


def test_history_has_a_line_for_each_run_and_row(lights, s1a):
    lights.project.add_model("llm", usd_per_million_input=1, usd_per_million_output=0)
    lights.run("--model=llm,jev", "--benchmark-save=good")
    break_prompt(lights, "--benchmark-save=broken")
    for runs in ([], ["results"]):
        found = s1a("history", *runs, "--format=json").json["history"]
        assert [(one["model"], one["score"], one["changed"]) for one in found] == [
            ("llm", 1, []),
            ("jev", 1, []),
            ("llm", 0, ["prompts or tools"]),
        ]
    assert found[0]["cost_usd"] == pytest.approx(0.002) and found[0]["seconds"] > 0
    assert [line["score"] for line in csv.DictReader(io.StringIO(s1a("history", "--format=csv").out))] == [
        "1.0",
        "1.0",
        "0.0",
    ]
    assert s1a("history", "--format=markdown").out.count("| lights |") == 3
    assert "changed: prompts or tools" in s1a("history", "--html", "history.html").out
    page = (lights.project.path / "history.html").read_text(encoding="utf-8")
    assert all(f'aria-label="{what} against run"' in page for what in ("score", "cost per episode", "time per episode"))
    assert s1a("history", "--html", "baseline.json").is_refusal(2, ".html")


def test_runs_whose_question_was_edited_are_not_one_result(project, s1a):
    cases = """
import pytest
from pytest_s1a import Case, Question, Scenario

@pytest.mark.s1a(Scenario("size", episodes=1))
def test_size(evaluate, slot_model):
    evaluate(slot_model, [Case(n, str(n), Question("noul", "Is it {}?"), True) for n in range(3)])
"""
    for run, model, asked in (("one", "first", "big"), ("same", "random", "big"), ("edited", "random", "small")):
        project.write("test_size.py", cases.format(asked))
        assert project.run(f"--model={model}", f"--s1a-results={run}").ret == 0
    tables = [s1a("table", "one", other, "--format=json").json for other in ("same", "edited")]
    assert [any(row["versus"] for row in table["rows"]) for table in tables] == [True, False]
