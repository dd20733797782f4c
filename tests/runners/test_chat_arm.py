import json

import pytest

from pytest_s1a.integrations.openjiuwen import jiuwen  # noqa: F401  (before the inner tests import openJiuwen themselves)
from tests.environments import LADDER, ladder_with
from tests.project import PARITY, parity_of
from tests.servers import Raw, acting, chat_reply, last_view, picking

UP = ("act", {"key": "up"})


@pytest.fixture
def ladder(project, chat_server):
    project.write("test_ladder.py", LADDER)
    project.use_chat(chat_server)
    return project


def test_both_arms_stand_side_by_side_live_and_in_replay(project, jev_server, chat_server):
    project.write("test_parity.py", PARITY)
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    project.add_model("jev", usd_per_million_input=0.5)
    project.add_model("llm", usd_per_million_input=2, usd_per_million_output=10)
    jev_server.respond, chat_server.respond = picking(parity_of), acting(lambda view: "odd")
    live = project.run("--model=jev,llm")
    project.go_offline()
    replay = project.run("--model=jev,llm")

    assert len(jev_server.requests) == len(chat_server.requests) == 20
    for run, source in ((live, "live"), (replay, "replay")):
        jev, llm = run.row("jev"), run.row("llm")
        assert (jev["source"], llm["source"], llm["answered_by"]) == (source, source, "loopback-chat")
        assert jev["score"] == 1 and 0 < llm["score"] < 1
        assert (jev["cost_usd"], llm["cost_usd"]) == pytest.approx((100 * 0.5e-6, 1000 * 2e-6 + 20 * 10e-6))
        assert all(heading in run.text for heading in ("score diff", "speed-up", "cost ratio"))
    assert replay.row("llm")["samples"] == live.row("llm")["samples"]


def test_both_arms_get_the_same_rules_views_tools_rails_and_budget(project, jev_server, chat_server):
    rail = """
    async def after_model_call(self, ctx):
        import json
        messages, tools = ctx.inputs.messages, ctx.inputs.tools
        seen = [messages[0].content, messages[-1].content, [tool.model_dump() for tool in tools]]
        with open("seen.jsonl", "a") as file:
            print(json.dumps(seen), file=file)
"""
    project.write("test_ladder.py", ladder_with(rails=rail))
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    jev_server.respond = picking(lambda state, question: "down" if state["rung"] else "up")
    chat_server.respond = acting(lambda view: "down" if view["state"]["rung"] else "up")
    jev, llm = project.run("--model=jev,llm").episodes

    seen = [json.loads(line) for line in (project.path / "seen.jsonl").read_text().splitlines()]
    assert len(seen) == 12 and seen[:6] == seen[6:]
    assert [tool["name"] for tool in seen[0][2]] == ["observe", "act"]
    assert (jev.status, jev.steps) == (llm.status, llm.steps) == ("budget", 6)
    for asked, chatted in zip(jev_server.requests, chat_server.requests, strict=True):
        question = asked["questions"]["act"]
        assert last_view(chatted) == {"state": asked["state"], "options": question["criteria"]}
        assert chatted["messages"][0]["content"].startswith(question["instructions"])
    assert len(chat_server.requests[-1]["messages"]) == 12  # the chat arm's transcript is never capped


def test_the_lean_agent_sends_what_a_stock_one_sends(ladder, chat_server):
    """With a rail, openJiuwen's telemetry and sessions are left as they are."""
    (lean,) = ladder.run("--model=llm", "--s1a-http=live").episodes
    ladder.write("test_ladder.py", ladder_with(rails="\n    async def before_model_call(self, ctx): pass"))
    (stock,) = ladder.run("--model=llm", "--s1a-http=live").episodes
    assert len(chat_server.bodies) == 12 and chat_server.bodies[:6] == chat_server.bodies[6:]
    assert lean.trajectory == stock.trajectory and lean.log == ""


@pytest.mark.parametrize(
    ("reply", "status", "steps", "calls", "counts"),
    [
        (chat_reply(text="I would climb."), "blocked", 0, 1, {}),
        (chat_reply(("act", "key: up")), "budget", 0, 16, {"invalid_calls": 16}),
        (chat_reply(("act", '{"key": "up"')), "done", 3, 3, {}),
        (chat_reply(("jump", {})), "budget", 0, 16, {"invalid_calls": 16}),
        (chat_reply(("act", {"key": "sideways"})), "budget", 0, 16, {"invalid_keys": 16}),
        (chat_reply(("act", {"key": ["up"]})), "budget", 0, 16, {"invalid_keys": 16}),
        (chat_reply(("observe", {})), "budget", 0, 16, {}),
        (chat_reply(UP, UP), "done", 3, 3, {"invalid_calls": 2}),
    ],
    ids=["prose", "malformed", "repaired", "unknown tool", "unoffered", "not text", "observes for ever", "two at once"],
)
def test_an_unruly_chat_model_gets_a_bounded_episode(ladder, chat_server, reply, status, steps, calls, counts):
    chat_server.respond = lambda request: reply
    (episode,) = ladder.run("--model=llm").episodes
    assert (episode.status, episode.steps, len(episode.calls), len(chat_server.requests)) == (
        status,
        steps,
        calls,
        calls,
    )
    assert episode.metrics == {"invalid_keys": 0, "invalid_calls": 0, **counts}
    assert episode.finished or (episode.notes and episode.trajectory[-1].key is None)


def test_an_unoffered_key_is_answered_with_the_options(ladder, chat_server):
    chat_server.respond = acting(lambda view: "up" if "error" in view or view["state"]["rung"] else "sideways")
    (episode,) = ladder.run("--model=llm").episodes
    assert list(last_view(chat_server.requests[1])["options"]) == ["wait", "up", "down"]
    assert (episode.finished, episode.steps, episode.metrics["invalid_keys"]) == (True, 3, 1)


@pytest.mark.parametrize(
    ("usage", "tokens", "cost"),
    [
        ({}, (None, None, None), None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, (None, None, None), None),
        ({"prompt_tokens": 10}, (10, None, None), None),
        ({"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.25}, (10, None, 1), 0.25),
        (
            {"prompt_tokens": 10, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 4}},
            (10, 4, 1),
            26e-6,
        ),
    ],
)
def test_the_ledger_holds_the_usage_as_reported(ladder, chat_server, usage, tokens, cost):
    ladder.add_model("llm", usd_per_million_input=2, usd_per_million_cached_input=1, usd_per_million_output=10)
    chat_server.respond = lambda request: chat_reply(UP, usage=usage)
    run = ladder.run("--model=llm", "--s1a-max-steps=1")
    (call,) = run.episodes[0].calls
    assert (call.input_tokens, call.cached_tokens, call.output_tokens) == tokens
    assert run.row("llm")["cost_usd"] == pytest.approx(cost)


def test_a_rate_limit_is_retried_within_bounds_and_a_cassette_miss_is_not(ladder, chat_server):
    limited = Raw(429, {"error": {"message": "slow down"}}, {"retry-after": "0"})
    chat_server.respond = lambda request: limited
    (episode,) = ladder.run("--model=llm").episodes
    assert len(episode.calls) == 3 and episode.error_kind == "model" and "slow down" in episode.error

    replies = iter([limited])
    chat_server.respond = lambda request: next(replies, chat_reply(UP))
    assert [call.error is None for call in ladder.run("--model=llm").episodes[0].calls] == [False, True, True, True]

    sent = len(chat_server.requests)
    ladder.write("test_ladder.py", LADDER.replace("Climb.", "Climb high."))
    (missed,) = ladder.run("--model=llm").episodes
    assert (missed.error_kind, missed.calls, len(chat_server.requests)) == ("harness", (), sent)


@pytest.mark.parametrize("body", ["<html>Bad gateway</html>", {"choices": []}, {"error": {"message": "overloaded"}}])
def test_a_reply_without_a_message_is_a_model_error(ladder, chat_server, body):
    chat_server.respond = lambda request: Raw(200, body)
    assert ladder.run("--model=llm").episodes[0].error_kind == "model"


def test_without_a_key_it_says_what_to_set(project):
    project.write("test_parity.py", PARITY)
    run = project.run("--model=llm")
    assert run.ret == 1 and run.outcomes == {"errors": 1}
    assert "OPENAI_API_KEY" in run.text and "S1A_CHAT_MODEL" in run.text and "Traceback" not in run.text
