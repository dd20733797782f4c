import shutil
import subprocess
import sys

import pytest

from tests.project import PARITY, parity_of
from tests.servers import Raw, picking

HEAVY = ("openjiuwen", "torch", "playwright", "matplotlib", "scipy", "mcp")
LOST_DATA = """
import pytest
from pytest_s1a import Scenario

@pytest.mark.s1a(Scenario("lost", data="lost.csv"))
def test_lost(play, slot_model):
    pass
"""


@pytest.fixture(autouse=True)
def parity(project):
    project.write("benchmarks/test_parity.py", PARITY)


def test_help_of_every_command_imports_nothing_heavy():
    script = f"""
import contextlib, sys
from pytest_s1a.cli.main import _COMMANDS, main
for words in [[], *([name] for name in _COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
sys.exit(", ".join(sorted({{*{HEAVY}, "pytest"}} & set(sys.modules))) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "usage: s1a probe" in done.stdout


def test_list_describes_the_shipped_scenarios_without_heavy_imports(project, s1a):
    shutil.rmtree(project.path / "benchmarks")
    project.use_benchmarks(cassettes=False)
    project.configure("[tool.s1a.scenarios.blackjack]\nepisodes = 7")
    project.write(
        "conftest.py",
        "import pathlib, sys\n"
        "def pytest_unconfigure(): pathlib.Path('imported').write_text(' '.join(sys.modules))\n"
        "def pytest_s1a_models(): return {'mine': object}\n",
    )
    said = s1a("list")
    scenarios = {scenario["name"]: scenario for scenario in said.json["scenarios"]}
    assert (said.status, said.err) == (0, "")
    assert {"blackjack", "ticket_router", "flights", "decisions"} <= set(scenarios)
    assert (scenarios["blackjack"]["episodes"], scenarios["ticket_router"]["episodes"]) == (7, 150)
    assert (scenarios["flights"]["front"], scenarios["millionaire"]["has_rule"]) == ("browse", False)
    assert {"jev", "flan-t5-base", "mine"} <= set(said.json["models"])
    assert not set(HEAVY) & set((project.path / "imported").read_text().split())
    assert not (project.path / "results").exists()


def test_what_is_broken_hides_no_other_scenario(project, s1a):
    project.write("benchmarks/test_lost.py", LOST_DATA)
    project.write("benchmarks/test_broken.py", "import no_such_module")
    said = s1a("list")
    lost, parity = said.json["scenarios"]
    assert "lost.csv" in lost["problem"] and parity["problem"] is None
    assert said.status == 1 and said.err.count("\n") == 1
    assert "test_broken.py" in said.err and "no_such_module" in said.err
    assert s1a("run", "lost").is_refusal(1, "lost.csv", "can't be read")


def test_list_without_benchmarks_says_how_to_start(project, s1a):
    project.write("other/test_plain.py", "def test_plain(): pass")
    assert s1a("list", "--path", "other").is_refusal(1, "s1a init")
    assert s1a("list", "--path", "nowhere").is_refusal(1, "nowhere")
    project.write("pyproject.toml", "[tool.s1a.modles.x]")
    assert s1a("list").is_refusal(1, "modles")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["parity", "--episodes", "0"], 2, "--episodes"),
        (["parity", "--set", "rules"], 2, "KEY=VALUE"),
        (["parity", "--collect-only"], 2, "unrecognized"),
        (["parity", "--compare-fail", "score:0.1"], 2, "--baseline"),
        (["parity", "--compare-fail", "score", "--baseline", "x"], 2, "--compare-fail"),
        (["parity or s1a"], 2, "unknown scenario"),
        (["parity", "--model", "rule,jevv"], 2, 'Did you mean "jev"'),
        (["parity", "--model", "jev"], 1, "TYPESAFE_API_KEY"),
    ],
)
def test_a_run_that_cannot_start_says_one_line(s1a, words, status, message):
    assert s1a("run", *words).is_refusal(status, message)


def test_a_finished_run_exits_0_even_if_an_assertion_failed(project, s1a):
    project.write("benchmarks/test_parity.py", PARITY + "    assert episode.seed != 6, 'not \\x1b[2J this'\n")
    said = s1a("run", "parity", "--model=rule,first", "--episodes=3", "--seed=5", "--html=out/report.html")
    assert (said.status, said.json["ok"]) == (0, False)
    assert [(row["model"], list(row["samples"])) for row in said.json["rows"]] == [
        ("rule", ["5", "6", "7"]),
        ("first", ["5", "6", "7"]),
    ]
    assert said.json["rows"][0]["score"] == 1
    assert "2 failed, 4 passed" in said.err and "\x1b" not in said.err
    assert (project.path / "out/report.html").exists()


def test_a_failed_gate_exits_1_and_still_prints_the_run(s1a):
    said = s1a("run", "parity", "--model=rule,first", "--against=rule", "--compare-fail=score:0.05")
    assert (said.status, said.json["gate"][0]["verdict"]) == (1, "regressed")
    assert said.err.splitlines()[-1].startswith("s1a: ") and "regressed" in said.err.splitlines()[-1]


def test_a_model_error_exits_1_and_still_prints_the_run(project, s1a, jev_server):
    project.use_jev(jev_server)
    right = picking(parity_of)
    jev_server.respond = lambda request: right(request) if jev_server.requests[1:] else Raw(400, "no such state")
    said = s1a("run", "parity", "--model=jev", "--episodes=2", "--http=live")
    assert (said.status, said.json["rows"][0]["errors"]) == (1, 1)
    assert said.err.splitlines()[-1].startswith("s1a: ") and "no such state" in said.err.splitlines()[-1]


def test_list_loads_a_slow_plugin_if_the_project_needs_it(project, s1a):
    project.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    project.delenv("PYTEST_ADDOPTS")
    project.configure('[tool.pytest.ini_options]\naddopts = "--hypothesis-seed=1"')
    assert [scenario["name"] for scenario in s1a("list").json["scenarios"]] == ["parity"]
