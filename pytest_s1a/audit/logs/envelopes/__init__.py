"""Which logger wrote an entry, told by its keys, and the calls in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from pytest_s1a.audit.logs.call import UNREADABLE, Reason, reason_for
from pytest_s1a.audit.logs.envelopes import batches, conversations, langfuse, litellm, pairs, spans
from pytest_s1a.audit.logs.joins import Joins
from pytest_s1a.audit.logs.parsing import Contents, ParsedCall, parse_call
from pytest_s1a.wires.wire import Json

# Each envelope's test and its reader. The first whose test passes reads an entry.
_ENVELOPES: dict[Callable[[Json], bool], Callable[[Json], Contents]] = {
    pairs.is_proxys: pairs.read_proxys,
    litellm.is_payload: litellm.read,
    spans.is_span: spans.read,
    langfuse.is_observation: langfuse.read,
    pairs.is_pair: pairs.read,
}


def is_entry(value: Any) -> bool:
    tests = (batches.is_line, *_ENVELOPES, conversations.is_conversation)
    return isinstance(value, dict) and any(test(value) for test in tests)


def read_entry(value: Any, joins: Joins) -> Iterator[ParsedCall | Reason]:
    """Yield an entry's calls, and a reason for each that is left out."""
    try:
        if not isinstance(value, dict):
            yield "broken"
        elif batches.is_line(value):
            yield from (parse_call(contents, joins) for contents in batches.read(value, joins))
        elif read := next((read for test, read in _ENVELOPES.items() if test(value)), None):
            yield parse_call(read(value), joins)
        elif conversations.is_conversation(value):
            yield from conversations.read(value)
        else:
            yield "not_chat"
    except UNREADABLE as error:
        yield reason_for(error)
