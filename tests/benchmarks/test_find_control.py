"""The comparison of the compact report with the full tree: its data, its fairness, and its recording."""

import json
import shutil

import pytest

from benchmarks.find_control.asking import RULES, SCENARIO, Questioner, request
from benchmarks.find_control.forms import compact, full
from benchmarks.find_control.tasks import Task, drawn, read_samples
from pytest_s1a import Control, DataError, Observation
from tests.project import REPOSITORY
from tests.servers import chat_reply

SAMPLES = read_samples(SCENARIO.data)
AGAINST_FULL = ("benchmarks/find_control", "--s1a-against=find_control[full]", "--s1a-compare-fail=score:0.05")


def test_the_tasks_are_for_the_controls_that_were_drawn():
    assert len(SAMPLES) == 15
    for sample in SAMPLES:
        first_three = [control.id for control in drawn(sample.id, sample.window)[:3]]
        assert [task.controls[0] for task in sample.tasks] == first_three


def test_the_two_requests_differ_in_the_window_and_in_what_the_report_drops():
    dropped = []
    for sample in SAMPLES:
        short, whole = compact(sample.window), full(sample.window)
        assert list(whole.ids.values()) == [control.id for control in sample.window.controls]
        assert not any(id in short.text + whole.text for id in whole.ids.values())
        if short.ids != whole.ids:
            dropped.append(sample.id)
            continue
        for task in sample.tasks:
            ours, theirs = request(RULES, short, task), request(RULES, whole, task)
            ours["messages"][1]["content"] = ours["messages"][1]["content"].replace(short.text, whole.text)
            assert ours == theirs
    assert dropped == ["gnome-ssh-askpass"]


def test_a_control_past_the_reports_limit_is_lost_whatever_the_model_says():
    window = Observation("app", controls=[Control(str(number), "button", f"Key {number}") for number in range(1, 71)])
    tasks, replies = [Task("Which is 70?", ("70",))], [chat_reply(("pick", {"ref": "c70"}))]
    short, whole = (Questioner(None, RULES, form(window), tasks, replies).score(None) for form in (compact, full))
    assert (short["score"], short["offered"], short["invalid_keys"]) == (0, 0, 1)
    assert (whole["score"], whole["offered"], whole["invalid_keys"]) == (1, 1, 0)


def test_tasks_that_got_no_usable_answer_count_as_wrong():
    sample = SAMPLES[0]
    replies = [chat_reply(text="c1"), chat_reply(("pick", "{"))]
    figures = Questioner(None, RULES, full(sample.window), sample.tasks, replies).score("")
    assert figures == {"score": 0, "offered": 1, "invalid_keys": 2}  # and no count of tokens, since one is missing


@pytest.mark.parametrize("change", [{"window": "other"}, {"controls": ["none"]}, {"controls": "/org"}])
def test_a_task_that_no_form_could_answer_is_refused(tmp_path, change):
    shutil.copy(SCENARIO.data.with_name("windows.jsonl"), tmp_path)
    task = json.loads(SCENARIO.data.read_text(encoding="utf-8").partition("\n")[0])
    (tmp_path / "tasks.jsonl").write_text(json.dumps(task | change))
    with pytest.raises(DataError, match="has no window"):
        read_samples(tmp_path / "tasks.jsonl")


def test_a_model_that_knows_every_answer_loses_only_the_password_field(project, chat_server):
    right = {}
    for sample in SAMPLES:
        for form in (compact(sample.window), full(sample.window)):
            for task in sample.tasks:
                references = [ref for ref, id in form.ids.items() if id in task.controls]
                right[f"{form.text}\n\n{task.question}"] = [*references, "c1"][0]
    chat_server.respond = lambda asked: chat_reply(("pick", {"ref": right[asked["messages"][1]["content"]]}))
    project.use_benchmarks(cassettes=False)
    project.use_chat(chat_server)
    run = project.run(*AGAINST_FULL, "--model=llm", "--s1a-http=live")
    short, whole = run.row("llm", variant="compact"), run.row("llm", variant="full")
    assert (whole["score"], whole["n"], whole["steps"]) == (1, 15, 3)
    assert short["score"] == short["metrics"]["offered"] == pytest.approx(44 / 45)


def test_the_recording_replays_without_a_key_and_gives_the_figures_in_the_docs(project):
    project.use_benchmarks()
    run = project.run(*AGAINST_FULL, "--model=llm", "--s1a-http=replay")
    assert run.outcomes["passed"] == 30
    page = (REPOSITORY / "docs/desktop.md").read_text(encoding="utf-8")
    for row in run.rows:
        assert (row["source"], row["answered_by"]) == ("stand-in", "HuggingFaceTB/SmolLM3-3B")
        score, (low, high), tokens = row["score"], row["score_ci95"], row["metrics"]["prompt_tokens"]
        assert f"| {row['variant']} | {score * 45:.0f} | {score:.2f} [{low:.2f}, {high:.2f}] | {tokens:.0f} |" in page
    [check] = run.json["gate"]
    difference, (low, high) = check["value"] - check["baseline"], check["difference_ci95"]
    assert f"{difference:+.2f} [{low:+.2f}, {high:+.2f}]".replace("-", "−") in page
    assert f"the gate says `{check['verdict']}`" in page
