"""The audit of the proxy's log: what it learns from, what it judges on, and when it fails."""

import itertools
import tomllib

import pytest
import tomli_w

from pytest_s1a.audit import sample
from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.core.errors import DataError
from pytest_s1a.models.registry import Registry
from tests.audit.traffic import call, queue_of, right, routing, tickets, write_log
from tests.servers import picking

_seconds = itertools.count()


def served(text, answer, *, chance=1.0, site="route-ticket", time="2027-01", stopped=None, **facts):
    """A line with the chat model's answer. With a chance of 0, it is outside the sample."""
    about = {"format": 2, "sampled": chance > 0, "chance": chance, "time": time, "seconds": next(_seconds)}
    about |= {"site": {"name": site, "version": "1", "stopped": stopped}} if site else {"unmatched": True}
    return call(text, answer, s1a=about, **facts)


@pytest.fixture
def audit(project, s1a, jev_server):
    project.use_jev(jev_server)
    jev_server.respond = right
    return lambda lines, *words: s1a("audit", write_log(project, lines), "--format=json", *words)


@pytest.mark.parametrize("is_from_0_2", [False, True])
def test_it_learns_from_the_turns_outside_the_sample_and_judges_on_none(project, audit, encoder, is_from_0_2):
    rows = tickets(130)
    lines = [served(text, queue, chance=0.02 * (at < 25)) for at, (text, queue) in enumerate(rows)]
    if is_from_0_2:
        lines = [line | {"s1a": {"sampled": line["s1a"]["sampled"]}} for line in lines]
    found = audit(lines, "--margin=0.15", "--write=gate").json
    [site] = found["sites"]
    # The sample alone is too small to learn from.
    assert (found["calls"], site["asked"], site["learned"]) == (130, 25, True) and site["agreement"] > 0.8
    gated = {one.request["messages"][-1]["content"] for one in read_logs(project.path / "gate/calls.jsonl")}
    assert len(gated) == 3 and gated < {text for text, _ in rows[:25]}


def test_a_log_with_no_sample_is_refused(audit):
    assert audit([served(text, queue, chance=0) for text, queue in tickets(20)], "--dry-run").is_refusal(1, "--check")


def test_sites_count_by_their_traffic_and_not_by_their_rate_of_checks(audit):
    lines = [served(text, queue, chance=0.02, dollars=1) for text, queue in tickets(30)]
    lines += [
        served(f"thread {n}", f"A long summary of what thread {n} was about.", site=None, system="Sum up.", dollars=3)
        for n in range(100)
    ]
    found = audit(lines, "--model=jev", "--margin=0.1").json
    assert found["decidable"] == pytest.approx({"calls": 1500 / 1600, "dollars": 1500 / 1800})
    low, high = found["replaceable"]["calls_ci95"]
    assert low < found["replaceable"]["calls"] == pytest.approx(1500 / 1600) == high


def test_turns_that_matched_no_site_do_not_dilute_the_changed_answers(audit, jev_server):
    """The model passes on all of those, and is wrong on a fifth of the rest, which are 50 times as many."""
    rows = tickets(200)
    lines = [
        served(text, queue if at % 5 else "billing" if queue != "billing" else "account", chance=0.02)
        for at, (text, queue) in enumerate(rows[:50])
    ]
    lines += [served(text, queue, site=None) for text, queue in rows[50:]]
    [site] = audit(lines, "--model=jev", "--margin=0.1").json["sites"]
    assert site["escalate_below"] is None and site["agreement"] == pytest.approx(0.8, abs=0.04)  # all lines give 0.95


def test_a_stopped_site_is_judged_on_the_calls_since_however_many_came_before(audit, monkeypatch):
    monkeypatch.setattr(sample, "MAX_CALLS", 40)
    rows = tickets(330)
    lines = [call(*row) for row in rows[:150]] + [served(*row, chance=0.02) for row in rows[150:300]]
    lines += [
        served(text, queue.replace("shipping", "billing"), time="2027-03", stopped="2027-02")
        for text, queue in rows[300:]
    ]
    found = audit(lines, "--model=jev").json
    [site] = found["sites"]
    kept = sum(queue != "shipping" for _, queue in rows[300:])
    assert (site["asked"], site["agreement"]) == (30, kept / 30)
    assert "only on 30 calls since" in " ".join(found["notes"])


def test_older_calls_do_not_hide_a_drift_that_no_proxy_stopped(audit):
    rows = tickets(112)
    moved = {"billing": "shipping", "shipping": "account", "account": "billing"}
    lines = [call(*row) for row in rows[:100]] + [served(text, moved[queue], chance=0.02) for text, queue in rows[100:]]
    assert "which older calls hide" in " ".join(audit(lines, "--model=jev", "--margin=0.2").json["notes"])


def test_saved_thresholds_fail_only_where_they_are_shown_over_their_own_margin(project, audit, s1a, monkeypatch):
    assert audit(routing(30), "--model=jev", "--margin=0.1", "--write=gate").status == 0
    monkeypatch.chdir("gate")

    def outcome(wrong, *words):
        lines = [call(text, "legal" if at < wrong else queue) for at, (text, queue) in enumerate(tickets(40))]
        said = audit(lines, "--model=audited", *words)
        return said.status, said.json["ok"], said.json["sites"][0]["over_margin"]

    assert outcome(5) == outcome(12, "--margin=0.3") == (0, True, False)
    assert outcome(12) == outcome(5, "--margin=0.02") == (1, False, True)


def test_the_model_in_service_is_compared_only_on_calls_that_it_has_not_learnt(project, audit, encoder, jev_server):
    assert audit(routing(60), "--margin=0.1", "--write=live").status == 0
    jev_server.respond = picking(lambda state, question: queue_of(state))
    [site] = audit(routing(90), "--model=jev", "--margin=0.1", "--against=live").json["sites"]
    assert (site["against"]["calls"], site["against"]["new"]) == (30 + 6, {"replaced": 1, "changed": 0})
    assert audit(routing(30), "--against=.").is_refusal(2, "Name a folder from --write")


@pytest.mark.parametrize("damage", [{"chance": -1}, {"chance": "all"}, {"site": {"name": 1}}, {"time": None}])
def test_a_damaged_line_is_left_out_and_a_later_format_is_refused(project, damage):
    good, bad = served("money", "billing"), served("parcel", "shipping")
    read = read_logs(write_log(project, [good, bad | {"s1a": bad["s1a"] | damage}]))
    assert (read.calls, read.left_out, read.served["route-ticket"].tally.turns) == (1, {"broken": 1}, 1)
    with pytest.raises(DataError, match="Upgrade"):
        read_logs(write_log(project, [bad | {"s1a": bad["s1a"] | {"format": 3}}]))


@pytest.mark.parametrize("escalations_fail", [False, True])
def test_checks_that_fail_do_not_leave_the_escalated_turns_to_dilute_the_rest(audit, escalations_fail):
    """The decided half of the turns is all wrong, and three of four checks fail: alone, or in an outage."""
    lines = []
    for at, (text, queue) in enumerate(tickets(160)):
        is_decided = at % 2 == 0
        line = served(text, ("shipping" if queue == "billing" else "billing") if is_decided else queue)
        line["s1a"]["reason"] = "decided" if is_decided else "escalated"
        if at % 8 > 1 and (is_decided or escalations_fail):
            del line["response"]
        lines.append(line)
    [site] = audit(lines, "--model=jev").json["sites"]
    assert site["agreement"] == pytest.approx(0.5)


def test_a_model_that_is_learnt_again_keeps_what_was_set_for_the_one_in_service(project, audit):
    assert audit(routing(90), "--model=jev", "--margin=0.1", "--write=live").status == 0
    path = project.path / "live/pyproject.toml"
    tool = tomllib.loads(path.read_text())["tool"]
    models = tool["s1a"]["models"]
    [site] = models["audited"]["sites"].values()
    models["audited"] |= {"fallback_after": 9, "sites": {"renamed": site | {"share": 0.1}}}
    models["llm"] = {"url": "http://127.0.0.1:9/gateway", "usd_per_million_input": 3}
    path.write_text(tomli_w.dumps({"tool": tool}))

    assert audit(routing(90), "--model=jev", "--against=live", "--write=next").status == 0
    registry = Registry.load(project.path / "next")
    new = registry.settings("audited")
    assert {name: (site["margin"], site["share"]) for name, site in new.sites.items()} == {"renamed": (0.1, 0.1)}
    chat = registry.settings(new.chat)
    assert (new.fallback_after, chat.url, chat.usd_per_million_input) == (9, "http://127.0.0.1:9/gateway", 3)


@pytest.mark.parametrize("rare", ["Route the ticket.", "route the ticket."])
def test_of_two_prompts_with_one_name_the_commoner_keeps_it(audit, rare):
    lines = [
        call(*row, system=rare if at < 12 else rare[0].swapcase() + rare[1:]) for at, row in enumerate(tickets(80))
    ]
    assert [site["name"] == "route-ticket" for site in audit(lines, "--dry-run").json["sites"]] == [True, False]
