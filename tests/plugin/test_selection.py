import pytest

from tests.project import PARITY

SETTINGS = """
import pytest
from pytest_s1a import Scenario, View

class Over:
    def observe(self): return View("", {}, 1)
    def act(self, key): pass

def count(path): return len(path.read_text().split())

ONE = Scenario("one", episodes=1, rule=str, settings={"loud": False, "size": 3, "names": {}})
TWO = Scenario("two", episodes=count, data="words.txt", rule=str)

@pytest.mark.s1a(ONE)
def test_first(play, slot_model, s1a_settings):
    print("settings:", s1a_settings["loud"], s1a_settings["size"], s1a_settings["names"])
    play(slot_model, Over())

@pytest.mark.s1a(TWO)
def test_second(play, slot_model, s1a_data):
    print("data:", s1a_data.name)
    play(slot_model, Over())
"""


@pytest.fixture
def two_scenarios(project):
    project.write("test_settings.py", SETTINGS)
    project.write("words.txt", "a b c")
    return project


def collected(run):
    return [line.partition("::")[2] for line in run.result.outlines if "::test_" in line]


def test_items_are_models_by_seeds(project):
    project.write("test_parity.py", PARITY)
    run = project.run("--co", "-q", "--s1a-model=jev,rule", "--s1a-model=jev", "--s1a-seed=7", "--s1a-episodes=2")
    assert collected(run) == [f"test_parity[{model}-seed{seed}]" for model in ("jev", "rule") for seed in (7, 8)]


def test_settings_come_from_the_scenario_then_pyproject_then_the_command_line(two_scenarios):
    two_scenarios.configure("[tool.s1a.scenarios.one]\nloud = true\nsize = 4")
    run = two_scenarios.run("-s", "--model=rule", "--s1a-set=size=5", "--s1a-set=names.a b=c=d")
    assert "settings: True 5 {'a b': 'c=d'}" in run.text
    one, two = run.rows
    assert one["variant"].startswith("loud=on,names=") and one["variant"].endswith(",size=5") and two["variant"] == ""
    assert (
        two_scenarios.run("-m=one", "--model=rule", "--s1a-set=loud=OFF", "--s1a-set=size=3").rows[0]["variant"] == ""
    )


def test_the_data_file_gives_the_episodes(two_scenarios):
    two_scenarios.write("sub/mine.txt", "a b c d e")
    assert len(collected(two_scenarios.run("--co", "-q", "-m=two", "--model=rule", "--s1a-episodes=50"))) == 3
    run = two_scenarios.run("-s", "-m=two", "--model=rule", "--s1a-data=sub/mine.txt")
    assert "data: mine.txt" in run.text and (run.rows[0]["variant"], run.rows[0]["episodes"]) == ("data=mine.txt", 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model=jevv"], 'unknown model "jevv". Did you mean "jev"?'),
        (["--s1a-model=jevv", "-n2"], 'unknown model "jevv"'),
        (["--s1a-set=lod=on"], 'no setting "lod". Did you mean "loud"?'),
        (["--s1a-set=loud=on", "-m=two"], 'two has no setting "loud"'),
        (["--s1a-set=loud=very"], "loud must be on or off, not 'very'"),
        (["--s1a-set=max_steps=0"], "max_steps must be a whole number from 1"),
        (["--s1a-set=margin=2"], "margin must be a share from 0 to 1"),
        (["--s1a-set=loud"], "write KEY=VALUE"),
        (["--s1a-episodes=0"], "a whole number from 1"),
        (["--s1a-episodes=99999999"], "more than the limit"),
        (["--s1a-data=words.txt"], "Select one with -m: one, two"),
        (["--s1a-data=absent.txt", "-m=two"], "absent.txt can't be read"),
        (["--s1a-data=~absent.txt", "-m=two"], "~absent.txt can't be read"),
        (["--s1a-seed=3", "-m=two"], "two has seeds 0 to 2 only"),
    ],
)
def test_a_mistake_stops_the_run_before_any_episode(two_scenarios, arguments, message):
    run = two_scenarios.run(*arguments)
    assert run.ret == pytest.ExitCode.USAGE_ERROR and run.text.count(message) == 1 and "Traceback" not in run.text


def test_a_problem_of_a_scenario_that_is_not_selected_does_not_matter(two_scenarios):
    (two_scenarios.path / "words.txt").unlink()
    assert two_scenarios.run("-m=one").outcomes["passed"] == 2


def test_variants_name_the_test_and_its_parameters_whatever_is_selected(project):
    more = """
@pytest.mark.parametrize("level", ["easy", "../hard"])
@pytest.mark.s1a(PARITY)
def test_again(play, slot_model, environment, level):
    play(slot_model, environment)
"""
    project.write("test_parity.py", PARITY + more)
    run = project.run("--model=rule", "--s1a-episodes=1")
    assert sorted(row["variant"] for row in run.rows) == ["", "test_again,../hard", "test_again,easy"]
    alone = project.run("--model=rule", "--s1a-episodes=1", "test_parity.py::test_again", "-k=easy")
    assert [row["variant"] for row in alone.rows] == ["test_again,easy"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@pytest.mark.s1a(PARITY)", "", "needs a test with @pytest.mark.s1a"),
        ("s1a(PARITY)", "s1a('parity')", "write @pytest.mark.s1a(Scenario(...))"),
        ("    episode = play", "    return\n    episode = play", "played no episode"),
        ("    assert episode.finished", "    play(slot_model, environment)", "plays two episodes"),
        ("play(slot_model, environment)", "play(environment, slot_model)", "as its first argument"),
    ],
)
def test_a_miswritten_test_is_told_how_to_mend_it(project, old, new, message):
    project.write("test_parity.py", PARITY.replace(old, new))
    run = project.run("--s1a-model=rule", "--s1a-episodes=1")
    assert run.ret != 0 and message in run.text


@pytest.mark.parametrize(
    ("names", "variants"),
    [
        (("test_one", "test_two"), ["test_one", "test_two"]),
        (("test_parity", "test_two"), ["", "test_two"]),
        (("test_parity", "test_parity"), ["", "test_b.py::test_parity"]),
    ],
)
def test_two_files_of_one_scenario_keep_their_rows_apart_whichever_is_run(project, names, variants):
    files = [project.write(f"test_{f}.py", PARITY.replace("test_parity", n)) for f, n in zip("ab", names, strict=True)]
    project.write("test_unimportable.py", "import absent  # pytest.mark.s1a")
    once = ("--model=rule", "--s1a-episodes=1")
    assert [row["variant"] for row in project.run(*once, *files).rows] == variants
    assert [project.run(*once, file).rows[0]["variant"] for file in files] == variants


def test_a_failed_assertion_keeps_its_episode(project):
    project.write("test_parity.py", PARITY.replace("episode.finished", "episode.score == 2"))
    run = project.run("--model=rule", "--s1a-episodes=2")
    assert run.outcomes == {"failed": 2} and run.rows[0]["episodes"] == 2


def test_a_conftest_adds_a_model(project):
    project.write("test_parity.py", PARITY)
    project.write(
        "conftest.py",
        """
class Modulo:
    loads = 0

    def __init__(self, settings):
        Modulo.loads += 1
        self.identity = {"revision": settings.model}

    def decide(self, state, questions):
        assert Modulo.loads == 1
        odd = float(state["number"] % 2)
        answer = {"choice": "odd" if odd else "even", "probabilities": {"odd": odd, "even": 1 - odd}}
        return {"answers": {name: answer for name in questions}, "cut": {"state_tokens": 2}}

def pytest_s1a_models():
    return {"modulo": Modulo}
""",
    )
    run = project.run("--model=modulo:v2")
    assert (run.row("modulo:v2")["score"], run.row("modulo:v2")["cost_usd"]) == (1, None)
    assert run.episodes[0].conditions.model["revision"] == "v2" and run.episodes[0].calls[0].cut == {"state_tokens": 2}
