"""Audited sites in service: their stop, their saving, their share and their reload."""

import random
import shutil
import signal
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pytest_s1a.http.prices import Price
from pytest_s1a.serve.proxy import watch
from pytest_s1a.serve.proxy.tally import Check, Tally, avoided_dollars
from pytest_s1a.wires.usage import Usage
from tests.audit.test_written import edit
from tests.audit.traffic import PROMPT, call, queue_of, routing, tickets, write_log
from tests.decide.test_fallback import CHAT_USD, DECISION_USD, PRICES
from tests.decide.test_telemetry import sdk  # noqa: F401
from tests.proxy.running import CLIENT_KEY, PLAIN, InThread, read_log, until
from tests.servers import Raw, chat_reply, picking

ROUTE, SORT, SORTING = "route-ticket", "sort-mail", "Sort the mail."
needs_sighup = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGHUP")


def ask(proxy, text, system=PROMPT, **headers):
    """Return the reason and the answer."""
    reply = proxy.post({"model": "m", **call(text, "", system=system)["request"]}, headers=headers)
    assert reply.status_code == 200, reply.text
    return reply.headers["x-s1a-reason"], reply.json()["choices"][0]["message"]["content"]


def answering(queue):
    return lambda request: chat_reply(text=queue(request["messages"]))


def reload(proxy):
    before = sum(proxy.health()["reloads"].values())
    proxy.process.send_signal(signal.SIGHUP)
    until(lambda: sum(proxy.health()["reloads"].values()) > before, 30)


@pytest.fixture
def settings(project, started, s1a, jev_server, chat_server):
    """Two sites with a margin of 10%, whose model is unsure of a text that says so."""
    for name, prices in PRICES.items():
        project.add_model(name, retries=0, **prices)
    jev_server.respond = picking(lambda state, _: (queue_of(state), 0.5 if "unsure" in str(state) else 0.95))
    chat_server.respond = answering(queue_of)
    log = write_log(project, routing(30) + routing(30, system=SORTING))
    assert s1a("audit", log, "--model=jev", "--margin=0.1", "--write=hybrid").status == 0
    edit(path := project.path / "hybrid/pyproject.toml", "escalate_below = 0.0", "escalate_below = 0.8")
    return path


@pytest.fixture
def serve(settings, started, monkeypatch):
    monkeypatch.setattr(watch, "random", random.Random(0))

    def serve(**options):
        started.append(InThread(settings.parent, "audited", **options))
        return started[-1]

    return serve


def metrics_of(proxy):
    families = text_string_to_metric_families(proxy.http.get("/metrics").text)
    return {(one.name, *sorted(one.labels.values())): one.value for family in families for one in family.samples}


def test_by_default_a_drifted_site_stops_alone_and_says_so_once(serve, chat_server, caplog, sdk):  # noqa: F811
    chat_server.respond = answering(lambda messages: "legal" if PROMPT in str(messages) else queue_of(messages))
    proxy = serve()
    reasons = [ask(proxy, text)[0] for text, _ in tickets(70)]
    assert reasons[0] == "decided" and ask(proxy, "money") == ("drifted", "legal")
    assert ask(proxy, "money", SORTING) == ("decided", "billing")
    sites = proxy.settle()["sites"]
    assert (sites[ROUTE]["state"], sites[ROUTE]["agreement"], sites[SORT]["state"]) == ("drifted", 0, "new")
    assert caplog.text.count(f'"{ROUTE}" has drifted') == 1
    assert [metrics_of(proxy)["s1a_site_drifted", name] for name in (ROUTE, SORT)] == [1, 0]
    drifted = {point.attributes["s1a.site"]: point.value for point in sdk.points()["s1a.site.drifted"]}
    assert drifted == {ROUTE: 1, SORT: 0}


def test_a_check_holds_up_no_reply_and_failed_ones_stop_nothing(serve, chat_server):
    released = threading.Event()
    chat_server.respond = lambda request: released.wait(20) and Raw(400)
    proxy = serve(check=1)
    assert {ask(proxy, text)[0] for text, _ in tickets(12)} == {"decided"}
    released.set()
    site = proxy.settle()["sites"][ROUTE]
    assert (site["state"], site["checks"]["failed"], site["saved_usd"]) == ("unchecked", 12, None)


def test_the_saving_is_the_same_in_health_in_the_metrics_and_in_the_audit(project, serve, chat_server, s1a):
    proxy = serve(log=project.path / "served.jsonl")
    for number, (text, _) in enumerate(tickets(40)):
        ask(proxy, text + " unsure" * (number % 4 == 0))
    proxy.post(PLAIN | {"messages": [{"role": "user", "content": "money"}]})
    health = proxy.settle()
    site = health["sites"][ROUTE]
    # Without the proxy, the chat model would have had all 41.
    saved = (41 - len(chat_server.requests)) * CHAT_USD - 40 * DECISION_USD
    assert (site["turns"], site["decided"], site["saved_usd"]) == (40, 30, pytest.approx(saved))
    assert 0 < site["checks"]["agreed"] < 30
    assert (health["sites"][SORT]["state"], health["turns_without_site"]) == ("no_traffic", 1)
    found = metrics_of(proxy)
    assert (found["s1a_site_saved_usd", ROUTE], found["s1a_site_turns_total", SORT]) == (pytest.approx(saved), 0)

    shutil.copy("served.jsonl", "copy.jsonl")
    audited = s1a("audit", "served.jsonl", "copy.jsonl", "--dry-run", "--format=json").json["served"][ROUTE]
    assert audited.pop("stopped") is None and audited == {key: site[key] for key in audited}
    assert "dollars saved" in s1a("audit", "served.jsonl", "--dry-run").out


def test_a_saving_is_unknown_without_a_price_and_counts_rare_checks_for_more():
    tally = Tally()
    for _ in range(110):
        tally.add_turn(is_decided=True, dollars=0.0)
    assert tally.saved_usd is None
    tally.add_check(Check("agreed", 10.0, 10.0), 0.1)
    tally.add_check(Check("agreed", 1.0, 1.0), 0.01)
    assert tally.saved_usd == pytest.approx(10 * 10 + 100 * 1 - 11)
    tally.add_turn(is_decided=False, dollars=None)
    assert tally.saved_usd is None


def test_a_check_that_found_the_cache_cold_does_not_raise_the_saving():
    price = Price(input=2, output=0, cached_input=0.2)
    cold = Usage(input_tokens=10_000, output_tokens=1)
    assert avoided_dollars(price, cold, 0.9, caches_unasked=True) == pytest.approx((9000 * 0.2 + 1000 * 2) / 1e6)
    assert avoided_dollars(price, cold, 0.9, caches_unasked=False) == pytest.approx(0.02)


def test_the_figures_need_the_key(serve):
    proxy = serve(key=CLIENT_KEY)
    assert proxy.health() == {"status": "ok"} and proxy.http.get("/metrics").status_code == 401
    assert ROUTE in proxy.http.get("/metrics", headers={"authorization": f"Bearer {CLIENT_KEY}"}).text


def test_a_share_keeps_a_conversation_on_one_side_at_every_proxy_and_as_it_grows(serve):
    def decided(proxy, text):
        return {n for n in range(40) if ask(proxy, text, **{"x-s1a-conversation": f"c{n}"})[0] == "decided"}

    few = decided(proxy := serve(share=0.25, check=0), "money")
    assert 4 < len(few) < 16 and few == decided(proxy, "parcel") < decided(serve(share=0.6, check=0), "money")
    reasons = Counter(ask(proxy, text)[0] for text, _ in tickets(40))
    assert 4 < reasons["decided"] == 40 - reasons["outside_share"] < 16


@needs_sighup
def test_sighup_switches_a_site_off_keeps_a_stop_and_refuses_bad_settings(settings, command, chat_server):
    chat_server.respond = answering(lambda messages: "legal")
    proxy = command("--model=audited", "--project=hybrid", "--check=1")
    for text, _ in tickets(12):
        ask(proxy, text), proxy.settle()
    good = settings.read_text(encoding="utf-8")
    without_sites = good.partition("[tool.s1a.models.audited.sites")[0] + '[tool.s1a.models.audited-chat]\nkind = "llm"'
    for bad in ("[tool", good.replace("margin =", "margni ="), without_sites):
        settings.write_text(bad, encoding="utf-8")
        reload(proxy)
    assert ask(proxy, "money", SORTING)[0] == "decided" and proxy.health()["reloads"] == {"done": 0, "refused": 3}

    settings.write_text(good.replace(f"sites.{SORT}]", f"sites.{SORT}]\nshare = 0"), encoding="utf-8")
    released = threading.Event()
    chat_server.respond = lambda request: released.wait(20) and chat_reply(text="late")
    with ThreadPoolExecutor() as pool:
        in_flight = pool.submit(ask, proxy, "money")
        until(lambda: proxy.health()["in_flight"])
        reload(proxy)
        released.set()
    assert in_flight.result() == ask(proxy, "money") == ("drifted", "late")
    assert ask(proxy, "money", SORTING)[0] == "outside_share" and proxy.health()["sites"][SORT]["state"] == "off"
    assert proxy.stop() == 0 and proxy.said.count("the old settings stay") == 3 and f"{SORT} is off" in proxy.said


@needs_sighup
def test_three_months(project, encoder, command, s1a, chat_server, monkeypatch):
    """It serves, the chat model changes its mind about two queues, the site stops, is learnt again and is reloaded."""

    def changed_mind(state):
        return queue_of(state).replace("shipping", "delivery").replace("account", "login")

    def month(count, queue):
        """Return the turns by their reason, and how many got another answer than the chat model's."""
        turns = [(*ask(proxy, text), queue(text)) for text in (next(texts) for _ in range(count))]
        return Counter(reason for reason, *_ in turns), sum(given != right for _, given, right in turns)

    # In their own order, many would share their first words, as the calls of another prompt do.
    shuffled = (random.Random(text).sample(text.split(), text.count(" ") + 1) for text, _ in tickets(400))
    texts = map(" ".join, shuffled)
    log = write_log(project, [call(text, queue_of(text)) for text in islice(texts, 100)])
    chat_server.respond = answering(queue_of)
    assert s1a("audit", log, "--margin=0.1", "--write=first").status == 0
    (live := project.path / "live").symlink_to("first")
    proxy = command("--model=audited", "--project=live", "--log=served.jsonl", "--check=1")
    reasons, changed = month(15, queue_of)
    assert reasons["decided"] > 10 and not changed

    proxy.settle()
    chat_server.respond = answering(changed_mind)
    assert month(50, changed_mind)[1] > 0 and proxy.settle()["sites"][ROUTE]["state"] == "drifted"
    assert month(40, changed_mind) == ({"drifted": 40}, 0)
    proxy.settle()
    with monkeypatch.context() as inside:
        inside.chdir("first")
        held = s1a("audit", "../served.jsonl", "--model=audited", "--format=json")
    assert (held.status, held.json["ok"], held.json["margin"]) == (1, False, 0.1)

    words = ("--margin=0.1", "--against=live", "--write=second", "--format=json")
    [site] = s1a("audit", "calls.jsonl", "served.jsonl", *words).json["sites"]
    both = site["against"]
    since = [line["s1a"]["reason"] for line in read_log(project.path / "served.jsonl")].count("drifted")
    assert site["asked"] == both["calls"] == pytest.approx(since, abs=3)  # and what began before the stop was known
    assert both["in_service"]["changed"] > 0.2 and both["new"]["changed"] == 0 and both["new"]["replaced"] > 0.8
    assert project.run("second").outcomes == {"passed": 1}

    live.unlink(), live.symlink_to("second")
    with ThreadPoolExecutor() as pool:
        meanwhile = pool.submit(month, 20, changed_mind)
        reload(proxy)
    reasons, changed = month(20, changed_mind)
    assert reasons["decided"] > 15 and not changed and not meanwhile.result()[1]
    health = proxy.settle()
    assert "failed" not in health["turns"] and health["sites"][ROUTE]["agreement"] == 1
    assert proxy.stop() == 0 and proxy.said.count("has drifted") == 1


APP = """
import httpx
import pytest
from pytest_s1a import Scenario


def app(endpoint):
    for system in {prompts}:
        messages = [{{"role": "system", "content": system}}, {{"role": "user", "content": "parcel"}}]
        headers = {{"authorization": f"Bearer {{endpoint.api_key}}"}}
        url = f"{{endpoint.base_url}}/chat/completions"
        httpx.post(url, json={{"model": "m", "messages": messages}}, headers=headers)


@pytest.mark.s1a(Scenario("app", episodes=1))
def test_app(run_app, slot_model):
    run_app(slot_model, app, score=lambda _: 1)
"""


def test_an_apps_gate_fails_once_a_prompt_has_left_its_site(project, settings, chat_server):
    def run(prompts, *flags):
        project.write("hybrid/test_app.py", APP.format(prompts=prompts))
        return project.run("hybrid/test_app.py", "--s1a-http=live", *flags)

    chat_server.respond = lambda request: chat_reply(text="Once upon a time.")
    other = run([SORTING, PROMPT, "Tell a story."], "--benchmark-json=baseline.json")
    metrics = other.row("audited")["metrics"]
    assert (other.ret, metrics[f"site_turns.{SORT}"], metrics["unmatched_turns"]) == (0, 1, 1), other.text
    edited = run([SORTING, f"{PROMPT} Be brief."], "--benchmark-compare=baseline.json", "--s1a-compare-fail=errors:0")
    assert edited.ret == 1 and f"no longer match {ROUTE}" in " ".join(edited.text.split()), edited.text
