"""A request as the texts that a site is told by, each in its place, and with its dates, times and UUIDs masked."""

from __future__ import annotations

import json
import re
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from pytest_s1a.decide.toolset import read_tools
from pytest_s1a.decide.turn import Turn
from pytest_s1a.wires.message import Message

DATE = "{date}"
HEADER = "x-s1a-site"
SCHEMA = "schema"
SCHEMA_NAME = "schema name"
TOOL_CHOICE = "tool choice"
SETTINGS = (HEADER, "tools", TOOL_CHOICE, SCHEMA, SCHEMA_NAME)  # the places that aren't messages
INSTRUCTIONS = (*SETTINGS, "system", "later system")
LATER = "then "  # before the role of a message that leads up to the user's last
LAST_USER = "last user"
# Of one text, unless a site takes all of it as it is. Masking this much takes a twentieth of a second.
MAX_CHARACTERS = 1_000_000

_CACHED_CHARACTERS = 50_000
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_ZONE = r"(?:Z| ?(?:UTC|GMT|[A-Z]{1,2}[SD]T|CET)\b)?(?: ?[+-][01]\d:?\d\d)?"
_TIME = rf"[0-2]?\d(?::[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?(?: ?[APap][Mm])?| ?[APap][Mm]\b){_ZONE}"
_MOMENT = "|".join(
    (
        r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
        rf"{_YEAR}[-/.][01]?\d[-/.][0-3]?\d(?:[T_]{_TIME})?",
        r"20\d\d[01]\d[0-3]\d(?:T\d{6}Z?)?",
        rf"[0-3]?\d[-/.][0-3]?\d[-/.]{_YEAR}|[0-3]?\d/[0-3]?\d/\d\d|[0-3]\d\.[01]\d\.\d\d",
        rf"{_YEAR} ?[年년] ?[01]?\d ?[月월](?: ?[0-3]?\d ?[日일])?",
        rf"{_DAY}(?: of |[ -]){_MONTH}(?:(?:,? |-){_YEAR})?",
        rf"[0-3]?\d\.? (?:de )?[^\W\d]{{3,10}}\.? (?:de )?{_YEAR}",  # with the month in another language
        rf"{_MONTH} +(?:{_YEAR}|{_DAY}(?![:\d])(?:,? {_YEAR})?)",
        _TIME,
        r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?=,? (?:\d|[A-Z][a-z]{2} +\d))",
    )
)
_DATES = re.compile(rf"(?=[\dA-FJMNOSTWa-f])(?<![A-Za-z\d])(?:{_MOMENT})(?:(?:,? +| at )(?:{_MOMENT}))*(?![A-Za-z\d])")
# In other languages, a day of the week counts beside a date.
_WEEKDAY = (
    r"(?i:(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche"
    r"|lunes|martes|miércoles|jueves|viernes|s[áa]ba[dt]o|domingo|(?:lune|marte|mercole|giove|vener)dì|domenica"
    r"|(?:segunda|terça|quarta|quinta|sexta)-feira|(?:maan|dins|woens|donder|vrij|zater|zon)dag)"
)
_CJK_WEEKDAY = r"(?:星期|周)[一二三四五六日天]|[月火水木金土日](?:曜日|[)）])|.요일"
_WITH_WEEKDAY = re.compile(rf"(?:\b{_WEEKDAY},? (?:den |le |el )?)?\{{date\}}(?:,? ?[(（]?(?:{_CJK_WEEKDAY})[)）]?)?")
SLOT = re.compile(r"(\{(?:text|examples?|\d+ words?|one of [^{}]*|sha256 \w+)\})")


class Part(NamedTuple):
    """A text of a request. `place` is a message's role, or the name of another part, such as "tools"."""

    place: str
    text: str


class Prompt:
    """`instructions` are the parts that only the app writes, and `said` is the conversation."""

    def __init__(self, turn: Turn) -> None:
        self.said = [message for message in turn.messages if message.role != "system"]
        self._turn = turn

    @cached_property
    def instructions(self) -> tuple[Part, ...]:
        turn = self._turn
        opening = next((at for at, one in enumerate(turn.messages) if one.role != "system"), len(turn.messages))
        # Some agents repeat a reminder after each turn.
        later = dict.fromkeys(_instruction(one.text) for one in turn.messages[opening:] if one.role == "system")
        return (
            *(Part(place, _instruction(text)) for place, text in _settings(turn).items() if text),
            *(Part("system", _instruction(one.text)) for one in turn.messages[:opening]),
            *(Part("later system", text) for text in later),
        )

    def conversation(self, opening: int | None = None, closing: int = 0) -> list[Part]:
        """List the messages, unmasked: all, or the `opening` ones, and the user's last with `closing` before it."""
        parts = [Part(one.role, written(one)) for one in self.said[:opening]]
        if opening is None:
            return parts
        last = next((at for at in reversed(range(len(self.said))) if self.said[at].role == "user"), None)
        before = [] if last is None else self.said[max(last - closing, 0) : last]
        parts += [Part(f"{LATER}{one.role}", written(one)) for one in before]
        return [*parts, Part(LAST_USER, "" if last is None else self.said[last].text)]


def masked(text: str) -> str:
    """Put "{date}" for each date, time and UUID. What looks like a template's slot is made to differ from one."""
    if len(text) > MAX_CHARACTERS:
        return text
    text, dates = _DATES.subn(DATE, SLOT.sub(lambda slot: f"｛{slot[0][1:]}", text.strip()))
    return _WITH_WEEKDAY.sub(DATE, text) if dates else text


def _instruction(text: str) -> str:
    return _recent(text) if len(text) <= _CACHED_CHARACTERS else masked(text)


_recent = lru_cache(maxsize=256)(masked)


def _settings(turn: Turn) -> dict[str, str | None]:
    tools = read_tools(turn.request).text
    callable_tools = " ".join(sorted(tool.name for tool in turn.tools))
    parts = {
        HEADER: turn.site,
        "tools": tools,
        TOOL_CHOICE: callable_tools if turn.must_call else "none" if tools and not turn.tools else None,
    }
    match turn.request.get("response_format"):
        case {"type": "json_object"}:
            parts[SCHEMA] = "{}"
        case {"json_schema": {**named}} if turn.schema is not None:
            parts |= {SCHEMA: _as_text(turn.schema), SCHEMA_NAME: str(named.get("name") or "")}
    return parts


def written(message: Message) -> str:
    calls = [f"{call.name} {_as_text(call.arguments)}" for call in message.calls]
    return "\n".join([message.text, *calls]) if calls else message.text


def _as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
