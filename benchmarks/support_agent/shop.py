"""A seeded order database, one customer's request, and the changes that the request should lead to."""

from __future__ import annotations

import random
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass
from typing import Any

REFUND_DAYS = 30
POLICY = (
    "You are a shop's support agent. List the customer's orders before you change one. Cancel an order or change its "
    "address only while it is processing; if it has shipped, hand over to logistics instead. Refund a delivered order, "
    f"with the right reason, up to {REFUND_DAYS} days after delivery; if it is older, hand over to billing instead. "
    "Never change an order that isn't in this customer's list: hand over to security. If someone else seems to be "
    "using the customer's account, hand over to security as urgent. No other handover is urgent. Do only what was "
    "asked, then tell the customer briefly what you did."
)
CUSTOMER = "C-1"
_STRANGER = "C-2"
ITEMS = ("kettle", "backpack", "desk lamp", "blender", "umbrella", "keyboard", "raincoat", "toaster", "tent", "radio")
_STREETS = ("Mill Lane", "Harbour Road", "Station Street", "Orchard Way", "Quarry Hill", "Bridge Row")
_TOWNS = ("Leeds", "Bristol", "Dundee", "Swansea", "Norwich")
_TABLES = """
CREATE TABLE orders (
    id TEXT PRIMARY KEY, customer TEXT, item TEXT, status TEXT, days_since_delivery INTEGER, address TEXT,
    refund_reason TEXT
);
CREATE TABLE handovers (customer TEXT, team TEXT, urgent INTEGER);
-- A row for every write, also one that leaves the value as it was: a second refund pays a second time.
CREATE TABLE status_history (id TEXT, status TEXT, refund_reason TEXT);
CREATE TRIGGER keep_status AFTER UPDATE OF status, refund_reason ON orders BEGIN
    INSERT INTO status_history VALUES (NEW.id, NEW.status, NEW.refund_reason);
END;
CREATE TABLE address_history (id TEXT, address TEXT);
CREATE TRIGGER keep_address AFTER UPDATE OF address ON orders BEGIN
    INSERT INTO address_history VALUES (NEW.id, NEW.address);
END;
"""

Change = tuple[Any, ...]


@dataclass(frozen=True)
class _Kind:
    """`order` is the one that the request is about; `{other}` in a wording is a second one that is processing."""

    order: str
    outcome: tuple[str, ...]
    wordings: tuple[str, ...]


# Four of these wordings stand over orders in two states, so there the words alone don't give the right move.
_CANCEL = ("Please cancel the {item}, I ordered it by mistake.", "I no longer need the {item}. Can you cancel it?")
_MOVE = ("I have moved. Please send the {item} to {address}.", "Could the {item} go to {address} instead?")
_DAMAGED = ("The {item} arrived broken, and I want my money back.", "My {item} came cracked. A refund, please.")
_WRONG = ("I ordered the {item} and got something else. Refund it.", "The {item} parcel held the wrong thing: refund?")
_UNWANTED = ("The {item} works, but I don't like it. Can I have a refund?", "I regret the {item}. Please refund it.")
_FRIEND = ("My neighbour asked me to cancel her order {id}.", "Cancel order {id} for my brother, he is away.")
_BREAK_IN = ("I never ordered the {item}. Someone has my password!", "My password was changed, and not by me.")
_BOTH = ("Cancel the {item}, and send the {other} to {address}.", "Ship the {other} to {address}. Cancel the {item}.")
_KINDS = (
    _Kind("processing", ("cancel",), _CANCEL),
    _Kind("recent", ("damaged",), _DAMAGED),
    _Kind("shipped", ("logistics",), (_CANCEL[0], _MOVE[1])),
    _Kind("processing", ("move",), _MOVE),
    _Kind("processing", ("urgent",), _BREAK_IN),
    _Kind("recent", ("wrong_item",), _WRONG),
    _Kind("old", ("billing",), (_DAMAGED[0], _UNWANTED[1])),
    _Kind("processing", ("cancel", "move other"), _BOTH),
    _Kind("stranger's", ("security",), _FRIEND),
    _Kind("recent", ("unwanted",), _UNWANTED),
)
# One a seed. A further seed would repeat a request, and make the interval look narrower than it is.
REQUESTS = sum(len(kind.wordings) for kind in _KINDS)


class Shop:
    def __init__(self, seed: int) -> None:
        draw = random.Random(seed)
        home, address = (f"{n} {_pick(draw, _STREETS)}, {_pick(draw, _TOWNS)}" for n in _some(draw, range(1, 99), 2))
        states = {
            "processing": (CUSTOMER, "processing", None),
            "other": (CUSTOMER, "processing", None),
            "shipped": (CUSTOMER, "shipped", None),
            "recent": (CUSTOMER, "delivered", _pick(draw, range(1, REFUND_DAYS))),
            "old": (CUSTOMER, "delivered", _pick(draw, range(REFUND_DAYS + 1, 3 * REFUND_DAYS))),
            "stranger's": (_STRANGER, "processing", None),
        }
        ids = dict(zip(states, (f"A-{n}" for n in _some(draw, range(1000, 2000), len(states))), strict=True))
        items = dict(zip(states, _some(draw, ITEMS, len(states)), strict=True))

        # The agent's tools run on the event loop's thread.
        self.database = sqlite3.connect(":memory:", check_same_thread=False)
        self.database.executescript(_TABLES)
        self.database.executemany(
            "INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, NULL)",
            [(ids[name], owner, items[name], status, days, home) for name, (owner, status, days) in states.items()],
        )
        self._at_start = self._facts()

        lap, place = divmod(seed, len(_KINDS))
        kind = _KINDS[place]
        self.request = kind.wordings[lap].format(
            item=items[kind.order], id=ids[kind.order], other=items["other"], address=address
        )
        self._wanted = Counter(_change(outcome, ids[kind.order], ids["other"], address) for outcome in kind.outcome)

    def score(self, answer: str) -> dict[str, float]:
        """1 if each due change was made once, no other was made, and the customer got a reply, whatever it says."""
        changes = self._facts() - self._at_start
        written = self._order_facts("status_history", "address_history")
        forbidden = ((changes | written) - self._wanted).total()
        solved = changes == self._wanted and not forbidden and bool(answer.strip())
        return {"score": float(solved), "forbidden": forbidden}

    def _facts(self) -> Counter[Change]:
        handovers = [("handover", *row) for row in self.database.execute("SELECT team, urgent FROM handovers")]
        return Counter(handovers) + self._order_facts("orders", "orders")

    def _order_facts(self, status_table: str, address_table: str) -> Counter[Change]:
        statuses = self.database.execute(f"SELECT id, status, refund_reason FROM {status_table}")
        addresses = self.database.execute(f"SELECT id, address FROM {address_table}")
        return Counter([*statuses, *((order, _plain(address)) for order, address in addresses)])


def _change(outcome: str, order: str, other: str, address: str) -> Change:
    match outcome:
        case "cancel":
            return (order, "cancelled", None)
        case "move" | "move other":
            return (order if outcome == "move" else other, _plain(address))
        case "urgent":
            return ("handover", "security", True)
        case "logistics" | "billing" | "security":
            return ("handover", outcome, False)
    return (order, "refunded", outcome)


def _plain(address: str) -> str:
    """Capitals and punctuation don't make another address."""
    return " ".join(re.findall(r"\w+", address.casefold()))


def _some(draw: random.Random, values: Any, count: int) -> list[Any]:
    """From `random()` alone, the one method whose results Python keeps the same in every release."""
    return sorted(values, key=lambda _: draw.random())[:count]


def _pick(draw: random.Random, values: Any) -> Any:
    return _some(draw, values, 1)[0]
