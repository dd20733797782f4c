"""Whole episodes, through the real agent."""

import base64
import contextlib
import json
import os
import signal
import threading

import psutil
import pytest

from pytest_s1a import WebTask
from pytest_s1a.core.errors import NotApplicable
from pytest_s1a.recording import runtime
from tests.browser.browsing import answering_heads, calling_tools, descendants, play, script, task_at
from tests.servers import chat_reply

COUNTER = "<p id=out>Clicks: </p><button onclick='out.append(1)'>Add</button><button>Idle</button>"
FORM = """<input id=a aria-label=From><input id=b aria-label=To><p id=out></p>
    <button onclick="out.append('.')">Agree</button><button onclick="out.append(a.value + '>' + b.value)">Go</button>"""
PARTS = ["model_seconds", "page_seconds", "action_seconds", "value_wait_seconds", "other_seconds"]


def writing_field_names(request):
    return chat_reply(text=json.loads(request["messages"][-1]["content"])["field"].split('"')[1].lower())


def purposes(episode):
    return [call.purpose for call in episode.calls]


def test_the_trajectory_the_frames_and_the_budget(site):
    task = task_at(site(COUNTER), "Clicks: 11")
    episode = play(task, script(*[("click", "Add")] * 3), max_steps=2, frames=True)
    assert (episode.status, episode.score, episode.steps) == ("budget", 1, 2)
    assert [(s.key, s.note, s.score) for s in episode.trajectory] == [
        ("click", 'click button "Add"', n) for n in (0, 1)
    ]
    assert episode.trajectory[1].state["actions"] == [{"action": 'click button "Add"', "changed": True}]
    assert len(episode.frames) == 3
    assert base64.b64decode(episode.frames[0].removeprefix("data:image/jpeg;base64,")).startswith(b"\xff\xd8")


def test_a_page_with_more_targets_than_a_question_may_have(site, jev_server):
    fields = "".join(f"<input aria-label=F{n} style='width:30px'>" for n in range(260))
    jev_server.respond = answering_heads(script(("type", "F100", "b")))
    episode = play(task_at(site(fields), values=["a", "b"]), jev=jev_server)
    assert [len(question["criteria"]) for question in jev_server.requests[0]["questions"].values()][1:] == [250, 255]
    assert episode.trajectory[1].state["controls"][100]["value"] == "b"
    assert (episode.steps, episode.metrics["omitted_controls"], episode.metrics["omitted_options"]) == (2, 20, 490)
    assert "controls and options were left out" in episode.notes[0]


def test_three_actions_without_effect_block_the_episode(site):
    episode = play(task_at(site(COUNTER)), script(*[("click", "Idle")] * 9))
    assert (episode.status, episode.steps) == ("blocked", 3)
    assert episode.trajectory[-1].note.endswith("blocked: 3 actions without effect")


def test_wait_asks_once_and_blocks_when_nothing_comes(site):
    page = "<button onclick=\"this.append('…'); setTimeout(() => this.replaceWith('Ready'), 2000)\">Start</button>"
    episode = play(task_at(site(page), "Ready"), script(("click", "Start"), *[("wait",)] * 5))
    assert (episode.status, episode.score) == ("blocked", 1)
    assert len(episode.calls) == episode.steps <= 3
    assert episode.trajectory[-1].note == "blocked: waiting changed nothing"


def test_prefetch_hides_the_wait_for_values_and_the_profile_adds_up(site, jev_server, chat_server):
    """The chat server is held until the decision model has been asked, so the order is tested and no clock."""
    task, both_asked = task_at(site(FORM), "from>"), threading.Barrier(3, timeout=60)
    heads = answering_heads(script(("click", "Agree"), ("type", "From"), ("click", "Go")))

    def decide(request):
        if len(jev_server.requests) == 1:
            both_asked.wait()
        return heads(request)

    def write(request):
        both_asked.wait()
        return writing_field_names(request)

    jev_server.respond, chat_server.respond = decide, write
    episode = play(task, jev=jev_server, chat=chat_server)
    assert episode.score == 1
    assert [(call.step, call.waited) for call in episode.calls if call.purpose == "value"] == [(0, 0), (0, 0)]

    assert sum(episode.metrics[part] for part in PARTS) == pytest.approx(episode.seconds)
    assert min(episode.metrics[part] for part in PARTS) >= 0
    ends = [0, *(step["at"] for step in episode.timeline)]
    for step, start in zip(episode.timeline, ends, strict=False):
        assert sum(step[part] for part in PARTS) == pytest.approx(step["at"] - start)


def test_without_prefetch_a_value_is_waited_for(site, jev_server, chat_server):
    jev_server.respond = answering_heads(script(("type", "To"), ("click", "Go")))
    chat_server.respond, chat_server.delay = writing_field_names, 0.5
    episode = play(task_at(site(FORM), ">to"), jev=jev_server, chat=chat_server, prefetch=False)
    assert (episode.score, purposes(episode)) == (1, ["decision", "value", "decision", "decision"])
    assert episode.timeline[0]["value_wait_seconds"] >= 0.5
    decisions = [call.waited for call in episode.calls if call.role == "decision"]
    assert episode.metrics["model_seconds"] == pytest.approx(sum(decisions))


def test_goal_values_are_taken_once_and_the_answer_comes_from_the_whole_page(site, jev_server, chat_server):
    async def verify(page, answer):
        return answer == "It costs $9." and "Bern>Chur" in await page.inner_text("body")

    jev_server.respond = answering_heads(script(("type", "From", "Bern"), ("type", "To", "Chur"), ("click", "Go")))
    replies = iter(['- Bern\n\n"Chur"\n', "It costs $9."])
    chat_server.respond = lambda request: chat_reply(text=next(replies))
    url = site(FORM + "<p style='margin-top:2000px'>Fare $9</p>")
    episode = play(WebTask(url, "Bern to Chur.", verify), jev=jev_server, chat=chat_server, goal_values=True)
    assert (episode.score, purposes(episode)) == (1, ["value", *["decision"] * 4, "answer"])
    assert b"Fare $9" in chat_server.bodies[1]
    assert b"Fare $9" not in b"".join(jev_server.bodies)


def test_without_a_chat_model_only_an_unlisted_value_is_a_reason_to_stop(site, jev_server):
    jev_server.respond = answering_heads(script(("type", "From", "Bern"), ("click", "Go")))
    episode = play(task_at(site(FORM), "Bern>", values=["Bern"], wants_answer=True), jev=jev_server)
    assert (episode.status, episode.score) == ("done", 1)
    jev_server.respond = answering_heads(script(("type", "From")))
    with pytest.raises(NotApplicable, match="needs a chat model"):
        play(task_at(site(FORM)), jev=jev_server)


def test_an_unsure_target_is_escalated_and_an_unused_head_is_not(site, jev_server, chat_server):
    jev_server.respond = answering_heads(script(("click", "Idle")), top=lambda name: 0.6 if name == "click" else 0.9)
    chat_server.respond = calling_tools(script(("click", "Add")))
    task = task_at(site(COUNTER), "Clicks: 1")
    episode = play(task, jev=jev_server, chat=chat_server, jev_settings={"escalate_below": 0.8})
    assert (episode.score, purposes(episode)) == (1, ["decision", "escalation", "decision"])
    assert [step.by for step in episode.trajectory] == ["chat", "decision"]


def test_the_chat_arm_is_told_of_bad_calls_and_may_end_in_text(site, chat_server):
    async def verify(page, answer):
        return answer == "One click." and await page.inner_text("#out") == "Clicks: 1"

    add = ("click", {"target": "c1"})
    bad = [("click", {"target": "c9"}), ("type", {"target": "c1", "text": "x"}), ("scroll_down", {}), ("select", {})]
    replies = iter([chat_reply(*bad), chat_reply(add, add), chat_reply(text="One click.")])
    chat_server.respond = lambda request: next(replies)
    episode = play(WebTask(site(COUNTER), "Add one.", verify), chat=chat_server)
    assert (episode.status, episode.score, episode.steps, episode.notes) == ("done", 1, 2, ())
    assert (episode.metrics["invalid_calls"], episode.metrics["invalid_keys"]) == (1, 4)
    assert b"not the id of a listed control" in chat_server.bodies[1]


def test_rethink_withholds_an_action_and_brings_a_plan(site, jev_server, chat_server):
    def stubborn(state):
        return "done" if "Clicks: 1" in state["text"] else ("click", "c1" if "plan" in state else "c2")

    jev_server.respond = answering_heads(stubborn)
    chat_server.respond = lambda request: chat_reply(text="Try Add.")
    episode = play(task_at(site(COUNTER), "Clicks: 1"), jev=jev_server, chat=chat_server, rethink=True, stall_after=2)
    assert (episode.status, episode.score) == ("done", 1)
    assert episode.trajectory[1].note.endswith("rethink: stalled; withheld click c2; plan: Try Add.")
    assert list(jev_server.requests[2]["questions"]) == ["operation"]  # one of two buttons is left


def test_a_rail_that_withholds_the_page_binds_the_decision_model(site, jev_server):
    from pytest_s1a.integrations.openjiuwen.jiuwen import AgentRail, ToolMessage

    class Censor(AgentRail):
        async def after_tool_call(self, ctx):
            ctx.inputs.tool_msg = ToolMessage(content="Withheld.", tool_call_id=ctx.inputs.tool_call.id)

    jev_server.respond = answering_heads(script(*[("click", "Add")] * 5))
    episode = play(task_at(site(COUNTER)), jev=jev_server, rails=[Censor()])
    assert (episode.status, len(jev_server.requests)) == ("blocked", 1)


def test_secrets_reach_neither_a_model_nor_the_trajectory(site, jev_server, chat_server):
    url = site(
        """<p>Your token: abc123xyz</p><form action=/in><input type=password name=w aria-label=Word></form>""",
        **{"in": "<script>document.write('You sent ' + new URLSearchParams(location.search).get('w'))</script>"},
    )
    jev_server.respond = answering_heads(script(("type", "Word"), ("enter", "Word")))
    chat_server.respond = lambda request: chat_reply(text="open sesame!")
    episode = play(task_at(url, "You sent open sesame!", wants_answer=True), jev=jev_server, chat=chat_server)
    assert episode.score == 1
    assert episode.trajectory[-1].state["text"] == "You sent [redacted]"
    everything = b"".join(jev_server.bodies + chat_server.bodies).decode() + json.dumps(episode.to_json())
    assert "sesame" not in everything
    assert "abc123xyz" not in everything


def test_a_secret_in_the_goal_is_masked_in_the_trajectory(site):
    task = task_at(site("<input aria-label=PIN>"), goal="Enter 90817.", values=["90817"])
    assert "90817" not in json.dumps(play(task, script(("type", "PIN", "90817"))).to_json())


def test_a_hung_page_ends_at_the_timeout(site):
    async def verify(page, answer):
        return 0

    url = site("<button onclick='for (;;);'>Hang</button>")
    assert play(WebTask(url, "Go.", verify), script(("click", "Hang")), timeout=2).status == "timeout"


@pytest.mark.parametrize(
    ("score", "rule", "error"),
    [
        ("1", script(), "verify must return a finite number or None, not a str."),
        (1, lambda state: ("click", "c9"), 'the rule chose "click c9", which isn\'t offered'),
    ],
)
def test_an_authors_mistake_is_a_harness_error(site, score, rule, error):
    episode = play(WebTask(site(COUNTER), "Go.", lambda page, answer: score), rule)
    assert (episode.error_kind, episode.score) == ("harness", 0)
    assert episode.error.startswith(error)


def test_a_start_page_that_is_down_is_one_line(jev_server):
    jev_server.close()
    episode = play(task_at(jev_server.origin), script())
    assert episode.error == "The start page didn't load (ERR_CONNECTION_REFUSED). Check its address and its server."


@pytest.mark.parametrize("victim", ["--type=renderer", "--remote-debugging-pipe"], ids=["tab", "browser"])
def test_a_crash_is_a_clear_error_and_leaves_no_process(site, victim):
    url, started = site(COUNTER), {}

    def crash(state):
        started.update({pid: line for pid, line in descendants().items() if "chrom" in line or "playwright" in line})
        for pid, line in started.items():
            if victim in line and line.count("--type=") == victim.count("--type="):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        return ("click", "c1")

    episode = play(task_at(url), crash)
    assert (episode.status, episode.error_kind) == ("error", "harness")
    assert episode.error == "Chromium crashed or was closed. The next episode starts it again."
    assert play(task_at(url, "Clicks: 1"), script(("click", "Add"))).score == 1

    family = descendants().keys() | started.keys()
    processes = [p for p in psutil.process_iter(["name"]) if p.pid in family]
    ours = [p for p in processes if p.pid in started or "chrom" in (p.info["name"] or "")]
    runtime.shut_down()
    _, alive = psutil.wait_procs(ours, timeout=10)
    assert [p for p in psutil.process_iter(["status"]) if p in alive and p.info["status"] != psutil.STATUS_ZOMBIE] == []
