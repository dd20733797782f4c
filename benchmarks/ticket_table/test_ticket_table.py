"""The tickets of ticket_router as labelled cases. No agent runs, so --s1a-concurrency can keep many in flight."""

from collections import Counter
from dataclasses import replace
from hashlib import sha256

import pytest

from benchmarks.ticket_router.environment import SCENARIO, load
from benchmarks.ticket_router.keywords import pick_queue
from pytest_s1a import Case, Question

TICKET_TABLE = replace(
    SCENARIO,
    name="ticket_table",
    description="route a table of tickets, many at a time",
    samples=None,
    episodes=1,
    rule=lambda state, question: pick_queue(
        f"{state.get('title', '')}\n{state.get('description', '')}", question.options
    ),
)


@pytest.mark.s1a(TICKET_TABLE)
def test_ticket_table(evaluate, slot_model, s1a_data, s1a_settings):
    inbox = load(s1a_data, s1a_settings)
    question = Question("choice", None, inbox.queues)
    # Without an id, a ticket is named by its text, so that it keeps its name when the file grows.
    names, met = (
        [ticket.id or sha256(repr(ticket.shown).encode()).hexdigest()[:12] for ticket in inbox.tickets],
        Counter(),
    )
    cases = []
    for name, ticket in zip(names, inbox.tickets, strict=True):
        met[name] += 1
        cases.append(Case(name if met[name] == 1 else f"{name}-{met[name]}", ticket.shown, question, ticket.label))
    assert evaluate(slot_model, cases, note=inbox.note).finished
