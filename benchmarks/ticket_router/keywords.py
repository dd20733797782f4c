"""The baseline that a team could write in ten minutes: count keywords."""

from __future__ import annotations

import re
from collections.abc import Mapping

# Written before the shipped tickets, and not tuned on them. A keyword matches the start of a word.
KEYWORDS = {
    "logistics": ("deliver", "ship", "track", "parcel", "package", "courier", "arriv", "address", "late", "lost"),
    "payment": ("pay", "charge", "card", "invoice", "bill", "receipt", "coupon", "discount", "price", "bank"),
    "returns": ("return", "refund", "exchange", "replace", "broken", "damaged", "defect", "faulty", "size", "wrong"),
    "account": ("account", "password", "login", "log in", "sign in", "email", "profile", "username", "verif"),
    "human": ("human", "person", "manager", "supervisor", "lawyer", "legal", "complain", "escalat", "speak"),
}
FALLBACK = "human"

# A crude stem, so that "billing" finds "billed" and "invoices" finds "invoice".
_SUFFIX = re.compile(r"(?<=\w{4})(ing|es|s)$")
_FILLERS = frozenset({"and", "the", "for", "with", "about", "that", "not", "any", "all", "from", "our", "their"})


def pick_queue(text: str, queues: Mapping[str, str | None]) -> str:
    """The queue with most keywords in the text. With none at all, `human` if there is one, else the first."""
    text = text.casefold()
    hits = {
        queue: sum(bool(re.search(rf"\b{re.escape(word)}", text)) for word in _keywords(queue, description))
        for queue, description in queues.items()
    }
    best = max(hits, key=hits.__getitem__)
    return best if hits[best] or FALLBACK not in queues else FALLBACK


def _keywords(queue: str, description: str | None) -> set[str]:
    """The words of the queue's name and description, and the list above for a queue that has one."""
    words = re.findall(r"[^\W_]{3,}", f"{queue} {description or ''}".casefold())
    return {_SUFFIX.sub("", word) for word in words if word not in _FILLERS}.union(KEYWORDS.get(queue, ()))
