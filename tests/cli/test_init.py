import re
import shlex
import sys
import tomllib
import zipfile

import tomli_w

from pytest_s1a.cli import starter
from tests import manual
from tests.project import REPOSITORY


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def use_the_starters_benchmarks(project, monkeypatch):
    """For a run in this process, where other tests have imported the repository's."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "benchmarks"]:
        monkeypatch.delitem(sys.modules, name)
    project.delenv("PYTEST_ADDOPTS")


def examples(page):
    return [shlex.split(line) for line in manual.commands(f"docs/{page}")]


def test_the_starter_runs_offline_as_its_workflow_says(project, s1a, monkeypatch):
    said = s1a("init")
    assert (said.status, said.err, said.json["kept"]) == (0, "", [])
    ours, theirs = (tomllib.loads((root / "pyproject.toml").read_text())["tool"] for root in (REPOSITORY, project.path))
    assert theirs["s1a"] == ours["s1a"]
    assert theirs["pytest"]["ini_options"]["markers"] == ours["pytest"]["ini_options"]["markers"]

    use_the_starters_benchmarks(project, monkeypatch)
    workflow = (project.path / ".github/workflows/benchmarks.yml").read_text()
    workflow = workflow.replace("$SCENARIOS", re.search(r"SCENARIOS: (.*)", workflow)[1])
    workflow = re.sub(r"\n +--", " --", workflow)
    save, gate = (shlex.split(line) for line in re.findall(r"pytest (benchmarks .*)", workflow))
    assert project.run(*save, "--s1a-episodes=3").ret == 0
    run = project.run(*gate, "--s1a-episodes=3")
    assert run.ret == 0, run.text
    assert [(check["source"], check["verdict"]) for check in run.json["gate"]] == [("stand-in", "pass")] * 2
    assert "The gate passed" in (project.path / "results/report.html").read_text(encoding="utf-8")


def test_init_overwrites_nothing(project, s1a):
    project.write("new/benchmarks/blackjack/hand.py", "mine")
    project.write("new/pyproject.toml", '[tool.s1a.models.flan-t5-base]\nkind = "hf"\n')
    (project.path / "new/.gitignore").symlink_to(project.path / "elsewhere")
    before = contents(project.path / "new")
    said = s1a("init", "new")
    after = contents(project.path / "new")
    assert before.items() <= after.items() and not (project.path / "elsewhere").exists()
    assert sorted(said.json["kept"]) == [".gitignore", "benchmarks/blackjack/hand.py", "pyproject.toml"]
    lacking = tomllib.loads(said.json["add_to_pyproject"])["tool"]["s1a"]["models"]
    assert "jev" in lacking and "flan-t5-base" not in lacking and "stand_in" in said.err

    again = s1a("init", "new").json
    assert (again["written"], again["unchanged"]) == (0, said.json["written"])


def test_init_writes_nothing_if_a_file_stands_in_a_folders_place(project, s1a):
    project.write("new/fixtures", "mine")
    assert s1a("init", "new").is_refusal(1, "fixtures is not a folder")
    assert contents(project.path / "new") == {"fixtures": b"mine"}


def test_the_archive_leaves_out_what_a_run_left_behind(project):
    wanted = ["benchmarks/a.py", "cassettes/a/seed-0.json"]
    for name in [*wanted, "benchmarks/__pycache__/a.pyc", "cassettes/a/seed-1.journal", "fixtures/.env", "tests/a.py"]:
        project.write(name, "")
    tables = {"models": {"a.b": {"retries": 1, "options": {"x y": ['"é\\', True]}}}}
    project.write(
        "pyproject.toml", f"[tool.pytest.ini_options]\nmarkers = []\n{tomli_w.dumps({'tool': {'s1a': tables}})}"
    )
    starter.pack(project.path, project.path / "packed.zip")
    with zipfile.ZipFile(project.path / "packed.zip") as packed:
        assert [name for name in packed.namelist() if not name.startswith(".git")] == [*wanted, "pyproject.toml"]
        assert tomllib.loads(packed.read("pyproject.toml").decode())["tool"]["s1a"] == tables


def test_a_wheel_brings_the_tutorials_sample(project, s1a, monkeypatch, tmp_path):
    starter.pack(REPOSITORY, tmp_path / starter.TUTORIAL)
    monkeypatch.setattr(starter, "__file__", str(tmp_path / "starter.py"))
    assert s1a("init", "new", "--tutorial").json["next"] == "cd new && s1a audit log.jsonl"
    sample = REPOSITORY / "examples/tutorial"
    assert contents(project.path / "new") == {file.name: file.read_bytes() for file in sample.glob("[a-zA-Z]*.*")}


def test_the_examples_of_the_commands(project, s1a):
    """Their pytest command is the one that `init` suggests, which the check of the installed package runs."""
    commands = examples("commands.md")
    said = {words[1]: s1a(*words[1:]) for words in commands if words[0] == "s1a"}
    assert {name: one.status for name, one in said.items()} == dict.fromkeys(
        ["init", "list", "run", "decide", "probe"], 0
    )
    assert [words for words in commands if words[0] != "s1a"] == [shlex.split(said["init"].json["next"])]
    assert [(row["source"], row["episodes"]) for row in said["run"].json["rows"]] == [("stand-in", 20), ("local", 20)]
    assert (project.path / "report.html").exists()
    assert said["decide"].json["choice"] in ("payment", "logistics")
    assert (said["probe"].json["cases"], said["probe"].json["ok"]) == (72, False)


def test_the_examples_of_the_report(project, s1a, monkeypatch):
    s1a("init")
    use_the_starters_benchmarks(project, monkeypatch)
    run, *commands = examples("results.md")
    assert project.run(*run[1:], "--s1a-episodes=4").ret == 0
    said = [s1a(*words[1:]).json for words in commands if words[0] == "s1a"]
    assert said[0]["episodes"] == 8 and said[1]["models"] == ["jev (stand-in)", "rule"]


def test_a_terminal_gets_sentences(project, s1a, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = s1a("init", "helpdesk", "--tutorial").out.splitlines()
    assert re.fullmatch(r"Wrote \d+ files to .*helpdesk\.", lines[0])
    assert lines[1:] == ["Next: cd helpdesk && s1a audit log.jsonl"]
