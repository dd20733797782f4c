"""The tutorial's and the README's commands run as they stand, and print what the pages show."""

import json
import select
import shutil
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.manual import Shell, blocks, commands, session, shows
from tests.models.local.test_embed import minilm  # noqa: F401  (skips where the real encoder can't be had)
from tests.project import REPOSITORY

TUTORIAL, SAMPLE = "docs/tutorial.md", REPOSITORY / "examples/tutorial"


def until_serving(process):
    printed = ""
    for line in process.stdout:
        printed += line
        if line.startswith("Serving"):
            break
    return printed


@pytest.mark.usefixtures("minilm")
def test_the_tutorial(tmp_path):
    shell = Shell(tmp_path)
    with ExitStack() as running:
        # The test holds the address that the page gives for the chat provider, to see that nothing is sent there.
        provider = running.enter_context(socket.create_server(("127.0.0.1", 8139)))
        for command, shown in session(TUTORIAL):
            if " s1a proxy " in command:
                proxy = running.enter_context(shell.start(command))
                running.callback(proxy.terminate)
                printed = until_serving(proxy)
            else:
                printed = shell.run(command, status=int("The gate failed" in shown))
            assert shows(shown, printed), f"$ {command}\n{printed}"
        assert printed == "delivery\n" and select.select([provider], [], [], 0)[0] == []


def test_the_tutorial_shows_the_samples_benchmark_whose_tickets_are_not_in_the_log():
    (shown,) = blocks(TUTORIAL, "python")
    assert shown in (SAMPLE / "test_helpdesk.py").read_text(encoding="utf-8")
    calls = map(json.loads, (SAMPLE / "log.jsonl").read_text(encoding="utf-8").splitlines())
    tickets = (SAMPLE / "tickets.csv").read_text(encoding="utf-8")
    assert [text for call in calls if (text := call["request"]["messages"][-1]["content"]) in tickets] == []


@pytest.mark.parametrize(
    ("tickets", "cause"),
    [("text,team\nCharged twice,billing\nIt leaks,\n", "line 3"), ("text,queue\nCharged twice,billing\n", "team")],
)
def test_the_samples_benchmark_refuses_tickets_without_a_team(tmp_path, tickets, cause):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "tickets.csv").write_text(tickets, encoding="utf-8")
    printed = Shell(tmp_path).run("pytest test_helpdesk.py -q --model=random 2>&1 | grep DataError:")
    assert "tickets.csv" in printed and cause in printed


@pytest.mark.usefixtures("minilm")
def test_the_readme(tmp_path):
    bench, test, with_keys, audit, proxy = commands("README.md")
    assert test == "make test"  # this suite itself
    shell = Shell(tmp_path)
    for command, shown in session("README.md"):
        assert shows(shown, printed := shell.run(command)), f"$ {command}\n{printed}"

    # The starter project has the clone's benchmarks, and this Python takes the place of the one that make installs.
    shutil.copy(REPOSITORY / "Makefile", tmp_path)
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/bin").symlink_to(Path(sys.executable).parent)
    (tmp_path / ".venv/has-core").touch()
    assert "jev* is worse than llm*" in shell.run(bench)
    assert (tmp_path / "results/report.html").exists()

    shell.folder = shutil.copytree(SAMPLE, tmp_path / "own", ignore=shutil.ignore_patterns("test_*"))
    (shell.folder / "test_support.py").write_text(blocks("README.md", "python")[0], encoding="utf-8")
    (shell.folder / "pyproject.toml").touch()
    # Two models that need no key take the place of Jev and the chat model. One task is too few to show the margin.
    printed = shell.run(with_keys.replace("llm", "first").replace("jev", "embed"), status=1)
    assert "8 passed" in printed and "The gate failed: 1 inconclusive." in printed, printed

    (shell.folder / "log.jsonl").rename(shell.folder / "calls.jsonl")
    assert "can go to embed" in shell.run(audit)
    with shell.start(f"env OPENAI_API_KEY=unused {proxy} --port 0") as serving:
        printed = until_serving(serving)
        serving.terminate()
    assert "Serving audited" in printed


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ("one\n...\nrow 0.5 [0.4, 0.6] 9.9 1.0 99 unknown\n", True),
        ("row 0.7 [0.4, 0.6] 0.1 1.0 12 unknown\n", False),
        ("row 0.5 [0.4, 0.6] 0.1 2.0 12 unknown\n", False),
        ("two\n...\none\n", False),
        ("one\nrow 0.5 [0.4, 0.6] 0.1 1.0 12 unknown\n", False),
        ("tw\n", False),
    ],
)
def test_shown_output_may_differ_only_in_its_times(shown, matches):
    assert shows(shown, "one\ntwo\n  row   0.5  [0.4, 0.6]  0.1  1.0  12  unknown\n") == matches
