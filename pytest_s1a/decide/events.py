"""What the look-up model reads of a turn: each message's values, by the places where they stand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from pytest_s1a.decide.candidates import shape_of
from pytest_s1a.decide.mentions import Mention, Scanned, scan
from pytest_s1a.decide.templates import Slots
from pytest_s1a.decide.turn import Turn
from pytest_s1a.decide.varying import as_if_decided
from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.models.learnt.lookups.calls import Lookup, Scalar
from pytest_s1a.models.learnt.lookups.conversation import Conversation
from pytest_s1a.models.learnt.lookups.events import USER, Event, Holder
from pytest_s1a.wires.message import Message, functions

# Such as a UUID or a hash, whose runs of letters and digits differ from one to the next.
_RANDOM = re.compile(r"(?:[A-Za-z]{1,8}[_-])?(?=.*\d)(?:(?=.*[a-fA-F])[\da-fA-F-]{8,}|(?=.*[a-z])[A-Za-z\d]{8,})")
_ADDRESS = re.compile(r"(?P<url>[a-z]+://\S+)|(?P<email>[!-?A-~]+@[!-~]+)")

_events: WeakKeyDictionary[Scanned, dict[str, Event]] = WeakKeyDictionary()


def read_conversation(turn: Turn, slots: Slots | None) -> Conversation:
    """Read all of a conversation, or abstain. Text that is pasted into the prompt counts as the user's."""
    messages = as_if_decided(turn)
    origins = list(_origins(turn))
    if slots and (pasted := [text for text in slots.texts if not any(text in one.text for one in _of_user(turn))]):
        messages.insert(0, Message(USER, "\n".join(pasted)))
        origins.insert(0, USER)
    scanned = list(scan(messages))[::-1]
    if len(scanned) < len(messages) or not all(one.is_whole for one in scanned):
        raise Abstention("too_long")
    return Conversation(list(map(_event, origins, scanned)), allows_parallel=turn.allows_parallel)


def _of_user(turn: Turn) -> Iterator[Message]:
    return (message for message in turn.messages if message.role == USER)


def _origins(turn: Turn) -> Iterator[str]:
    """Yield each message's origin. The results of parallel calls may come in any order."""
    names: dict[str, str] = {}
    for raw, message in zip(turn.request["messages"], turn.messages, strict=True):
        for call in raw.get("tool_calls") or ():
            names |= {str(call.get("id")): one["name"] for one in functions([call])}
        yield f"{names.get(str(raw.get('tool_call_id')), '')}()" if message.role == "tool" else message.role


def _event(origin: str, scanned: Scanned) -> Event:
    """Read a message once, for as long as its scan is remembered."""
    events = _events.setdefault(scanned, {})
    if origin not in events:
        events[origin] = _read(origin, scanned)
    return events[origin]


def _read(origin: str, scanned: Scanned) -> Event:
    places: dict[str, dict[tuple[Scalar, Holder], None]] = {}
    for mention in scanned.mentions:
        items = [at + 1 for at, step in enumerate(mention.path) if isinstance(step, int)]
        places.setdefault(_place(mention), {})[mention.value, mention.path[: max(items, default=0)]] = None
    message = scanned.message
    kind = f"{origin} {_form(scanned)}" if message.role == "tool" else origin
    calls = tuple(map(Lookup.of, message.calls))
    return Event(origin, kind, message.text, calls, {place: tuple(found) for place, found in places.items()})


def _place(mention: Mention) -> str:
    path = ".".join("*" if isinstance(step, int) else step for step in mention.path)
    return f"{path} {_shape(mention.value)}" if mention.is_in_text else path


def _shape(value: Scalar) -> str:
    """Return what the ids of one kind share, and those of another don't."""
    if not isinstance(value, str):
        return "number"
    if address := _ADDRESS.fullmatch(value):
        return str(address.lastgroup)
    if value.isdigit():
        return "9" * len(value)
    return "random" if _RANDOM.fullmatch(value) else shape_of(value)


def _form(scanned: Scanned) -> str:
    """Return a result's first field, or what it is if it is no object."""
    text = scanned.message.text.strip()
    if scanned.mentions and (path := scanned.mentions[0].path):
        return path[0] if isinstance(path[0], str) else "list"
    return "empty" if text[:1] in "[{" and not scanned.mentions else "text" if " " in text else "value"
