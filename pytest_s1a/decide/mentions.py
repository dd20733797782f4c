"""The values that stand in a conversation: the leaves of JSON, and what reads like a value in text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from operator import attrgetter
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from pytest_s1a.core.values import is_number, is_too_deep
from pytest_s1a.wires.message import Message

# These bound a turn's time. One long result mustn't use up the share of the messages before it.
MAX_MESSAGES = 200
MAX_READ = 300_000  # characters, from the newest message back
MAX_CHARACTERS = 50_000  # of one message
MAX_PER_MESSAGE = 2_000
MAX_MENTIONS = 10_000
MAX_LENGTH = 200  # of a value; anything longer is prose
_CONTEXT = 30  # characters on each side
_SHORT_REPLY = 3  # words: such a message may be a value itself
_CACHED_BYTES = 32 * 2**20
_MENTION_BYTES = 300  # about

_ID = re.compile(r"\d\d|@")
_LETTER = r"[^\W\u2e80-\ud7ff]"  # Chinese, Japanese and Korean put no space around an id
_TOKEN = re.compile(
    rf"https?://[^\s<>\"'`]*[^\s<>\"'`.,;:!?)\]]"
    rf"|(?<!{_LETTER})(?<![.+'%-])"
    r"[A-Za-z0-9][A-Za-z0-9_.+'%-]{0,63}+@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63})+"
    rf"|(?:(?<!{_LETTER})(?<!\.)(?:[#+@-]|[~.]{{0,2}}/|\.))?{_LETTER}+(?:(?:[-.@/:+]|(?<=\d),(?=\d)){_LETTER}+)*"
)
_CODE = re.compile(r"[\d_@/]|\w[.:]\w|[a-z][A-Z]|^[A-Z][A-Z-]+$|^#")
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?|\.\d+)", re.ASCII)
_QUOTED = re.compile(r'"([^"\n]{1,200})"|“([^“”\n]{1,200})”|`([^`\n]{1,200})`|(?<!\w)\'([^\'\n]{1,200})\'(?!\w)')
_CAPITALISED = r"[A-ZÀ-ÖØ-ÞΑ-ΩА-Я][\w-]{1,40}+(?:['’][A-Z]\w+)?(?!\w)"
_NAME = re.compile(rf"(?<![\w-])(?:[OD]['’])?{_CAPITALISED}(?: (?:[OD]['’])?{_CAPITALISED}){{0,5}}")
_STREET = rf"(?<![\w.,-])\d{{1,6}}[A-Za-z]?(?: (?:\d+[a-z]{{2}}|{_CAPITALISED})){{1,5}}"
_PHRASES = (
    re.compile(_STREET),
    re.compile(rf"{_STREET}(?:,? (?:{_CAPITALISED}|\d[\w-]{{0,9}}+(?!\w))){{1,10}}"),  # with its town
    re.compile(r"(?<![\w-])\+?\(?\d{1,4}\)?(?:[ -]\d{2,4}){2,5}(?![\w-])"),  # a telephone or card number
)


Path = tuple[str | int, ...]


class Mention(NamedTuple):
    value: str | int | float
    key: str  # in JSON, the name that it stands under
    context: str
    path: Path = ()  # to it, or to the text that it stands in. A call's arguments are under its number and name
    is_in_text: bool = True


@dataclass(frozen=True, eq=False)
class Scanned:
    """What was read of one message, and its values in its order."""

    message: Message
    mentions: tuple[Mention, ...]
    is_whole: bool

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return 2 * len(repr(self.message)) + _MENTION_BYTES * (len(self.mentions) + 2)


def mentions(messages: Sequence[Message]) -> list[Mention]:
    """List the values from the newest message to the oldest, and within one in its order."""
    return list(islice(chain.from_iterable(one.mentions for one in scan(messages)), MAX_MENTIONS))


def scan(messages: Sequence[Message]) -> Iterator[Scanned]:
    """Scan the messages from the newest back, as far as the limits allow."""
    read = 0
    for message in reversed(messages[-MAX_MESSAGES:]):
        text = message.text
        if len(text) > MAX_CHARACTERS:  # up to a word's end, since half an id would be a new one
            text = text[: max(text.rfind(end, 0, MAX_CHARACTERS) for end in (" ", "\n", '",')) + 1]
        passed = sum(len(str(call.arguments)) for call in message.calls)
        is_cut = max(len(message.text), passed) > MAX_CHARACTERS
        kept = Message(message.role, text, message.calls if passed <= MAX_CHARACTERS else ()) if is_cut else message
        yield _scan(kept, is_cut)
        if (read := read + len(text) + min(passed, MAX_CHARACTERS)) >= MAX_READ:
            return


def _key(message: Message, is_cut: bool) -> tuple[object, ...]:
    return is_cut, message.role, message.text, *map(repr, message.calls)


@cached(LRUCache(_CACHED_BYTES, attrgetter("size")), _key, Lock())
def _scan(message: Message, is_cut: bool) -> Scanned:
    """Scan a message once, and not again for each later turn of its conversation."""
    found = list(islice(_of(message), MAX_PER_MESSAGE))
    values = tuple(one for one in found if _is_value(one.value))
    return Scanned(message, values, not is_cut and len(found) < MAX_PER_MESSAGE)


def _is_value(value: Any) -> bool:
    return 0 < len(value) <= MAX_LENGTH and value.isprintable() if isinstance(value, str) else is_number(value)


def _of(message: Message) -> Iterator[Mention]:
    for number, call in enumerate(message.calls):
        yield from _in_json(dict(call.arguments or {}), f"passed to {call.name}", "", "", (number, call.name))
    text = message.text
    source = message.role
    try:
        parsed = json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        parsed = None
    if parsed is not None and not is_too_deep(parsed):
        yield from _in_json(parsed, source, "", "", ())
        return
    if source in ("user", "tool") and len(text) <= MAX_LENGTH and len(text.split()) <= _SHORT_REPLY:
        yield Mention(text.strip().rstrip(".!?"), "", f"{source}: {text.strip()}")
    yield from _in_text(text, source, (), with_names=source != "assistant")


def _in_json(node: Any, source: str, key: str, beside: str, path: Path) -> Iterator[Mention]:
    """Yield the leaves. `beside` is the first field of the enclosing object, which tends to say which one it is."""
    if isinstance(node, dict):
        first = next(iter(node), None)
        lead = f" ({first}: {node[first]})"[: 2 * _CONTEXT] if isinstance(node.get(first), str | int) else beside
        for number, (name, child) in enumerate(node.items()):
            step = name
            if isinstance(name, str) and _ID.search(name):  # a table by id is much like a list
                step = number
                yield Mention(name, key, f"{source}: a key of {key or 'the result'}", (*path, step), False)
            yield from _in_json(child, source, str(name), beside if name == first else lead, (*path, step))
    elif isinstance(node, list):
        for number, child in enumerate(node):
            yield from _in_json(child, source, key, beside, (*path, number))
    else:
        yield Mention(node, key, f"{source}: {key[: 2 * _CONTEXT] or 'an item'}{beside}", path, False)
        if isinstance(node, str) and " " in node:
            yield from _in_text(node, source, path)


def _in_text(text: str, source: str, path: Path, *, with_names: bool = False) -> Iterator[Mention]:
    for start, end in sorted(_spans(text, with_names)):
        value = text[start:end]
        context = f"{source}: {' '.join(text[max(start - _CONTEXT, 0) : end + _CONTEXT].split())}"
        yield Mention(value, "", context, path)
        if (number := _number(value)) is not None:
            yield Mention(number, "", context, path)


def _spans(text: str, with_names: bool) -> set[tuple[int, int]]:
    spans = set()
    for match in _TOKEN.finditer(text):
        if _CODE.search(match[0]):
            spans.add(match.span())
            if match[0][0] in "#@":  # a tool may want it with the sign or without
                spans.add((match.start() + 1, match.end()))
    spans.update(match.span(match.lastindex or 0) for match in _QUOTED.finditer(text) if "\\" not in match[0])
    if with_names:
        spans.update(match.span() for phrase in _PHRASES for match in phrase.finditer(text))
        for match in _NAME.finditer(text):
            start, end = match.span()
            opens_sentence = text[max(start - 4, 0) : start].rstrip(" ")[-1:] in ("", ".", "!", "?", "\n")
            if " " in match[0]:
                spans |= {(start, end), (text.index(" ", start) + 1, end)}
            if not opens_sentence:
                spans.add((start, start + len(match[0].partition(" ")[0])))
    return spans


def _number(text: str) -> int | float | None:
    """Return the number that a text spells, unless a float would hold another than the one written."""
    if len(text) > MAX_LENGTH or not _NUMBER.fullmatch(text):
        return None
    plain = text.replace(",", "")
    if "." not in plain:
        return int(plain)
    return float(plain) if Decimal(repr(float(plain))) == Decimal(plain) else None
