"""What a learnt model reads of a turn: that which differs from call to call at its site."""

from __future__ import annotations

from pytest_s1a.decide.prompts import written
from pytest_s1a.decide.templates import Slots
from pytest_s1a.decide.turn import Turn
from pytest_s1a.models.learnt.text import Text
from pytest_s1a.wires.message import Message


def as_if_decided(turn: Turn) -> list[Message]:
    """Return the messages without any text beside a call. A decided turn has none, so a model mustn't rely on it."""
    return [Message(one.role, "", one.calls) if one.calls else one for one in turn.messages]


def varying_text(turn: Turn, slots: Slots) -> Text:
    """Names and ids are read only where nothing else varies, so that a new one makes no text unfamiliar."""
    pasted = "\n".join(slots.texts)
    if not slots.has_history:
        return Text(pasted if slots.texts else "\n".join(slots.names))

    messages = [message for message in as_if_decided(turn) if message.role != "system"]
    said = [written(message) for message in messages]
    *opening, last_user = slots.said
    said[: len(opening)] = opening
    for at in [at for at, message in enumerate(messages) if message.role == "user"][-1:]:
        said[at] = last_user
    start = max((at + 1 for at, message in enumerate(messages) if message.role == "assistant"), default=0)
    if latest := "\n".join(filter(None, said[start:])):
        return Text(latest, tuple(filter(None, (pasted, *said[:start]))))
    return Text(pasted, tuple(filter(None, said)))
