"""A file of labelled tickets, ours or a team's own."""

from __future__ import annotations

import random
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.data import content_hash, once_per_file
from pytest_s1a import DataError, read_records

# What helpdesks call each column, best first. A plain "status" is the ticket's, not the order's.
COLUMNS = {
    "id": ("id", "ticket id", "ticket number", "issue key"),
    "title": ("title", "subject", "ticket subject", "summary", "short description"),
    "description": ("description", "body", "ticket description", "text", "message", "content", "details"),
    "order_status": ("order_status",),
    "label": (
        *("label", "queue", "group", "group name", "assignment group", "team", "department", "category"),
        *("label text", "label name", "queue name", "team name", "department name", "category name"),
    ),
}
SHIPPED_QUEUES = {
    "logistics": "shipping and delivery: late, lost or misdirected parcels, tracking, changes to a delivery",
    "payment": "charges, payment methods, invoices, prices, discount codes and gift cards",
    "returns": "sending goods back, exchanges, repairs, faulty or wrong items, and refunds for returned goods",
    "account": "signing in, passwords, profile details, notifications, privacy, closing an account",
    "human": "the customer asks for a person, raises a legal or safety matter, needs two other queues, or fits none",
}
# As many options as a choice question can have.
MAX_QUEUES = 255


@dataclass(frozen=True, order=True)
class Ticket:
    title: str
    description: str
    order_status: str
    label: str
    id: str = ""

    @property
    def shown(self) -> dict[str, str]:
        """All that a model sees of it."""
        parts = {"title": self.title, "description": self.description, "order_status": self.order_status}
        return {name: text for name, text in parts.items() if text}

    @property
    def identity(self) -> dict[str, str]:
        return {"id": self.id, **self.shown} if self.id else self.shown


@dataclass(frozen=True)
class Inbox:
    tickets: list[Ticket]  # in the order of play
    queues: dict[str, str | None]  # with their descriptions
    note: str | None


def queue_name(label: str) -> str:
    """Labels that differ only in case, spacing, letter width or a final full stop are one queue."""
    name = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return name.rstrip(". ") or name


@once_per_file
def read_inbox(
    path: Path, /, columns: Mapping[str, str], descriptions: Mapping[str, str], *, stable: bool = False, **options: Any
) -> Inbox:
    """`columns` and `descriptions` are the settings `columns` and `queues`; `options` go to the reader."""
    for column in columns:
        if column not in COLUMNS:
            raise DataError(f"The setting columns.{column} names no column of a ticket. Known: {', '.join(COLUMNS)}.")
    named = {column: str(name) for column, name in columns.items()}
    records = read_records(
        path,
        {**named, **{column: names for column, names in COLUMNS.items() if column not in named}},
        label="label",
        present=["description", *named],
        unique="id",
        hint="Or say which it is: --s1a-set columns.{column}=NAME",
        **options,
    )
    tickets = []
    for record in records:
        title, description = record.text("title"), record.text("description")
        if not title and not description:
            raise record.error("the ticket has no title and no description. Fill one in, or remove the row.")
        label = queue_name(record.text("label"))
        tickets.append(Ticket(title, description, record.text("order_status"), label, record.text("id")))
    headers = {column: header for record in records for column, header in record.headers.items()}
    queues = _queues(path, headers["label"], {ticket.label for ticket in tickets}, descriptions)
    # Sorted first, so that the order of the file's rows doesn't matter.
    tickets.sort()
    if stable:
        tickets.sort(key=lambda ticket: content_hash(*ticket.identity.values()))
    else:
        random.Random("ticket_router").shuffle(tickets)
    return Inbox(tickets, queues, _note(headers, tickets, records.notes))


def _queues(path: Path, header: str, labels: set[str], descriptions: Mapping[str, str]) -> dict[str, str | None]:
    # A setting that describes every label is the whole list, so a queue can outlast its last ticket.
    described = set(map(queue_name, descriptions))
    names = described if described >= labels else labels
    if not 2 <= len(names) <= MAX_QUEUES:
        raise DataError(
            f"{path}: routing needs 2 to {MAX_QUEUES} queues, and the column {header!r} holds {len(names):,}. "
            "If the queue is in another column, name it: --s1a-set columns.label=NAME"
        )
    queues: dict[str, str | None]
    if names <= SHIPPED_QUEUES.keys():
        queues = {queue: text for queue, text in SHIPPED_QUEUES.items() if queue in names}
    else:
        queues = dict.fromkeys(sorted(names))
    for label, text in descriptions.items():
        if queue_name(label) not in queues:
            raise DataError(
                f"{path}: the setting queues describes {label!r}, but no ticket has that label. "
                f"Correct it or remove it. The file's queues: {', '.join(map(repr, queues))}."
            )
        queues[queue_name(label)] = str(text).strip() or None
    return queues


def _note(headers: Mapping[str, str], tickets: list[Ticket], notes: list[str]) -> str | None:
    """What a reader of the score should know: which columns were taken on a guess, and whether tickets repeat."""
    sentences = list(notes)
    taken = [f"{column} from {headers[column]!r}" for column in COLUMNS if headers.get(column, column) != column]
    if taken:
        sentences.append(f"Read {', '.join(taken)}.")
    if repeats := len(tickets) - len({(t.title, t.description, t.order_status, t.label) for t in tickets}):
        sentences.append(f"{repeats:,} of {len(tickets):,} tickets repeat another, so the interval is too narrow.")
    return " ".join(sentences) or None
