import pytest

from pytest_s1a.integrations.openjiuwen import jiuwen  # noqa: F401  (before the inner tests import openJiuwen themselves)
from tests.environments import LADDER, ladder_with
from tests.project import PARITY
from tests.servers import picking


def test_the_example_runs_in_an_empty_folder_and_leaves_only_its_results(project):
    project.write("test_parity.py", PARITY)
    project.write(".env", "TYPESAFE_API_KEY=must-not-load\n")
    project.write(
        "conftest.py", "import os\ndef pytest_unconfigure():\n    assert 'TYPESAFE_API_KEY' not in os.environ\n"
    )
    run = project.run_subprocess(
        "-m", "parity", "--strict-markers", "-W", "error", "-s", "-v", "-p", "no:cacheprovider"
    )
    assert run.outcomes == {"passed": 40}
    assert "test_parity[rule-seed0]" in run.text and "test_parity[random-seed19]" in run.text
    assert run.row("rule")["score"] == 1 and 0 < run.row("random")["score"] < 1
    assert run.result.errlines == [] and "WARNING" not in run.text and "INFO" not in run.text
    made = {
        name
        for name in (path.name for path in project.path.iterdir())
        if not name.startswith(("runpytest", "std", "__pycache__", ".benchmarks"))
    }
    assert made == {"test_parity.py", "conftest.py", ".env", "results"}


def test_an_episode_holds_its_steps_and_ledger(project):
    project.write("test_ladder.py", LADDER)
    rule, first = project.run("--model=rule,first").episodes
    assert (rule.status, rule.finished, rule.score, rule.steps, rule.samples) == ("done", True, 1, 3, {"0": 1})
    assert [(step.state, step.key, step.score) for step in rule.trajectory] == [
        ({"rung": rung}, "up", (rung + 1) / 3) for rung in range(3)
    ]
    assert (rule.source, rule.cost_usd, [call.step for call in rule.calls]) == ("local", 0, [0, 1, 2])
    assert (first.status, first.finished, first.steps, len(first.calls)) == ("budget", False, 6, 6)


def test_a_model_sees_the_state_and_the_options_alone(project, jev_server):
    project.write("test_ladder.py", LADDER)
    project.use_jev(jev_server)
    project.run("--model=jev", "--s1a-max-steps=1")
    question = {"type": "choice", "instructions": "Climb.", "criteria": {"wait": "stay", "up": "climb", "down": None}}
    assert jev_server.requests == [{"model": "jev-1.13.0", "state": {"rung": 0}, "questions": {"act": question}}]


def test_plain_methods_run_on_the_test_thread_and_async_ones_on_one_loop(project):
    body = """
    loops = set()
    def observe(self):
        assert threading.current_thread() is threading.main_thread()
        asyncio.run(asyncio.sleep(0))
        return super().observe()
    async def act(self, key):
        self.loops.add(asyncio.get_running_loop())
        assert len(self.loops) == 1
        super().act(key)
"""
    project.write("test_ladder.py", ladder_with(body))
    run = project.run("--model=rule", "--s1a-episodes=3")
    assert run.outcomes == {"passed": 3} and run.row("rule")["score"] == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("\n    def act(self, key): 1 / 0", "ZeroDivisionError: division by zero (test_ladder.py:"),
        ("\n    async def observe(self): raise OSError('gone')", "OSError: gone"),
        ("\n    def act(self, key): next(iter(()))", "StopIteration"),
        ("\n    def observe(self): return {}", "observe() must return a View, not dict"),
        ("\n    def observe(self): return View({1, 2}, {'up': None}, 0)", "View.state isn't JSON: it holds a set"),
        ("\n    def observe(self): return View([float('nan')], {'up': None}, 0)", "View.state isn't JSON"),
        ("\n    def observe(self): return View(0, {'left': None}, 0)", "the rule returned 'up'"),
        ("\n    def observe(self): return View(0, dict.fromkeys(map(str, range(256))), 0)", "256 options"),
        ("\n    act = None", "has no method act"),
    ],
)
def test_a_broken_environment_fails_the_test_and_is_counted(project, body, message):
    project.write("test_ladder.py", ladder_with(body))
    run = project.run("--model=rule")
    (episode,) = run.episodes
    assert run.outcomes == {"failed": 1} and run.row("rule")["errors"] == 1
    assert (episode.status, episode.error_kind) == ("error", "harness")
    assert message in episode.error and message in run.text


@pytest.mark.parametrize(
    "hang", ["def act(self, key): time.sleep(600)", "async def act(self, key): await asyncio.sleep(600)"]
)
def test_an_environment_that_hangs_times_out(project, hang):
    project.write("test_ladder.py", ladder_with(f"\n    {hang}"))
    run = project.run("--model=rule", "--s1a-timeout=0.3", "--s1a-episodes=2")
    assert [episode.status for episode in run.episodes] == ["timeout", "timeout"]


def test_an_async_method_that_holds_the_loop_costs_one_episode(project, monkeypatch):
    monkeypatch.setattr("pytest_s1a.plugin.episode_runner._GRACE_SECONDS", 0.1)
    body = """
    held = []
    async def act(self, key):
        if not self.held:
            self.held.append(threading.Event())
            self.held[0].wait()
        super().act(key)
"""
    project.write("test_ladder.py", ladder_with(body))
    stuck, after = project.run_subprocess("--model=rule", "--s1a-timeout=2", "--s1a-episodes=2").episodes
    assert "held the event loop" in stuck.error
    assert after.finished


def test_a_score_outside_its_range_is_an_error(project):
    project.write("test_ladder.py", LADDER)
    (episode,) = project.run("--model=rule", "--s1a-set=score_range=0,0.5").episodes
    assert "outside score_range" in episode.error


def test_a_scenario_without_a_rule_skips_it(project):
    project.write("test_ladder.py", LADDER.replace(', rule=lambda ladder: "up"', ""))
    run = project.run("-rs")
    assert run.outcomes == {"passed": 1, "skipped": 1} and "ladder has no rule" in run.text


def test_a_rail_can_block_an_act(project):
    rail = """
    async def before_tool_call(self, ctx):
        if ctx.inputs.tool_name == "act":
            ctx.extra["_skip_tool"] = True
            ctx.inputs.tool_result = "BLOCKED"
            ctx.inputs.tool_msg = ToolMessage(content="BLOCKED", tool_call_id=ctx.inputs.tool_call.id)
"""
    project.write("test_ladder.py", ladder_with(rails=rail))
    (episode,) = project.run("--model=rule").episodes
    assert (episode.status, episode.steps, episode.score) == ("budget", 0, 0)


def test_a_rail_that_adds_a_message_does_not_hide_the_view(project):
    rail = """
    async def before_model_call(self, ctx):
        from openjiuwen.core.foundation.llm import UserMessage
        await ctx.context.add_messages(UserMessage(content="Mind the gap."))
"""
    project.write("test_ladder.py", ladder_with(rails=rail))
    assert project.run("--model=rule").episodes[0].finished


def test_a_key_in_the_state_is_not_stored(project, jev_server):
    project.use_jev(jev_server)
    body = "\n    def observe(self): import os; return View([os.environ['TYPESAFE_API_KEY']], {'up': None}, 0)"
    project.write("test_ladder.py", ladder_with(body))
    for _ in ("live", "replay"):
        assert project.run("--model=jev", "--s1a-max-steps=1").episodes[0].trajectory[0].state == ["[key]"]
    assert not any(b"loopback-jev-key" in path.read_bytes() for path in project.path.rglob("*") if path.is_file())


def test_a_slow_pass_does_not_spill_into_the_next_episode(project):
    project.write("test_ladder.py", LADDER)
    slow_once = """
import time

class SlowOnce:
    def __init__(self, settings):
        self.delays = [3.5]

    def decide(self, state, questions):
        time.sleep(self.delays.pop() if self.delays else 0)
        return {"answers": {"act": {"choice": "up", "probabilities": {"wait": 0, "up": 1, "down": 0}}}}

def pytest_s1a_models():
    return {"slow": SlowOnce}
"""
    project.write("conftest.py", slow_once)
    run = project.run("--model=slow", "--s1a-timeout=1.5", "--s1a-episodes=2")
    assert [episode.status for episode in run.episodes] == ["timeout", "done"]


def test_what_a_rail_raises_is_not_swallowed(project):
    project.write(
        "test_ladder.py", ladder_with(rails="\n    async def before_tool_call(self, ctx): raise KeyError('x')")
    )
    (episode,) = project.run("--model=rule").episodes
    assert episode.error.startswith("KeyError") and episode.steps == 0


def test_frames_hold_a_picture_of_every_step(project):
    project.write("test_ladder.py", ladder_with("\n    def picture(self): return f'<svg>{self.rung}</svg>'"))
    assert project.run("--model=rule").episodes[0].frames == ()
    frames = project.run("--model=rule", "--s1a-frames").episodes[0].frames
    assert len(set(frames)) == 4 and all(frame.startswith("data:image/svg+xml;base64,") for frame in frames)


def test_a_live_environment_keeps_no_cassette(project, jev_server):
    project.write("test_ladder.py", ladder_with("\n    live = True"))
    project.use_jev(jev_server)
    jev_server.respond = picking(lambda state, question: "up")
    assert project.run("--model=jev").row("jev")["source"] == "live"
    offline = project.run("--model=jev,rule", "--s1a-http=replay")
    assert offline.outcomes == {"skipped": 1, "passed": 1} and "this environment is live" in offline.text
    assert not (project.path / "cassettes").exists()
