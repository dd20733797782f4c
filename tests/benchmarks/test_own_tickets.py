"""A team's own file, through a real pytest and the real agent."""

import csv
import io

import pytest

from tests.servers import picking

QUEUES = [f"Desk {letter}" for letter in "ABCDEFGHIJKLMN"]
ROWS = [[f"Café {n}", f"Line one;\nfor {queue.lower()}", queue] for n, queue in enumerate(QUEUES * 2)]


def export(rows, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(rows)
    return out.getvalue()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def route(project):
    project.use_benchmarks(cassettes=False)
    project.write("tickets.csv", export([["Subject", "Body", "Group"], *ROWS]))
    return lambda *args: project.run("benchmarks/ticket_router", *args)


def test_every_row_is_played_and_an_excel_export_sends_the_same_requests(project, route, jev_server):
    project.use_jev(jev_server)
    jev_server.respond = picking(lambda state, question: state["description"][-6:].replace("desk n", "desk a"))
    clean = route("--s1a-data=tickets.csv", "--model=jev", "-v", "--s1a-set=queues.Desk B=the second desk")
    assert sorted(request["state"]["title"] for request in jev_server.requests) == sorted(row[0] for row in ROWS)
    assert jev_server.requests[0]["questions"]["act"]["criteria"]["desk b"] == "the second desk"
    assert clean.row("jev")["score"] == pytest.approx(26 / 28)
    assert "26/28" in clean.text
    assert "desk n 0/2" in clean.text

    rows = [
        ["Open tickets"],
        [],
        ["Owner", " SUBJECT", "body ", "group"],
        *(["Zoë", s, b, g.upper()] for s, b, g in ROWS),
    ]
    (project.path / "excel.csv").write_bytes(export([*rows, ["", "", "", ""]], ";").encode("cp1252"))
    messy = route("--s1a-data=excel.csv", "--model=jev", "--s1a-set=queues.Desk B=the second desk")
    assert jev_server.bodies[28:] == jev_server.bodies[:28]
    assert "Read the file as cp1252" in " ".join(messy.text.split())
    assert messy.row("jev")["samples"] == clean.row("jev")["samples"]


def test_a_bad_file_stops_the_run_with_its_line(project, route):
    project.write("tickets.csv", "Subject,Body,Group\na,b,x\nc,d,\n")
    run = route("--s1a-data=tickets.csv")
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    assert run.text.count('tickets.csv line 3: label (column "Group") is empty') == 1
    assert "Traceback" not in run.text


def test_own_data_neither_replays_nor_overwrites_the_shipped_cassettes(project, route, jev_server):
    settings = project.path / "pyproject.toml"
    text = settings.read_text()
    assert "http://127.0.0.1:8137/v1/systemone" in text
    settings.write_text(text.replace("http://127.0.0.1:8137/v1/systemone", jev_server.url))
    assert route("--model=flan-t5-base", "--s1a-episodes=2").ret == 0
    assert route("--model=jev", "--s1a-episodes=2").row("jev")["source"] == "stand-in"
    # The hardest case: the shipped file's name and its very tickets, so that every request would match.
    project.write("own/tickets.jsonl", (project.path / "fixtures/tickets.jsonl").read_text("utf-8"))
    own = ("--s1a-data=own/tickets.jsonl", "--s1a-episodes=2")
    shipped = contents(project.path / "cassettes")
    assert sum(path.suffix == ".json" for path in shipped) == 2

    for folder in ([], ["--s1a-cassettes=cassettes"]):
        assert "passed" not in route(*own, *folder, "--model=jev,flan-t5-base", "--s1a-http=replay").outcomes
    assert route(*own, "--model=flan-t5-base", "--s1a-http=record").rows[0]["source"] == "live"
    assert contents(project.path / "cassettes") == shipped
    assert len(list(project.path.glob("results/cassettes/**/*sample-*.json"))) == 2

    assert route(*own, "--model=flan-t5-base", "--s1a-http=record", "--s1a-cassettes=cassettes").ret == 0
    assert contents(project.path / "cassettes").items() > shipped.items()


def test_the_gate_takes_an_edited_ticket_for_a_new_one_and_another_file_for_another_row(project, route):
    own = ("--s1a-data=tickets.csv", "--model=first")
    gate = ("--benchmark-compare=0001", "--s1a-compare-fail=score:1")
    assert route(*own, "--benchmark-save=main").ret == 0
    same = route(*own, *gate)
    assert (same.ret, [check["verdict"] for check in same.json["gate"]]) == (0, ["pass"])

    shipped = route(*own[1:], "--s1a-episodes=3", *gate)
    assert shipped.ret == 1
    assert "pass" not in [check["verdict"] for check in shipped.json["gate"]]

    project.write("tickets.csv", export([["Subject", "Body", "Group"], *ROWS[:-1], ["Edited", *ROWS[-1][1:]]]))
    edited = route(*own, *gate)
    assert (edited.ret, [(check["verdict"], check["n"]) for check in edited.json["gate"]]) == (0, [("pass", 27)])
    assert route(*own, *gate, "--s1a-strict").ret == 1


def test_ticket_router_points_to_ticket_table_which_routes_the_same_tickets_at_once(project, route, jev_server):
    project.use_jev(jev_server)
    jev_server.respond = picking(lambda state, question: state["description"][-6:].replace("desk n", "desk a"))
    project.write("tickets.csv", export([["Subject", "Body", "Group"], *ROWS, ["No label", "yet", ""]]))
    options = ("--s1a-data=tickets.csv", "--s1a-set=skip_unlabelled=on", "--model=rule,jev", "--s1a-concurrency=8")
    serial = route(*options)
    table = project.run("benchmarks", "-m", "ticket_table", *options)
    assert serial.text.count("-m ticket_table") == 1 and table.ret == 0
    for model in ("jev", "rule"):
        assert table.row(model)["score"] == pytest.approx(serial.row(model)["score"])
    asked = [(str(one["state"]), *one["questions"].values()) for one in jev_server.requests]
    assert dict(asked[:28]) == dict(asked[28:]) and len(asked) == 56
    assert set() < set(serial.episodes[0].notes) <= set(table.episodes[0].notes)
    assert "8 calls were in flight" in " ".join(table.text.split())
    assert "test_ticket_table" not in project.run("benchmarks", "--collect-only").text
