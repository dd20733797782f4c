"""A whole conversation in one entry, as for fine-tuning. Each of the assistant's messages is a call."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pytest_s1a.audit.logs.call import LeftOut, Reason
from pytest_s1a.audit.logs.envelopes.pairs import conversation_of, request_fields
from pytest_s1a.audit.logs.forms import messages, unserved
from pytest_s1a.audit.logs.forms.chat import spelled_answer
from pytest_s1a.audit.logs.forms.requests import read_settings
from pytest_s1a.audit.logs.parsing import Facts, ParsedCall
from pytest_s1a.audit.logs.values import decoded, first, name
from pytest_s1a.wires.wire import Json

# Each of a conversation's calls repeats the messages before it, so the work grows with the square of this.
MAX_MESSAGES = 10_000


def is_conversation(entry: Json) -> bool:
    history = decoded(first(entry, "messages", "contents"))
    if not isinstance(history, list) or not history:
        return False
    return bool(messages.role_of(history[0])) or (isinstance(history[0], dict) and "role" in history[0])


def read(entry: Json) -> Iterator[ParsedCall | Reason]:
    """Yield the calls, and "excluded" for each of the assistant's messages that is none."""
    fields, api = unserved.request_of(entry)
    settings, lost = read_settings(request_fields(fields))
    history = settings["messages"]
    turns = _extend(history, decoded(fields["messages"]), (*api, *lost))
    if not turns:
        raise LeftOut("unpaired")
    facts = Facts(conversation_of(entry), name(entry, "model"), site=name(entry, "site"), task=name(entry, "task_id"))
    first_user = next((position for position, one in enumerate(history) if one["role"] == "user"), 1)
    last = max(turns)
    for position, lost_by_then in turns.items():
        # A greeting before the user's first word is the application's own text.
        if lost_by_then is None or position < first_user:
            yield "excluded"
        else:
            request = settings | {"messages": history[:position]}
            closes = len(turns) if position == last else 0
            yield ParsedCall(request, spelled_answer(history[position]), facts, lost_by_then, closes)


def _extend(history: list[Json], given: list[Any], lost: tuple[str, ...]) -> dict[int, tuple[str, ...] | None]:
    """Add messages of any form to `history`.

    Return the positions of the assistant's, each with what was lost up to there, or with None if it has no weight.
    """
    if len(given) > MAX_MESSAGES:
        raise LeftOut("unsupported")
    given, lost_items = messages.without_items(given)
    lost += lost_items
    turns = {}
    for one in given:
        translated, lost_here = messages.to_chat(one)
        lost = tuple(dict.fromkeys(lost + lost_here))
        for message in translated:
            if message["role"] == "assistant":
                turns[len(history)] = None if isinstance(one, dict) and one.get("weight") == 0 else lost
            history.append(message)
    return turns
