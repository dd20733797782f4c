"""A list of tasks and their trials, from the test's id to the gate."""

import itertools
import subprocess

import pytest

from tests.lights import BENCHMARK, BROKEN, TASKS, obeying
from tests.project import PARITY
from tests.servers import chat_reply

SAVE = "--benchmark-json=baseline.json"
GATE = ("--benchmark-compare=baseline.json", "--s1a-compare-fail=score:0.05")


def collected(lights, *args):
    lines = lights.run("--model=llm", "--collect-only", "-q", *args).text.splitlines()
    return [line.partition("[")[2].removesuffix("]") for line in lines if "::" in line]


def words(run):
    return " ".join(run.text.split())


def test_a_task_is_known_by_its_id(lights):
    assert collected(lights) == ["llm-light-hall", "llm-light-kitchen", "llm-light-bedroom"]
    assert collected(lights, "-k", "kitchen", "--s1a-trials=2") == [f"llm-light-kitchen-trial{n}" for n in (1, 2)]
    lights.chat.respond = lambda request: (
        chat_reply(("switch", "{")) if "kitchen" in str(request["messages"]) else obeying(request)
    )
    assert "1 error, counted in every figure; sample light-kitchen: JSONDecodeError" in words(lights.run("--model=llm"))


def test_any_ids_give_one_row_and_tests_that_can_be_selected(lights):
    ids = ["a b", "a_b", 7, None, "x" * 70 + "1", "x" * 70 + "2", "退款", "\x1b[2J]"]
    lights.set_tasks([{"id": one, "room": "hall"} for one in ids])
    assert collected(lights)[:4] == ["llm-a_b-seed0", "llm-a_b-seed1", "llm-7", "llm-seed3"]
    run = lights.run("--model=llm", "-v")
    assert [(row["variant"], row["n"]) for row in run.rows] == [("", len(ids))] and "\x1b" not in run.text


def test_only_a_new_task_or_trial_is_paid_for(lights):
    assert lights.paid_for(SAVE)[1] == 3
    lights.set_tasks([{"id": "first", "room": "hall"}, *TASKS])
    run, paid = lights.paid_for(*GATE)
    assert (run.ret, paid, run.json["gate"][0]["n"]) == (0, 1, 3) and "added: 1 sample (first)" in run.text
    assert [lights.paid_for(f"--s1a-trials={trials}")[1] for trials in (3, 4, 4)] == [8, 4, 0]


def test_pruning_keeps_the_trials_of_a_task_that_is_still_there(lights):
    lights.paid_for("--s1a-trials=2")
    lights.set_tasks(TASKS[1:])
    assert "Removed 2 cassettes" in lights.run("--model=llm", "--s1a-prune").text
    assert lights.paid_for("--s1a-trials=2")[1] == 0


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_each_trial_has_its_own_recording_and_the_row_counts_tasks(lights, workers):
    attempts = itertools.count()

    def flaky(request):
        is_first = request["messages"][-1]["content"] == "Light the hall" and not next(attempts)
        return chat_reply(text="No.") if is_first else obeying(request)

    lights.chat.respond = flaky
    lights.set_tasks(TASKS, trials=4)
    for mode in ("auto", "replay"):
        row = lights.run("--model=llm", f"--s1a-http={mode}", *workers).row("llm")
        assert (row["n"], row["episodes"], row["trials"], row["score_ci95"]) == (3, 12, 4, None)
        assert (row["samples"]["0"], row["metrics"]["pass_all"], row["metrics"]["pass_any"]) == (0.75, 2 / 3, 1)


@pytest.mark.parametrize("as_function", [False, True])
def test_entries_with_one_id_are_trials(lights, as_function):
    tasks = [{**task, "attempt": attempt} for attempt in range(4) for task in TASKS]
    test = BENCHMARK.format(tasks=tasks, trials=1)
    lights.project.write("test_lights.py", test.replace("samples=", "samples=lambda data: ") if as_function else test)
    run, paid = lights.paid_for()
    assert (paid, run.row("llm")["n"], run.row("llm")["data_size"], run.row("llm")["trials"]) == (12, 3, 3, 4)
    assert collected(lights, "-k", "hall")[-1] == "llm-light-hall-trial4"


def test_the_random_model_draws_anew_in_each_trial(project):
    project.write("test_parity.py", PARITY)
    row = project.run("--model=random", "--s1a-episodes=4", "--s1a-trials=6").row("random")
    assert row["n"] == 4 and any(0 < score < 1 for score in row["samples"].values())


@pytest.mark.parametrize(
    ("samples", "message"),
    [("[]", "gives no samples"), ("[{1, 2}]", "list of JSON values"), ("'hall'", "must be a list")],
)
def test_samples_that_are_none(lights, samples, message):
    lights.project.write(
        "test_lights.py", BENCHMARK.format(tasks=0, trials=1).replace("samples=0", f"samples={samples}")
    )
    run = lights.run("--model=llm")
    assert run.ret != 0 and message in run.text


def test_the_fixture_needs_samples_and_yields_to_the_users_own(project):
    project.write("test_parity.py", PARITY.replace("def environment(seed)", "def environment(seed, sample)"))
    assert "sample needs a scenario that has some" in project.run("--s1a-episodes=1").text
    project.write("conftest.py", "import pytest\n\n@pytest.fixture\ndef sample():\n    return 1\n")
    assert project.run("--s1a-episodes=1").ret == 0


def test_a_broken_prompt_fails_the_gate_unless_chance_is_allowed(lights):
    lights.run("--model=llm", SAVE)
    lights.set_prompt(BROKEN)
    run = lights.run("--model=llm", "--s1a-http=record", *GATE)
    assert run.ret == 1 and [(check["verdict"], check["needed"]) for check in run.json["gate"]] == [("inconclusive", 5)]
    assert "sample light-hall: 1 -> 0, departs at turn 1: switch with other arguments" in run.text
    assert "s1a show --scenario=lights --model=llm --sample=light-hall" in run.text
    assert lights.run("--model=llm", *GATE, "--s1a-allow-inconclusive").ret == 0
    assert (
        lights.run("--model=llm", *GATE, "--s1a-allow-inconclusive", "--s1a-strict").ret == pytest.ExitCode.USAGE_ERROR
    )
    baseline = (lights.project.path / "baseline.json").read_text(encoding="utf-8")
    assert not any(text in baseline for text in ("control the lights", "It is on", "Light the", "The lights are"))


def test_parametrized_tasks_fail_the_gate_too_and_are_pointed_to_samples(lights):
    test = BENCHMARK.format(tasks=None, trials=1).replace("samples=None", "episodes=1").replace(".pop(", ".get(")
    lights.project.write(
        "test_lights.py", test.replace("@pytest", f"@pytest.mark.parametrize('sample', {TASKS})\n@pytest")
    )
    assert "lights is parametrized into 3 rows of one sample each" in lights.run("--model=llm", SAVE).text
    lights.set_prompt(BROKEN)
    assert lights.run("--model=llm", "--s1a-http=record", *GATE).ret == 1


def test_git_is_told_that_cassettes_are_generated(lights):
    lights.run("--model=llm", "--s1a-trials=2")
    files = [str(file) for file in lights.project.path.glob("cassettes/*/*/*.json")]
    subprocess.run(["git", "init", "-q"], check=True)
    marks = subprocess.check_output(
        ["git", "check-attr", "linguist-generated", *files, "cassettes/theirs.yaml"], text=True
    )
    assert [line.split()[-1] for line in marks.splitlines()] == ["set"] * 6 + ["unspecified"]


def test_a_cassette_named_by_seed_serves_only_the_first_trial(lights):
    by_seed = BENCHMARK.format(tasks=None, trials=1).replace("samples=None", "episodes=3")
    by_seed = by_seed.replace(", sample):", ", seed):").replace("sample.pop", f"{TASKS}[seed].pop")
    lights.project.write("test_lights.py", by_seed)
    assert lights.paid_for()[1] == 3
    lights.set_tasks(TASKS * 2, trials=2)
    assert lights.paid_for()[1] == 9
