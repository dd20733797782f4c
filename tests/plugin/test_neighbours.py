"""The plugin beside other plugins and conftests, and in projects that don't use it."""

import re

import pytest

from tests.project import PARITY, PLUGINS

OWNER = 'def pytest_addoption(parser):\n    parser.addoption("--model", default="theirs")\n'
PRINTS = 'def test_theirs(request):\n    print("their model:", request.config.getoption("--model"))\n'
ONE = "--s1a-episodes=1"


def models(run):
    return [row["model"] for row in run.rows]


@pytest.mark.parametrize(
    "words", [["--model", "first"], ["--model", "first", "suite"], ["suite", "--model=first", "-n2"]]
)
def test_the_alias_works_as_one_word_or_two(project, words):
    project.configure('[tool.pytest.ini_options]\ntestpaths = ["suite"]')
    project.write("suite/conftest.py", 'def pytest_addoption(parser):\n    parser.addoption("--flavour")\n')
    project.write("suite/test_parity.py", PARITY)
    assert models(project.run(*words, "--flavour=x", ONE)) == ["first"]


@pytest.mark.parametrize("folder", [".", "a/deep", "z/deep"])
def test_a_conftest_that_owns_the_flag_keeps_it(project, folder):
    project.write("m/test_parity.py", PARITY)
    project.write(f"{folder}/conftest.py", OWNER)
    project.write(f"{folder}/test_theirs.py", PRINTS)
    run = project.run("-s", "--model", "gpt-4", "--s1a-model=first", ONE)
    assert run.ret == 0 and "their model: gpt-4" in run.text and models(run) == ["first"]
    assert "their model: theirs" in project.run("-s", ONE).text


def test_an_unowned_flag_stays_an_error_without_benchmarks(project):
    project.write("test_plain.py", "def test_plain(): assert 1 + 1 == 2")
    run = project.run("--model=gpt-4")
    assert run.ret == pytest.ExitCode.USAGE_ERROR and "unrecognized arguments: --model" in run.text


def test_it_runs_beside_the_popular_plugins(project):
    more = """
@pytest.mark.vcr
@pytest.mark.timeout(120)
@pytest.mark.asyncio
@pytest.mark.s1a(PARITY)
async def test_in_a_running_loop(play, slot_model, environment):
    assert play(slot_model, environment).score == 1

@pytest.mark.s1a(PARITY)
def test_beside_sync_playwright(play, slot_model, environment, playwright):
    assert play(slot_model, environment).score == 1
"""
    project.write("test_parity.py", PARITY + more)
    project.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    result = project.pytester.runpytest_subprocess("--model", "rule", "--s1a-episodes=2")
    result.assert_outcomes(passed=6)
    (plugins,) = [line for line in result.outlines if line.startswith("plugins:")]
    assert all(name in plugins for name in ("asyncio", "recording", "timeout", "playwright"))


def test_it_is_invisible_where_it_is_not_used(project):
    project.write(
        "test_plain.py",
        """
import sys

def test_plain(benchmark):
    assert benchmark.pedantic(len, ["ab"]) == 2
    assert not {"openjiuwen", "httpx", "numpy", "vcr", "pytest_s1a.core.episode"} & set(sys.modules)
""",
    )

    def output(*plugins):
        result = project.pytester.runpytest_subprocess(
            "-q", "-p", "benchmark", "-p", "xdist", "-p", "no:cacheprovider", *plugins
        )
        assert result.ret == 0
        return re.sub(r"[\d.,\s-]+|\b[nmuK]?(op)?s\b|Mops", "", str(result.stdout) + str(result.stderr))

    assert output("-p", "s1a") == output()
    assert "Saved benchmark data" in str(project.pytester.runpytest_subprocess(*PLUGINS, "--benchmark-save=a").stderr)
    assert project.pytester.runpytest_subprocess(*PLUGINS, "--benchmark-compare").ret == 0
    assert not {"results", "cassettes", "logs"} & {path.name for path in project.path.iterdir()}


def test_collection_imports_nothing_heavy(project):
    project.use_benchmarks(cassettes=False)
    check = """
import sys

def pytest_unconfigure():
    print("heavy:", {"openjiuwen", "torch", "playwright"} & set(sys.modules))
"""
    project.write("conftest.py", check)
    run = project.run_subprocess("benchmarks", "--collect-only", "-q", "--model=jev,llm,hf")
    assert run.ret == 0 and "heavy: set()" in run.text


def test_a_timing_gate_without_a_baseline_plays_nothing_also_with_no_option_of_ours(project):
    project.write("test_parity.py", PARITY)
    result = project.pytester.runpytest_subprocess(*PLUGINS, "-n1", "--benchmark-compare-fail=median:20%")
    assert result.ret == pytest.ExitCode.USAGE_ERROR and not (project.path / "results").exists()
