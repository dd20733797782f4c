import json
from collections import Counter, defaultdict

import pytest

from benchmarks.ticket_router import tickets
from benchmarks.ticket_router.environment import SCENARIO, TicketRouter, load
from benchmarks.ticket_router.keywords import pick_queue
from pytest_s1a import DataError, read_records

OWN = "Subject,Body,Group\nLate,Still waiting,Field Ops\nBill,Too high,Billing\nVan,Never came,Field Ops\n"


@pytest.fixture
def inbox_of(tmp_path):
    def inbox_of(text, name="own.csv", **settings):
        path = tmp_path / name
        if text is not None:
            path.write_text(text, "utf-8")
        return load(path, {**SCENARIO.settings, **settings})

    return inbox_of


def test_every_shipped_ticket_is_played_once_and_shows_nothing_else():
    rows = [json.loads(line) for line in SCENARIO.data.read_text("utf-8").splitlines()]
    by_text = {row["description"]: row for row in rows}
    inbox = load(SCENARIO.data, SCENARIO.settings)
    for seed in range(150):
        view = TicketRouter(inbox, seed).observe()
        row = by_text.pop(view.state["description"])
        assert view.state == {name: row[name] for name in ("title", "description", "order_status") if name in row}
        assert (view.expected, view.options) == (row["label"], tickets.SHIPPED_QUEUES)
    assert not by_text
    assert Counter(row["label"] for row in rows) == dict.fromkeys(tickets.SHIPPED_QUEUES, 30)
    assert inbox.note is None


def test_the_order_status_alone_does_not_give_the_queue_away():
    shipped = load(SCENARIO.data, SCENARIO.settings).tickets
    queues = defaultdict(Counter)
    for ticket in shipped:
        queues[ticket.order_status][ticket.label] += 1
    # Fitted to the very tickets that it is scored on, so no look-up does better. Chance is 0.2.
    assert sum(max(counts.values()) for counts in queues.values()) / len(shipped) <= 0.3


@pytest.mark.parametrize("queue", ["billing", "field ops"])
def test_only_the_right_queue_scores(inbox_of, queue):
    router = TicketRouter(inbox_of(OWN), 0)
    before = router.observe()
    router.act(queue)
    after = router.observe()
    assert (before.score, after.score, after.options) == (0, queue == before.expected, {})


def test_a_file_brings_its_own_queues(inbox_of):
    inbox = inbox_of(OWN, queues={"BILLING": "invoices"})
    assert list(inbox.queues.items()) == [("billing", "invoices"), ("field ops", None)]
    assert inbox.note == "Read title from 'Subject', description from 'Body', label from 'Group'."


def test_the_spelling_of_labels_and_the_order_of_rows_change_nothing(inbox_of):
    messy = "Subject,Body,Group\nVan,Never came,FIELD  OPS\nBill,Too high, billing.\nLate,Still waiting,Ｆield ops\n"
    assert inbox_of(messy, "messy.csv") == inbox_of(OWN)


def test_settings_name_the_columns(inbox_of):
    text = "Subject,Group,Desk\nLate,x,north\nBill,x,south\n"
    inbox = inbox_of(text, columns={"label": "desk", "description": "Subject"})
    assert {(ticket.description, ticket.label) for ticket in inbox.tickets} == {("Late", "north"), ("Bill", "south")}


def test_repeated_tickets_are_played_and_noted(inbox_of):
    inbox = inbox_of(OWN + "Bill,Too high,Billing\n")
    assert len(inbox.tickets) == 4
    assert "1 of 4 tickets repeat another" in inbox.note


@pytest.mark.parametrize(
    ("text", "settings", "wanted"),
    [
        (OWN.replace("Group", "Desk"), {}, "line 1: no label; columns found: Subject, Body, Desk.*columns.label=NAME"),
        (OWN.replace("Body", "Inhalt"), {}, "line 1: no description.*columns.description=NAME"),
        (OWN, {"columns": {"title": "Betreff"}}, "line 1: no title"),
        (OWN, {"columns": {"queue": "Group"}}, "columns.queue names no column"),
        (OWN, {"queues": {"biling": "x"}}, "describes 'biling'.*'billing', 'field ops'"),
        (OWN + "Hi,There,\n", {}, r'line 5: label \(column "Group"\) is empty'),
        (OWN + ",,Billing\n", {}, "line 5: the ticket has no title and no description"),
        ("Ticket ID,Body,Group\n1,x,a\n1,y,b\n", {}, r'line 3: id \(column "Ticket ID"\) "1" is also on line 2'),
        (OWN.replace("Billing", "field ops"), {}, "the column 'Group' holds 1"),
        ("Body,Group\n" + "".join(f"x,{n}\n" for n in range(256)), {}, "the column 'Group' holds 256"),
        (None, {}, "no such file"),
    ],
)
def test_an_unusable_file_or_setting_is_named(inbox_of, text, settings, wanted):
    with pytest.raises(DataError, match=wanted):
        inbox_of(text, **settings)


def test_a_file_is_parsed_again_only_when_it_or_the_settings_change(inbox_of, monkeypatch):
    reads = []
    monkeypatch.setattr(tickets, "read_records", lambda *args, **kw: reads.append(1) or read_records(*args, **kw))
    assert inbox_of(OWN) is inbox_of(None)
    assert len(reads) == 1
    assert inbox_of(None, queues={"billing": "x"}).queues["billing"] == "x"
    assert len(inbox_of(OWN + "New,One,Billing\n", queues={"billing": "x"}).tickets) == 4


def test_a_hundred_thousand_tickets_load(inbox_of):
    rows = "".join(f'{n},Subject {n},"Line one\nline {n}",Queue {n % 14}\n' for n in range(100_000))
    inbox = inbox_of("id,Subject,Body,Group\n" + rows)
    assert (len(inbox.tickets), len(inbox.queues)) == (100_000, 14)


def test_the_rule_reads_names_and_descriptions():
    queues = {"billing": None, "field ops": "vans and engineers", "human": None}
    assert pick_queue("I was BILLED twice", queues) == "billing"
    assert pick_queue("No engineer came", queues) == "field ops"
    assert pick_queue("Hello", queues) == "human"
    assert pick_queue("Hello", {"a": None, "b": None}) == "a"
