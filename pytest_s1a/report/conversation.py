"""An episode as text to read: an agent's conversation or an environment's steps, alone or beside another model's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from rich.cells import set_cell_size
from rich.console import Console
from rich.text import Text

from pytest_s1a.core.episode import Episode, StoredMessage
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import stringify
from pytest_s1a.report import layout, notes

_RULE = " | "
_INDENT = "  "
_NARROWEST = 20
_CONSOLE = Console()


class Entry(NamedTuple):
    speaker: str
    text: str


def entries(episode: Episode, sample: str | None = None) -> list[Entry]:
    """What was said, in order. `sample` picks one of an episode's many cases."""
    if not episode.conversation:
        return list(_steps(episode, sample))
    offered = ", ".join(tool_title(tool).removeprefix("tool ") for tool in episode.tools)
    tools = [Entry("tools", offered)] if offered else []
    return tools + [Entry(_speaker(message), said(message)) for message in episode.conversation]


def verdict(episode: Episode, sample: str | None = None) -> list[Entry]:
    """How it ended, with whatever the scorer wrote."""
    score = layout.number(episode.samples.get(sample or "", episode.score), 4)
    return [
        Entry("score", f"{score} ({episode.status}, {notes.plural(episode.steps, 'step')})"),
        *(Entry(name, text) for name, text in episode.score_texts.items()),
        *([Entry(f"{episode.error_kind} error", episode.error)] if episode.error else []),
    ]


def said(message: StoredMessage) -> str:
    calls = (f"{call.name}({stringify(call.arguments)})" for call in message.tool_calls)
    return "\n".join(filter(None, [message.text, *calls]))


def tool_title(tool: Mapping[str, Any]) -> str:
    """Such as "tool switch", or "json_schema Ticket" for a format of answer."""
    kind = str(tool.get("type"))
    inner = tool.get(kind)
    name = (inner if isinstance(inner, Mapping) else tool).get("name", "")
    return f"{'tool' if kind == 'function' else kind} {name}".strip()


def side_by_side(
    names: Sequence[str], sides: Sequence[list[Entry]], verdicts: Sequence[list[Entry]], width: int
) -> list[str]:
    """A column for each side. What they open with alike is printed once, over the whole width."""
    rows = [*zip_longest(*sides), *zip_longest(*verdicts)]
    alike = next((place for place, row in enumerate(rows) if len(set(row)) > 1), len(rows))
    lines = [line for first, *_ in rows[:alike] for line in _wrapped(first, width)]
    if not rows[alike:]:
        return lines
    room = max((width - len(_RULE) * (len(sides) - 1)) // len(sides), _NARROWEST)
    heads = [[*_folded(name, room), "-" * room] for name in names]
    lines.append("")
    for cells in [heads, *([_wrapped(entry, room) if entry else [] for entry in row] for row in rows[alike:])]:
        for parts in zip_longest(*cells, fillvalue=""):
            lines.append(_RULE.join(set_cell_size(part, room) for part in parts).rstrip())
    return lines


def _speaker(message: StoredMessage) -> str:
    return f"{message.by} model, turn {message.turn}" if message.by else message.role


def _steps(episode: Episode, sample: str | None) -> Iterator[Entry]:
    if rules := episode.conditions.settings.get("rules"):
        yield Entry("rules", str(rules))
    for number, step in enumerate(episode.trajectory, start=1):
        if sample is None or step.sample in (None, sample):
            yield Entry("state", stringify(step.state))
            yield Entry("options", ", ".join(step.options))
            expected = f"expected {step.expected}" if step.expected not in (None, step.key) else None
            remarks = "; ".join(filter(None, [expected, step.note]))
            choice = "(no answer)" if step.key is None else step.key
            yield Entry(f"{step.by} model, step {number}", f"{choice} ({remarks})" if remarks else choice)


def _wrapped(entry: Entry, width: int) -> list[str]:
    """The text is indented, so that no line of it can pass for a speaker."""
    body = (line for text in entry.text.splitlines() for line in _folded(text, width - len(_INDENT)))
    return [*_folded(f"{entry.speaker}:", width), *((_INDENT + line).rstrip() for line in body)]


def _folded(text: str, width: int) -> list[str]:
    """Wrapped by the cells that its characters take, which textwrap doesn't know."""
    return [
        line.plain.rstrip() for line in Text(printable(text.expandtabs())).wrap(_CONSOLE, max(width, _NARROWEST // 2))
    ]
