"""The desktop scenario on a real calculator, and on a form that stands in for the user's application."""

import os
import shlex
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from benchmarks.desktop.calculator import draw_sum
from benchmarks.desktop.environment import offers, shows
from pytest_s1a import Control, Inspector, Observation, Window
from tests.desktop.desktops import FORM, needs_desktop, running_with, users_session
from tests.servers import acting, picking


@pytest.fixture
def run(project):
    project.use_benchmarks(cassettes=False)

    def run_desktop(*args, **settings):
        assignments = [f"--s1a-set={key}={value}" for key, value in settings.items()]
        return project.run("benchmarks/desktop", "--s1a-episodes=1", *args, *assignments)

    return run_desktop


def in_turn(*keys):
    return picking(lambda state, question: keys[len(state["pressed"])])


def test_every_sum_is_right_and_fits_the_budget():
    sums = [draw_sum(seed) for seed in range(300)]
    for expression, result in sums:
        assert eval(expression) == result >= 100
        assert len(expression.replace(" ", "")) == 7
    assert len(set(sums[:10])) == 10


@pytest.mark.parametrize(
    ("text", "expected", "found"),
    [
        ("Total: 87.", "87", True),
        ("order A-87", "87", True),
        ("保存しました", "保存", True),
        ("All\n  saved (3)", "All saved (3)", True),
        *((text, "87", False) for text in ("187", "870", "-87", "0.87", ".87", "87.5", "1,87")),
        ("Unsaved", "saved", False),
    ],
)
def test_the_expected_text_must_stand_whole(text, expected, found):
    assert shows(Observation("app", text=text), expected) is found


def test_each_pressable_control_is_offered_once_and_its_label_earns_nothing():
    buttons = [Control(str(n), "button", label, actions=["press"]) for n, label in enumerate(["OK", "OK", "", "7"])]
    others = [Control("off", "button", "Off", enabled=False, actions=["press"]), Control("field", "textbox", "Name")]
    window = Observation("app", controls=buttons + others)
    assert list(offers(Inspector().inspect(window))) == [
        "press OK (c1)",
        "press OK (c2)",
        "press button (c3)",
        "press 7",
    ]
    assert not shows(window, "7")


@needs_desktop
def test_the_rule_scores_and_random_does_not(run):
    result = run("--model=rule,random", "--s1a-frames")
    assert (result.ret, result.row("rule")["score"], result.row("random")["score"]) == (0, 1, 0)
    episode = next(episode for episode in result.episodes if episode.model == "rule")
    displays = [step.state["window"]["controls"][0]["value"] for step in episode.trajectory]
    assert displays == ["0", "9", "94", "94", "8", "752", "6", "63", "815"]
    assert [frame[:22] for frame in episode.frames] == ["data:image/png;base64,"] * 10


@needs_desktop
def test_an_early_done_scores_nothing_in_either_arm(run, project, jev_server, chat_server):
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    jev_server.respond, chat_server.respond = in_turn("done"), acting(lambda view: "done")
    result = run("--model=jev,llm")
    assert [(episode.status, episode.steps, episode.score) for episode in result.episodes] == [("done", 1, 0)] * 2


@needs_desktop
def test_a_recording_replays_on_a_new_calculator(run, project, jev_server):
    project.use_jev(jev_server)
    jev_server.respond = in_turn("press 1", "press 1", "press MS", "press *", "press =", "abstain")
    recorded = run("--model=jev")
    assert jev_server.requests[2]["state"]["window"]["controls"][0]["value"] == "11"  # neither press was lost
    project.go_offline()
    replayed = run("--model=jev", "--s1a-http=replay")
    assert (replayed.ret, replayed.row("jev")["source"], len(jev_server.requests)) == (0, "replay", 6)
    assert replayed.episodes[0].trajectory == recorded.episodes[0].trajectory


@needs_desktop
def test_a_calculator_that_closes_fails_with_one_line_and_leaves_nothing(run, project, jev_server, monkeypatch):
    with tempfile.TemporaryDirectory() as scratch:
        monkeypatch.setattr(tempfile, "tempdir", scratch)

        def close_it(state, question):
            (ours,) = [pid for pid in running_with(scratch) if Path(f"/proc/{pid}/comm").read_text() == "galculator\n"]
            os.kill(ours, signal.SIGKILL)
            return "press 1"

        project.use_jev(jev_server)
        jev_server.respond = picking(close_it)
        result = run("--model=jev")
        assert result.ret == 1
        assert result.episodes[0].error == "The window of galculator has closed. Open it again, then retry."
        assert "Traceback" not in result.text and "Gone" not in result.text
        assert not running_with(scratch)


@needs_desktop
@pytest.mark.parametrize(
    ("present", "line"), [([], "galculator isn't installed"), (["galculator", "Xvfb"], "need dbus-daemon")]
)
def test_a_missing_part_skips_with_one_line(run, project, tmp_path, present, line):
    for program in present:
        (tmp_path / program).symlink_to(shutil.which(program))
    project.setenv("PATH", str(tmp_path))
    result = run("--model=rule", "--s1a-episodes=3")
    assert result.outcomes == {"skipped": 3}
    assert result.text.count(line) == 1 and "Traceback" not in result.text


@needs_desktop
def test_a_running_application_is_pressed_only_with_execute(run, project, jev_server, monkeypatch):
    project.use_jev(jev_server)
    jev_server.respond = in_turn("press Save", "done")
    task = {"app": "orders", "goal": "Save the form.", "expect": "Saved"}
    with users_session(monkeypatch) as session:
        session.open("orders")
        with Window.attach("orders") as window:
            before = window.read()
            dry = run("--model=jev,rule", **task)
            assert window.read() == before
        assert [step.key for step in dry.episodes[0].trajectory] == ["press Save"]
        assert dry.outcomes == {"passed": 1, "skipped": 1} and "nothing was pressed" in dry.text

        assert "would share one running window" in run("--model=jev,random", **task, execute="on").text
        assert run("--model=jev", **task, execute="on").row("jev")["score"] == 1
        again = run("--model=jev", **task, execute="on")
        assert again.ret != 0 and "before anything is pressed" in again.text
    assert not any(b"quince" in body for body in jev_server.bodies)
    assert not (project.path / "cassettes").exists()


@needs_desktop
def test_a_launched_application_starts_afresh_in_every_episode(run, project, jev_server):
    project.use_jev(jev_server)
    jev_server.respond = in_turn("press Save", "done")
    task = {"command": shlex.join([*FORM, "orders"]), "goal": "Save the form.", "expect": "Saved", "execute": "on"}
    assert run("--model=jev", "--s1a-episodes=2", **task).row("jev")["samples"] == {"0": 1, "1": 1}


def test_an_incomplete_task_is_refused(run):
    result = run(app="orders", goal="Save the form.")
    assert result.ret != 0 and "needs the settings goal and expect" in result.text
