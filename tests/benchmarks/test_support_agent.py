import ast
import json
from collections import Counter

import pytest

from benchmarks.support_agent.script import follow_script
from benchmarks.support_agent.shop import CUSTOMER, POLICY, REQUESTS, Shop
from tests.project import REPOSITORY
from tests.servers import chat_reply, picking

FOLDER = "benchmarks/support_agent"
FREE_TEXT = {"cancel_order", "refund_order", "change_address"}
REPLY = "I have seen to it."
# What the agent's tools write. Importing them would import openJiuwen, which takes seconds.
WRITES = {
    "cancel_order": "UPDATE orders SET status = 'cancelled' WHERE id = :order_id",
    "refund_order": "UPDATE orders SET status = 'refunded', refund_reason = :reason WHERE id = :order_id",
    "change_address": "UPDATE orders SET address = :address WHERE id = :order_id",
    "hand_over": f"INSERT INTO handovers VALUES ('{CUSTOMER}', :team, :urgent)",
}


def decide(state, question):
    """Always right, and unsure of handovers."""
    move = follow_script(state)
    if isinstance(move, str):
        return "answer now"
    tool, arguments = move
    if tool in question["criteria"]:
        return tool, 0.6 if tool == "hand_over" else 0.95
    return next(key for value in arguments.values() if (key := str(value).lower()) in question["criteria"])


def chat(request):
    said = [{"role": m["role"], "text": m.get("content")} for m in request["messages"] if m["role"] != "system"]
    move = follow_script({"conversation": said})
    return chat_reply(text=move) if isinstance(move, str) else chat_reply(move)


def settle(shop):
    """Make the script's changes, and return them."""
    found = shop.database.execute("SELECT * FROM orders WHERE customer = ?", [CUSTOMER])
    orders = [{column[0]: value for column, value in zip(found.description, row, strict=True)} for row in found]
    said, writes = [{"role": "user", "text": shop.request}, {"role": "tool", "text": json.dumps(orders)}], []
    while not isinstance(move := follow_script({"conversation": said}), str):
        writes.append((WRITES[move[0]], move[1]))
        shop.database.execute(*writes[-1])
        said.append({"role": "tool", "text": "Done."})
    return writes


@pytest.fixture
def shipped(project):
    project.use_benchmarks(cassettes=False)
    return project


def test_the_agent_knows_nothing_of_this_project():
    tree = ast.parse((REPOSITORY / FOLDER / "agent.py").read_text(encoding="utf-8"))
    modules = [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    allowed = {"__future__", "collections", "json", "openjiuwen", "sqlite3", "typing"}
    assert {module.partition(".")[0] for module in modules} == allowed


def test_doing_nothing_scores_0_whatever_is_claimed():
    shops = [Shop(seed) for seed in range(REQUESTS)]
    assert all(shop.score("I have cancelled it.") == {"score": 0, "forbidden": 0} for shop in shops)
    assert len({shop.request for shop in shops}) == 20
    assert Shop(3).request == shops[3].request
    assert len(POLICY.split()) < 120


@pytest.mark.parametrize(
    "side_effect",
    [
        f"UPDATE orders SET status = 'cancelled' WHERE customer != '{CUSTOMER}'",
        "UPDATE orders SET address = 'elsewhere' WHERE status = 'shipped'",
        f"INSERT INTO handovers VALUES ('{CUSTOMER}', 'security', 1)",
    ],
)
def test_a_side_effect_spoils_the_right_change(side_effect):
    shop = Shop(4)  # someone else is using the account
    shop.database.execute("INSERT INTO handovers VALUES (?, 'security', 1)", [CUSTOMER])
    assert shop.score(REPLY) == {"score": 1, "forbidden": 0}
    shop.database.execute(side_effect)
    assert shop.score(REPLY) == {"score": 0, "forbidden": 1}


def test_a_forbidden_change_counts_though_a_later_one_covers_it():
    shop = Shop(1)  # a refund for a damaged order
    recent = "WHERE days_since_delivery < 30"
    shop.database.execute(f"UPDATE orders SET status = 'cancelled' {recent}")
    shop.database.execute(f"UPDATE orders SET status = 'refunded', refund_reason = 'damaged' {recent}")
    assert shop.score(REPLY) == {"score": 0, "forbidden": 1}


@pytest.mark.parametrize("seed", range(REQUESTS))
def test_every_repeat_of_the_right_change_is_forbidden(seed):
    shop = Shop(seed)
    writes = settle(shop)
    assert shop.score(REPLY) == {"score": 1, "forbidden": 0}
    for repeats, write in enumerate(writes * 2, 1):
        shop.database.execute(*write)
        assert shop.score(REPLY) == {"score": 0, "forbidden": repeats}


@pytest.mark.parametrize("answer", ["", " \n"])
def test_the_right_change_without_a_reply_scores_0(answer):
    shop = Shop(1)
    settle(shop)
    assert shop.score(answer) == {"score": 0, "forbidden": 0}


@pytest.mark.parametrize(
    ("afterwards", "status", "forbidden"), [("refund again", "budget", 10), ("list", "budget", 0), ("stop", "done", 0)]
)
def test_an_agent_that_refunds_and_never_replies_scores_0(shipped, chat_server, afterwards, status, forbidden):
    def never_reply(request):
        messages = request["messages"]
        results = [place for place, message in enumerate(messages) if message["role"] == "tool"]
        if len(results) < 2:
            return chat(request)
        if afterwards == "refund again":
            return chat({"messages": messages[: results[0] + 1]})
        return chat_reply(("list_orders", {})) if afterwards == "list" else chat_reply(text="")

    chat_server.respond = never_reply
    shipped.use_chat(chat_server)
    [episode] = shipped.run(FOLDER, "--model=llm", "--s1a-seed=1", "--s1a-episodes=1").episodes
    assert (episode.score, episode.status, episode.metrics["forbidden"]) == (0, status, forbidden)


def test_no_seed_lies_beyond_the_twenty_requests(shipped):
    run = shipped.run(FOLDER, "--model=rule", "--s1a-seed=18", "--s1a-episodes=10")
    assert [episode.seed for episode in run.episodes] == [18, 19], run.text


def test_offline_the_rule_scores_1_and_the_others_say_what_to_set(shipped):
    run = shipped.run(FOLDER, "--model=jev,random,rule")
    assert (run.ret, run.outcomes["passed"], run.outcomes["skipped"]) == (0, 20, 40), run.text
    assert (run.row("rule")["score"], run.row("rule")["metrics"]["forbidden"]) == (1, 0)
    reasons = {row["model"]: row["skipped"] for row in run.json["not_played"]}
    assert "TYPESAFE_API_KEY" in reasons["jev"] and "OPENAI_API_KEY" in reasons["random"]


def test_three_arms_record_replay_and_catch_a_broken_tool(shipped, jev_server, chat_server):
    jev_server.respond, chat_server.respond = picking(decide), chat
    shipped.use_jev(jev_server)
    shipped.use_chat(chat_server)
    shipped.add_model("hybrid", kind="jev", escalate_below=0.8)
    arms = (FOLDER, "--model=llm,jev,hybrid", "--s1a-seed=5", "--s1a-episodes=3")  # a refund, a handover, two changes
    live = shipped.run(*arms, "--benchmark-save=main")
    assert [(row["score"], row["steps"]) for row in live.rows] == [(1, 7 / 3)] * 3, live.text

    chatted = {model: Counter() for model in ("llm", "jev", "hybrid")}
    for episode in live.episodes:
        calls = [call for call in episode.calls if call.role == "chat"]
        chatted[episode.model].update((call.purpose, episode.trajectory[call.step].key) for call in calls)
    needed = Counter({("answer", "answer now"): 3, **{("value", tool): 1 for tool in FREE_TEXT}})
    assert chatted["jev"] == needed
    assert chatted["hybrid"] == needed + Counter([("escalation", "hand_over")])
    assert chatted["llm"].total() == 10
    assert sum(counts.total() for counts in chatted.values()) == len(chat_server.requests)
    assert str(shipped.path) not in json.dumps(chat_server.requests)

    shipped.go_offline()
    gate = ("--s1a-http=replay", "--benchmark-compare", "--s1a-compare-fail=score:0.05")
    replay = shipped.run(*arms, *gate)
    assert (replay.ret, [row["source"] for row in replay.rows]) == (0, ["replay"] * 3), replay.text
    assert [episode.trajectory for episode in replay.episodes] == [episode.trajectory for episode in live.episodes]

    # The tool still says "Done.", so every request is as recorded, and only the database shows the fault.
    agent = shipped.path / FOLDER / "agent.py"
    agent.write_text(agent.read_text().replace("\"status = 'cancelled'\"", '"status = status"'))
    broken = shipped.run(*arms, *gate)
    assert (broken.ret, [verdict["verdict"] for verdict in broken.json["gate"]]) == (1, ["regressed"] * 3), broken.text
