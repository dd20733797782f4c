"""The browser scenarios as a user runs them."""

import shlex
import shutil
import subprocess
from importlib.util import find_spec

import pytest

from benchmarks.allrecipes.rule import find_recipe
from benchmarks.flights.rule import search_flight
from benchmarks.web import serve
from pytest_s1a.browser.chromium import LOOPBACK_FLAGS, Launch, find_program
from tests.browser.browsing import answering_heads, calling_tools, pages, script
from tests.servers import chat_reply

FLIGHTS = ("benchmarks/flights", "--s1a-episodes=1")
BOTH = ("benchmarks/allrecipes", *FLIGHTS)


@pytest.fixture(autouse=True)
def benchmarks(project):
    project.use_benchmarks(cassettes=False)


def either_rule(state):
    return (search_flight if "flights" in state["goal"] else find_recipe)(state)


def without_timings(run):
    return [(episode.row, episode.score, episode.trajectory) for episode in run.episodes]


def test_both_arms_complete_both_tasks_and_replay_on_other_ports(project, jev_server, chat_server):
    jev_server.respond, chat_server.respond = answering_heads(either_rule), calling_tools(either_rule)
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    recorded = project.run(*BOTH, "--model=jev,llm")
    assert recorded.ret == 0, recorded.text
    assert [(e.status, e.score, len(e.calls) - e.steps) for e in recorded.episodes] == [("done", 1, 0)] * 4
    assert len(jev_server.requests) == len(chat_server.requests)
    assert b"127.0.0.1" not in b"".join(jev_server.bodies + chat_server.bodies)

    project.go_offline()
    replayed = project.run(*BOTH, "--model=jev,llm", "--s1a-http=replay")
    assert replayed.ret == 0, replayed.text
    assert {row["source"] for row in replayed.rows} == {"replay"}
    assert without_timings(replayed) == without_timings(recorded)


@pytest.fixture
def own_page(project):
    """The options for a user's own page. Such a task may reach any host, so its Chromium is confined here."""
    command = shlex.join([find_program(Launch()), *LOOPBACK_FLAGS])
    program = project.write("confined", f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    with serve(pages("<a href=/thanks>Order</a>", thanks="Thank  YOU")) as url:
        yield [*FLIGHTS, f"--s1a-set=chromium={program}", f"--s1a-set=url={url}", "--s1a-set=goal=Place the order."]


@pytest.mark.parametrize(("expect", "score"), [(["--s1a-set=expect=thank you"], 1), ([], None)])
def test_a_users_own_page(project, own_page, jev_server, chat_server, expect, score):
    jev_server.respond = answering_heads(script(("click", "Order")))
    chat_server.respond = lambda request: chat_reply(text="Ordered.")
    project.use_jev(jev_server)
    project.use_chat(chat_server)
    run = project.run(*own_page, *expect, "--model=jev,rule")
    assert (run.ret, run.outcomes["skipped"]) == (0, 1), run.text
    assert run.row("jev")["score"] == score
    assert not list(project.path.rglob("seed-0.json")) + list(project.path.rglob("*-seed-0.json"))


def test_an_expected_text_that_the_start_page_shows_is_refused(project, own_page):
    run = project.run(*own_page, "--s1a-set=expect=order", "--model=first")
    assert run.ret != 0
    assert "The start page already shows 'order'" in run.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--s1a-set=url=http://127.0.0.1:1/"], "needs two settings"),
        (["--s1a-set=url=shop", "--s1a-set=goal=Buy."], "must be a whole address"),
        (["--s1a-set=url=http://me:pw@127.0.0.1:1/", "--s1a-set=goal=Buy."], "holds a login"),
        (["--s1a-set=site=real"], "local or live"),
        (["--s1a-set=chromium=missing"], 'chromium is "missing", which is not a program'),
        (["--s1a-headed"], "there is no display"),
    ],
)
def test_a_bad_setting_is_one_line(project, options, message):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        project.delenv(name, raising=False)
    run = project.run(*FLIGHTS, "--model=rule", *options)
    assert run.ret != 0
    assert message in run.text
    assert "Traceback" not in run.text


def test_without_chromium_the_scenarios_skip_with_the_command(project):
    project.setenv("PATH", str(project.path))
    project.setenv("PLAYWRIGHT_BROWSERS_PATH", str(project.path))
    run = project.run(*FLIGHTS, "--model=rule", "-rs")
    assert run.outcomes.get("skipped") == 1
    assert "playwright install chromium" in run.text


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("chromium")), reason="needs Xvfb and chromium")
def test_a_headed_browser(project):
    if find_spec("miniwob") is None:
        pytest.skip('needs the extra "browser"')
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True) as screen:
        try:
            project.setenv("DISPLAY", f":{screen.stdout.readline().strip()}")
            run = project.run(
                "benchmarks/miniwob", "-k=click-button", "--s1a-episodes=1", "--model=rule", "--s1a-headed"
            )
        finally:
            screen.terminate()
    assert run.row("rule")["score"] == 1
