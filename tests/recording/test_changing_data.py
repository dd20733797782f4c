"""Samples go by their identity: only new rows are paid for, and the gate keeps its verdict."""

import subprocess

import pytest

from tests.servers import Raw, picking

TICKETS = """
import pytest
from pytest_s1a import Scenario, View, read_records

def rows(data):
    return [{name: record.text(name) for name in ("id", "text", "label")} for record in read_records(data)]

class Route:
    def __init__(self, row):
        self.row, self.to = row, None
    def observe(self):
        options = {} if self.to else {"a": None, "b": None}
        return View(self.row["text"], options, float(self.to == self.row["label"]), expected=self.row["label"])
    def act(self, key):
        self.to = key

def samples(data):
    return [{"id": row["id"], "text": row["text"]} for row in rows(data)]

@pytest.mark.s1a(Scenario("route", rules="Route.", data="rows.csv", score_range=(0, 1), samples=samples))
def test_route(play, slot_model, seed, s1a_data):
    play(slot_model, Route(rows(s1a_data)[seed]))
"""
BY_SEED = TICKETS.replace("samples=samples", "episodes=lambda data: len(rows(data))")
CASES = """
import pytest
from pytest_s1a import Scenario, read_cases

@pytest.mark.s1a(Scenario("route", rules="Route.", data="rows.csv", episodes=1, score_range=(0, 1)))
def test_route(evaluate, slot_model, s1a_data):
    evaluate(slot_model, read_cases(s1a_data))
"""
GATE = ("--benchmark-compare", "--s1a-compare-fail=score:0.05")
both = pytest.mark.parametrize("source", [TICKETS, CASES], ids=["tickets", "cases"])


def rows(numbers):
    return [f"T{number},text {number} {'ab'[number % 2]},{'ab'[number % 2]}" for number in numbers]


@pytest.fixture
def run(project, jev_server):
    """Runs on these lines, and gives the run with the texts that were paid for."""
    project.use_jev(jev_server)
    jev_server.respond = picking(lambda state, question: state[-1])

    def run(lines, *arguments, encoding="utf-8"):
        (project.path / "rows.csv").write_text("\n".join(["id,text,label", *lines]), encoding)
        jev_server.requests.clear()
        return project.run("--model=jev", *arguments), sorted(request["state"] for request in jev_server.requests)

    return run


def cassette_lines(project):
    files = sorted(project.path.glob("cassettes/**/*.json"))
    return {
        (path.name, line.rstrip(",")) for path in files for line in path.read_text().splitlines() if '"request"' in line
    }


@pytest.mark.parametrize(("source", "size"), [(TICKETS, 30), (CASES, 3000)], ids=["tickets", "cases"])
def test_ten_rows_added_one_removed_and_the_rest_reversed(project, run, source, size):
    project.write("test_route.py", source)
    run(rows(range(size)), "--benchmark-save=main")
    before = cassette_lines(project)
    changed, paid = run(rows(range(size + 9, 0, -1)), *GATE)
    assert paid == sorted(line.split(",")[1] for line in rows(range(size, size + 10)))
    after = cassette_lines(project)
    assert before <= after and len(after - before) == 10
    (check,) = changed.json["gate"]
    assert (changed.ret, check["verdict"]) == (0, "pass") and f"{size - 1:,}" in changed.text


@both
def test_order_labels_and_encoding_cost_nothing_and_a_changed_text_one_call(project, run, source):
    project.write("test_route.py", source)
    run(rows(range(4)))
    files = {path: path.read_bytes() for path in project.path.glob("cassettes/**/*.json")}
    relabelled, paid = run([*rows([3, 2, 1]), "T0,text 0 a,b"], encoding="utf-16")
    assert (paid, relabelled.row("jev")["score"]) == ([], 0.75)
    assert files == {path: path.read_bytes() for path in project.path.glob("cassettes/**/*.json")}
    assert run([*rows([1, 2, 3]), "T0,reworded a,a"])[1] == ["reworded a"]


@both
def test_in_replay_a_new_row_names_the_command_that_pays_for_it_alone(project, run, source):
    project.write("test_route.py", source)
    run(rows(range(4)))
    failed, paid = run(rows(range(5)), "--s1a-http=replay")
    assert (failed.ret, paid) == (1, []) and "--s1a-http=auto" in failed.text and "http=record" not in failed.text


@pytest.mark.parametrize(
    ("before", "after"), [(TICKETS, TICKETS), (BY_SEED, TICKETS), (CASES, CASES)], ids=["tickets", "by seed", "cases"]
)
def test_a_changed_prompt_is_not_taken_for_new_rows(project, run, before, after):
    project.write("test_route.py", before)
    run(rows(range(4)))
    project.write("test_route.py", after.replace("Route.", "Route well."))
    failed, paid = run(rows(range(4)))
    assert (failed.ret, paid) == (1, []) and "Route well." in failed.text


@pytest.mark.parametrize("workers", [0, 2])
def test_cassettes_named_by_seed_follow_their_samples_and_unused_ones_are_pruned(project, run, workers):
    project.write("test_route.py", BY_SEED)
    run(rows(range(6)))
    project.write("test_route.py", TICKETS)
    lines = rows([6, 5, 4, 3, 2])
    assert "no sample uses" not in run(lines, "--s1a-seed=1")[0].text  # a part can't tell
    changed, paid = run(lines, f"-n{workers}")
    assert (paid, changed.row("jev")["score"]) == (["text 6 a"], 1)
    assert "Found 2 cassettes that no sample uses, such as cassettes/route/jev/seed-0.json" in changed.text
    assert "Removed 2 cassettes" in run(lines, "--s1a-prune")[0].text
    project.go_offline()
    offline, _ = run(lines)
    assert offline.ret == 0 and "no sample uses" not in offline.text and len(cassette_lines(project)) == 5


def test_pruning_takes_a_removed_case_out_of_its_cassette(project, run):
    project.write("test_route.py", CASES)
    run(rows(range(6)))
    project.go_offline()
    assert "2 recorded calls that no sample uses" in run(rows(range(4)))[0].text
    run(rows(range(4)), "--s1a-prune")
    assert len(cassette_lines(project)) == 4 and run(rows(range(4)))[0].ret == 0


def test_the_first_recording_says_when_git_will_take_the_users_text(project, run):
    subprocess.run(["git", "init", "-q"], cwd=project.path, check=True)
    project.write("test_route.py", TICKETS)
    project.configure('[tool.s1a.scenarios.route]\ndata = "rows.csv"')
    assert run(rows(range(3)))[0].text.count("git will take them") == 1
    assert "git will take" not in run(rows(range(3)))[0].text
    project.write(".gitignore", "cassettes/\n")
    assert "git will take" not in run(rows(range(4)))[0].text


def test_texts_that_a_firewall_refuses_stop_no_later_run_and_hide_no_changed_prompt(project, run, jev_server):
    project.write("test_route.py", CASES)
    answer = jev_server.respond
    jev_server.respond = lambda request: Raw(403, "<html>") if "5 " in request["state"] else answer(request)
    run(rows(range(120)))
    again, paid = run(rows(range(120)))
    assert (len(paid), again.row("jev")["score"]) == (12, pytest.approx(0.9))
    project.write("test_route.py", CASES.replace("Route.", "Route well."))
    changed, paid = run(rows(range(120)))
    assert paid == [] and "Route well." in changed.text


def test_an_outage_in_a_recording_of_cases_is_taken_up(project, run, jev_server):
    project.write("test_route.py", CASES)
    project.add_model("jev", retries=0)
    answer = jev_server.respond
    jev_server.respond = lambda request: Raw(503) if len(jev_server.requests) > 50 else answer(request)
    run(rows(range(60)), "--s1a-http=record")
    assert len(run(rows(range(60)), "--s1a-http=record")[1]) == 10
