"""Route one support ticket to its queue."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.data import FILE_SETTINGS, FIXTURES, file_options
from benchmarks.ticket_router.keywords import pick_queue
from benchmarks.ticket_router.tickets import Inbox, read_inbox
from pytest_s1a import Scenario, View

# Names no queue, so that it serves a team's own tickets too.
RULES = (
    "Send this support ticket to the one queue that should handle it. Go by what the customer needs now, not by "
    "topics that are only background, already settled or ruled out. The ticket may be in any language."
)


def load(data: Path, settings: Mapping[str, Any]) -> Inbox:
    stable = settings.get("stable_order", False)
    return read_inbox(Path(data), settings["columns"], settings["queues"], stable=stable, **file_options(settings))


def samples(data: Path, settings: Mapping[str, Any]) -> list[dict[str, str]]:
    return [ticket.identity for ticket in load(data, settings).tickets]


class TicketRouter:
    def __init__(self, inbox: Inbox, seed: int) -> None:
        self.ticket = inbox.tickets[seed]
        self.queues = inbox.queues
        self.note = inbox.note
        self.routed_to: str | None = None

    def observe(self) -> View:
        return View(
            state=self.ticket.shown,
            options=self.queues if self.routed_to is None else {},
            score=float(self.routed_to == self.ticket.label),
            expected=self.ticket.label,
        )

    def act(self, key: str) -> None:
        if key not in self.observe().options:
            raise ValueError(f"The ticket can't be sent to {key!r}.")
        self.routed_to = key

    def queue_by_keywords(self) -> str:
        return pick_queue(f"{self.ticket.title}\n{self.ticket.description}", self.queues)


SCENARIO = Scenario(
    "ticket_router",
    description="route a support ticket to its queue",
    rules=RULES,
    data=FIXTURES / "tickets.jsonl",
    samples=samples,
    max_steps=1,
    timeout=60,
    score_range=(0, 1),
    rule=TicketRouter.queue_by_keywords,
    settings={"queues": {}, "columns": {}, "stable_order": False, **FILE_SETTINGS},
)
