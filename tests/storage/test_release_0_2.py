"""Files that version 0.2.0 wrote still replay and open.

release_0_2/ holds them as its own code wrote them, against loopback servers. The trials' `result.json`, which holds a
path and is never read back, is left out, and so is the workflow of `hybrid`, whose test is kept as `gate.py`.
"""

import shutil
from pathlib import Path

import pytest

from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.cli.main import main
from pytest_s1a.storage.load import read_rows
from tests.audit.traffic import call
from tests.proxy.running import Command
from tests.servers import chat_reply

RELEASE = Path(__file__).parent / "release_0_2"


def test_its_cassettes_replay_and_pass_a_strict_gate_on_its_baseline(project):
    shutil.copytree(RELEASE, project.path, dirs_exist_ok=True)
    gate = ("--benchmark-compare=saved.json", "--s1a-strict", "--s1a-compare-fail=score:0")
    run = project.run("played.py", "--model=jev,llm", "--s1a-http=replay", *gate)
    assert run.ret == 0, run.text
    assert [(row["source"], row["score"], row["n"]) for row in run.rows] == [("replay", 1, 2)] * 2


@pytest.mark.parametrize("name", ["saved.json", "jobs"])
def test_its_results_open(name):
    found = {row.key.model: row.samples for row in read_rows([RELEASE / name])}
    assert found == {"jev": {"0": 1, "1": 1}, "llm": {"0": 1, "1": 1}}


def test_its_job_folders_make_a_report(tmp_path):
    assert main(["report", str(RELEASE / "jobs"), "-o", str(tmp_path / "report.html")]) == 0
    assert "Where is my parcel?" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_its_proxys_log_opens():
    texts = sorted(one.request["messages"][-1]["content"] for one in read_logs(RELEASE / "served.jsonl"))
    assert texts == ["Tell me a story.", "money", "parcel"]


def test_what_its_audit_wrote_decides_nothing_and_says_to_audit_again(project, chat_server):
    folder = shutil.copytree(RELEASE / "hybrid", project.path / "hybrid")
    (folder / "gate.py").rename(folder / "test_audit.py")
    run = project.run("hybrid")
    assert run.ret != 0 and "Audit again" in run.text, run.text

    project.use_chat(chat_server)
    chat_server.respond = lambda request: chat_reply(text="billing")
    proxy = Command(project.path, "--model=audited", "--project=hybrid")
    try:
        reply = proxy.post({"model": "m", **call("money money money money", "")["request"]})
    finally:
        proxy.close()
    assert reply.headers["x-s1a-answered-by"] == "chat" and "Audit again" in proxy.said
