"""`s1a audit` with a hosted model on loopback."""

import json
import re

import pytest

from pytest_s1a.audit import sample
from pytest_s1a.audit.report import threshold
from tests.audit.logs.made import SAMPLES
from tests.audit.traffic import TOOLS, call, queue_of, right, routing, summaries, tickets, write_log, write_table
from tests.servers import Raw, chat_reply, picking

JEV = ("--model", "jev", "--format", "json")


@pytest.fixture
def jev(project, jev_server):
    project.use_jev(jev_server)
    project.add_model("jev", usd_per_million_input=1)
    jev_server.respond = right
    return jev_server


def test_the_answer_for_a_log(project, s1a, jev, chat_server):
    project.use_chat(chat_server)
    failed = {"request": routing(1)[0]["request"], "response": {"error": {"message": "overloaded"}}}
    log = write_log(project, [*routing(200, dollars=0.001), *summaries(50, dollars=0.006), failed])
    found = s1a("audit", log, *JEV).json
    assert (found["ok"], found["calls"], found["left_out"]) == (True, 250, {"failed": 1})
    assert found["decidable"] == pytest.approx({"calls": 0.8, "dollars": 0.4})
    # 200 calls save $0.001 each, and cost $0.0001 each, of $0.50.
    assert (found["replaceable"]["calls"], found["replaceable"]["seconds"]) == (0.8, None)
    assert found["replaceable"]["dollars"] == pytest.approx(0.36)
    assert [(site["kind"], site["escalate_below"]) for site in found["sites"]] == [("text", None), ("labels", 0)]

    text = s1a("audit", log, "--model", "jev").out
    assert text.startswith("80% of your 250 chat calls") and "jev (custom endpoint: loopback-decider)" in text
    assert len(text.splitlines()) <= 24 and "isn't accuracy" in text and "1 failed" in text
    assert (len(jev.requests), chat_server.requests) == (200, [])
    assert (project.path / "results" / ".gitignore").read_text() == "*\n"


def test_a_dry_run_needs_no_model_and_writes_nothing(project, s1a):
    log = write_log(project, routing(30) + summaries(10))
    found = s1a("audit", log, "--dry-run", *JEV).json
    assert (found["decidable"], found["replaceable"]) == ({"calls": 0.75, "dollars": None}, None)
    text = s1a("audit", log, "--dry-run").out
    assert text.startswith("75% of your 40 chat calls are decidable") and "Leave out --dry-run" in text
    assert list(project.path.iterdir()) == [log]


def test_dollars_come_from_the_log_the_settings_or_a_list(project, s1a):
    def dollars(model, calls):
        calls = [{**one, "response": {**one["response"], "model": model}} for one in calls]
        found = s1a("audit", write_log(project, calls), "--dry-run", "--format", "json").json
        return found["sites"][0]["dollars"]

    assert dollars("gpt-4o-2024-08-06", routing(10)) == pytest.approx(10 * (1000 * 2.5 + 20 * 10) / 1e6)
    assert dollars("ours", routing(10)) is None
    project.add_model("llm", model="ours", usd_per_million_input=1, usd_per_million_output=50)
    calls = routing(10)
    assert dollars("ours", calls) == pytest.approx(0.02)
    del calls[0]["response"]["usage"]
    assert dollars("ours", calls) == pytest.approx(0.018)


def test_a_wrong_tool_argument_or_a_missed_call_is_a_changed_answer(project, s1a, jev):
    def pick(state, question):
        if "assign" in question["criteria"]:
            return ("answer now", 0.7) if "password" in json.dumps(state) else ("assign", 0.99)
        return ("billing", 0.95 if queue_of(state) == "billing" else 0.6)

    jev.respond, rows = picking(pick), tickets(200)
    log = write_log(project, [call(text, ("assign", {"queue": queue}), tools=TOOLS) for text, queue in rows])
    [site] = s1a("audit", log, *JEV).json["sites"]
    billing = sum(queue == "billing" for _, queue in rows) / 200
    assert (site["kind"], site["escalate_below"]) == ("tools", 0.9)
    assert site["agreement"] == site["replaceable"]["calls"] == billing


def test_failures_are_counted_and_only_they_are_asked_again(project, s1a, jev):
    log = write_log(project, routing(200))
    jev.respond = lambda request: Raw(400, {"error": "no"}) if len(jev.requests) % 20 == 0 else right(request)
    said = s1a("audit", log, *JEV, "--write", "gate")
    assert (said.status, said.json["ok"], said.json["failures"]) == (1, False, 10)
    assert said.json["replaceable"]["calls"] == said.json["sites"][0]["agreement"] == 0.95
    assert said.json["answer"].startswith("INCOMPLETE") and not (project.path / "gate").exists()
    jev.respond = right
    assert s1a("audit", log, *JEV).json["replaceable"]["calls"] == 1 and len(jev.requests) == 210


def test_the_cost_limit_stops_it_and_the_next_run_goes_on(project, s1a, jev):
    log = write_log(project, routing(60))
    assert s1a("audit", log, *JEV, "--max-cost", "0.002", "--concurrency", "4").is_refusal(1, "--max-cost")
    assert 20 <= len(jev.requests) <= 21
    assert s1a("audit", log, *JEV).json["ok"] and len(jev.requests) == 60


def test_a_limit_draws_whole_conversations_and_a_larger_one_adds_to_them(project, s1a, jev):
    calls = [{**one, "conversation_id": f"c{n // 2}"} for n, one in enumerate(routing(120))]
    found = s1a("audit", write_log(project, calls), *JEV, "--limit", "20").json
    assert (found["calls"], found["sampled_calls"], found["sites"][0]["conversations"]) == (120, 40, 20)
    assert "sample of 20 conversations" in " ".join(found["notes"])
    s1a("audit", write_log(project, calls[::-1]), *JEV, "--limit", "30")
    assert len(jev.requests) == 60


def test_a_large_log_is_sampled_and_says_so(project, s1a, monkeypatch):
    monkeypatch.setattr(sample, "MAX_CALLS", 25)
    found = s1a("audit", write_log(project, routing(60)), "--model", "first", "--format", "json").json
    assert (found["calls"], found["sites"][0]["asked"]) == (60, 25) and "audit takes" in " ".join(found["notes"])
    assert s1a("audit", write_log(project, routing(60, conversation_id="one"))).is_refusal(1, "one conversation")


def test_with_a_chat_model_a_table_need_only_match_its_accuracy(project, s1a, jev, chat_server):
    rows = [(text, "other" if n % 10 == 0 else queue) for n, (text, queue) in enumerate(tickets(200))]
    table = write_table(project, rows)
    assert s1a("audit", table, *JEV).json["replaceable"]["calls"] == 0

    project.use_chat(chat_server)
    project.add_model("llm", usd_per_million_input=1, usd_per_million_output=0)
    chat_server.respond = lambda request: chat_reply(("answer", {"key": queue_of(request["messages"][-1])}))
    found = s1a("audit", table, *JEV, "--chat", "llm", "--concurrency", "4").json
    assert (found["sites"][0]["chat_accuracy"], found["replaceable"]["calls"], found["changed"]) == (0.9, 1, 0.1)
    assert found["replaceable"]["dollars"] == pytest.approx(0.9) and "loopback-chat's accuracy" in found["answer"]


def test_every_format_gives_the_same_figures(s1a):
    def figures(path):
        found = s1a("audit", path, "--model", "first", "--format", "json").json
        names = ("key", "kind", "calls", "asked", "agreement", "conversations")
        return found["decidable"]["calls"], sorted([site[name] for name in names] for site in found["sites"])

    # The other samples lack the schema or tool_choice that their loggers drop.
    names = (
        "pairs-chat.jsonl",
        "pairs-responses.jsonl",
        "litellm-chat.jsonl",
        "langfuse-chat.json",
        "openinference-chat.jsonl",
    )
    first, *others = (figures(SAMPLES / name) for name in names)
    assert first[0] > 0 and others == [first] * len(others)


def test_logged_text_stays_text(project, s1a, jev):
    attack = "<script>alert(1)</script>\x1b[2J"
    calls = [call(f"{text} {attack}", queue, system=f"Route {attack}") for text, queue in tickets(40)]
    calls += [call(f"money {n} {attack}", "<b>\x1b[2J", system=f"Route {attack}") for n in range(2)]
    said = s1a("audit", write_log(project, calls), "--model", "jev", "--html", "out/audit.html")
    page = (project.path / "out" / "audit.html").read_text(encoding="utf-8")
    assert "money 1 &lt;script&gt;" in page and "calls.jsonl line 42" in page and "<svg" in page
    assert not re.search("<script|<b>\\\\x1b|\x1b", page) and "\x1b" not in said.out


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--model", "jev"], 1, "TYPESAFE_API_KEY"),
        (["--model", "llm"], 2, "decision model"),
        (["--model", "embd"], 2, 'Did you mean "embed"'),
        (["--model", "first", "--chat", "jev"], 2, "chat model"),
        (["--model", "first", "--chat", "llm"], 1, "table"),
        (["--margin", "2"], 2, "0.02"),
        (["--concurrency", "0"], 2, "from 1"),
        (["--html", "calls.jsonl"], 2, "one of the logs"),
        (["--write", "."], 1, "overwrites nothing"),
        (["--write", "calls.jsonl/gate"], 1, "calls.jsonl exists"),
        (["--write", "gate", "--dry-run"], 2, "--dry-run"),
        (["missing.jsonl"], 1, "missing.jsonl"),
    ],
)
def test_refusals(project, s1a, words, status, said):
    assert s1a("audit", write_log(project, routing(20)).name, *words).is_refusal(status, said)


def test_html_taken_for_a_switch_overwrites_no_log(project, s1a):
    log = write_log(project, routing(3))
    other = project.write("other.jsonl", "kept")
    assert "would overwrite" in s1a("audit", "--html", other, log).err and other.read_text() == "kept"


def test_the_terminal_shows_each_prompt_and_every_site_with_a_remark(project, s1a, jev):
    drafts = [one for n in range(21) for one in summaries(30, system=f"Draft it for desk {n}.")]
    guarded = routing(20)
    guarded[0]["request"]["moderation"] = {"model": "omni"}
    said = " ".join(s1a("audit", write_log(project, drafts + guarded), "--dry-run").out.split())
    assert "route-ticket Route the ticket." in said and "and 13 more sites" in said
    assert "route-ticket: the proxy can't decide on a part of 1 call (moderation)." in said


@pytest.mark.parametrize(("rows", "flags"), [(60, []), (400, ["--limit=300"])])
def test_a_tables_audit_speaks_of_rows(project, s1a, jev, rows, flags):
    printed = s1a("audit", write_table(project, tickets(rows)), "--model=jev", "--html=page.html", *flags).out
    shown = re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", (project.path / "page.html").read_text(encoding="utf-8"))
    assert f"{rows} rows" in printed and re.findall(r"\b(?:call|conversation)s?\b", printed + shown) == []


@pytest.mark.parametrize(("exact", "shown"), [(0.83999, "0.84"), (0.9745, "0.975"), (0.99996, "0.99996"), (0.0, "0")])
def test_a_threshold_is_shown_short_and_never_lower(exact, shown):
    assert threshold(exact) == shown
