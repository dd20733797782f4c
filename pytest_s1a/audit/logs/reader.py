"""`read_logs`: any mix of log files as one stream of `LoggedCall`s."""

from __future__ import annotations

import os
import sqlite3
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_s1a.audit.logs import tables
from pytest_s1a.audit.logs.call import UNREADABLE, LoggedCall, Reason, reason_for
from pytest_s1a.audit.logs.entries import MAX_BYTES, read_entries
from pytest_s1a.audit.logs.envelopes import is_entry, read_entry
from pytest_s1a.audit.logs.envelopes.pairs import WHOLE_FILE, is_proxys
from pytest_s1a.audit.logs.forms.chat import spelled_settings
from pytest_s1a.audit.logs.forms.requests import read_settings
from pytest_s1a.audit.logs.forms.settings import is_tool
from pytest_s1a.audit.logs.index import CallIndex, prompt_digest
from pytest_s1a.audit.logs.joins import Joins, NotGathered
from pytest_s1a.audit.logs.parsing import ParsedCall
from pytest_s1a.audit.logs.served import About, ServedSite, add_line
from pytest_s1a.audit.logs.store import CallStore, StoredCall
from pytest_s1a.audit.logs.values import decoded
from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable
from pytest_s1a.data.columns import listing
from pytest_s1a.data.decoding import place, within_memory
from pytest_s1a.data.record import Record
from pytest_s1a.decide.prompts import SCHEMA, TOOL_CHOICE
from pytest_s1a.wires.message import functions
from pytest_s1a.wires.wire import Json

# An application's log may open with many lines of another kind.
_ENTRIES_TO_TELL = 1000
_MAX_TOOLS = _ENTRIES_TO_TELL - 1
_ADVICE = {
    "redacted": "Export the log with the messages' whole content. docs/formats.md says how each logger keeps it.",
    "unsupported": "Its messages are in no form that is known. s1a proxy --log writes a log from any framework.",
    "unpaired": "A call needs its request and its reply: give both files of a batch.",
    "not_chat": "Give a log of chat calls.",
    "unsampled": "Let s1a proxy run longer, or raise its --check.",
    "decided": "A decision model gave these answers. Give the log of s1a proxy --log, which checks some of them.",
}
_NOTES = {
    "unchecked": "Some checks of decided turns failed. The sample is short of those turns, so more answers may have "
    "changed than it shows.",
    "decided": "This log was made behind a decision model, and has only the turns that it passed on, so these figures "
    "can't show that it has drifted. Audit the log of s1a proxy --log.",
}


@dataclass
class _File:
    path: Path
    rows: list[Record] | None = None  # of a table


def read_logs(paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str]) -> Log:
    """Read the files, or raise a `DataError`, as when they hold no call at all.

    Each file is a log, a table with a text and a label, or a list of tools for the calls that were logged without.
    """
    return Log([Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)])


class Log:
    """The calls of some files. Each loop over it gives the same ones in the same order, and opens no file again.

    calls           how many it gives
    left_out        how many entries give none, by `Reason`, the most frequent first
    first_left_out  for each of those reasons, the first place, as "calls.jsonl line 7"
    notes           sentences to show the user
    served          what s1a proxy did at each of its sites, by name
    """

    def __init__(self, paths: list[Path]) -> None:
        self.calls = 0
        self.left_out: dict[str, int] = {}
        self.first_left_out: dict[str, str] = {}
        self.notes: list[str] = []
        self.served: dict[str, ServedSite] = {}
        self._joins = Joins()
        self._store = CallStore()
        self._index = CallIndex()
        self._tools: list[Any] = []
        self._tools_path: Path | None = None
        self._needs_tools = False
        self._files = [file for path in _checked(paths) if (file := self._identify(path))]
        self._prompts = tables.prompts_for(row for file in self._files for row in file.rows or ())
        try:
            self._load()
        except sqlite3.OperationalError as error:
            raise DataError(
                f"the calls can't be kept in a temporary file ({error}). Make room, or set TMPDIR."
            ) from None
        if not self.calls:
            raise self._no_calls(paths)
        if self._tools_path and not self._needs_tools:
            self.notes.append(
                f"{place(self._tools_path)} wasn't used: no call was logged with a tool call but no tools."
            )
        self.notes += [note for reason, note in _NOTES.items() if reason in self.left_out]
        if self._index.has_stock_opening():
            self.notes.append(
                "Most conversations open with the same messages, and each assistant message counts as a call. "
                'If those are a prompt\'s worked examples, give them "weight": 0.'
            )

    def __iter__(self) -> Iterator[LoggedCall]:
        for number, file in enumerate(self._files):
            yield from filter(None, (tables.row_call(row, self._prompts) for row in file.rows or ()))
            yield from (self._call(stored, file.path) for stored in self._store.calls(number))

    def _call(self, stored: StoredCall, path: Path) -> LoggedCall:
        request = stored.call.request
        facts = stored.call.facts
        # An app's other prompts, such as a classifier's, are sent without its agent's tools.
        if self._needs_tools and "tools" not in request and self._index.has_noted("calls", prompt_digest(request)):
            request = request | {"tools": self._tools}
        lost = tuple(printable(part, 80) for part in stored.call.lost)
        conversation = str(path) if facts.conversation == WHOLE_FILE else facts.conversation
        return LoggedCall(
            request,
            stored.call.message,
            conversation or self._index.conversation(request, stored.turn),
            path,
            stored.line,
            model=facts.model,
            usage=facts.usage,
            dollars=facts.dollars or None,  # loggers write 0 for a price or a time that they don't know
            seconds=facts.seconds or None,
            lost=lost,
            site=facts.site,
            task=facts.task,
            unlogged=self._unlogged(stored.call, request),
            served=facts.served,
        )

    def _unlogged(self, call: ParsedCall, request: Json) -> tuple[str, ...]:
        """Name what the logger leaves out, and the answers don't rule out."""
        has_schema = "response_format" in call.omitted and isinstance(decoded(call.message["content"]), dict)
        is_forced = "tool_choice" in call.omitted and "tools" in request
        is_forced = is_forced and not self._index.has_noted("answers", _offer(call.request))
        return (SCHEMA,) * has_schema + (TOOL_CHOICE,) * is_forced

    def _identify(self, path: Path) -> _File | None:
        """Tell a log from a table. The file of tools is taken in, and gives None."""
        head: list[Any] = []
        with within_memory(path), closing(read_entries(path, is_entry)) as entries:
            for _, value in islice(entries, _ENTRIES_TO_TELL):
                if is_entry(value):
                    return _File(path)
                # Only a tool is needed whole.
                head.append(value if is_tool(value) or not head else None)
        first = head[0] if head else None
        if isinstance(first, dict) and len(head) == 1 and isinstance(first.get("tools"), list):
            head = first["tools"]
        if head and all(map(is_tool, head)):
            self._take_tools(path, head)
            return None
        if isinstance(first, dict) and not _may_be_table(first):
            raise DataError(
                f"{place(path)}: this is no log that can be read; keys found: {listing(first)}. {tables.SMALLEST_LINE} "
                'A table needs the columns "text" and "label".'
            )
        rows = tables.read_rows(path)
        self.notes += rows.notes
        names = rows[0].headers
        if is_entry(dict.fromkeys(names.values())):
            raise DataError(
                f"{place(path)}: this is a log in a workbook or an archive. Export it as JSON, CSV or Parquet."
            )
        if any(names.get(column, column).lower() != column for column in ("text", "label")):
            text = listing([names.get("text", "text")])
            label = listing([names.get("label", "label")])
            self.notes.append(f'{place(path)}: "{text}" is read as the text, and "{label}" as its label.')
        return _File(path, rows=rows)

    def _take_tools(self, path: Path, tools: list[Any]) -> None:
        if self._tools_path:
            raise DataError(f"{place(path)}: {place(self._tools_path)} is a list of tools too. Give one such file.")
        if len(tools) > _MAX_TOOLS:
            raise DataError(f"{place(path)}: over the limit of {_MAX_TOOLS} tools. Give those that the calls had.")
        self._tools_path = path
        try:
            self._tools = spelled_settings(read_settings({"tools": tools}).request)["tools"]
        except UNREADABLE:
            raise DataError(
                f'{place(path)}: a tool here can\'t be read. Write each as {{"type": "function", "function": '
                '{"name": "...", "parameters": {...}}}.'
            ) from None

    def _read(self, path: Path) -> Iterator[tuple[int, ParsedCall | Reason]]:
        with within_memory(path):
            for line, value in read_entries(path, is_entry):
                try:
                    for found in read_entry(value, self._joins):
                        yield line, found
                    if isinstance(value, dict) and is_proxys(value):
                        self._count_served(value)
                except DataError as error:
                    raise DataError(f"{place(path, line)}: {error}") from None

    def _count_served(self, line: Json) -> None:
        with suppress(ValueError):  # it is counted as broken
            if (about := About.read(line["s1a"])).site and self._index.note("served", about.mark):
                add_line(self.served, about, is_answered="response" in line)

    def _load(self) -> None:
        try:
            self._count()
        except NotGathered:
            self._joins.is_gathering = True
            for file in self._files:
                for _ in self._read(file.path) if file.rows is None else ():
                    pass
            self._joins.is_gathering = False
            self._joins.is_gathered = True
            self._count()

    def _count(self) -> None:
        """Go through the files from their start: keep their calls, and count what is left out."""
        self._store = CallStore()
        self._index = CallIndex()
        self.calls = 0
        self.left_out = {}
        self.first_left_out = {}
        self.served = {}
        for number, file in enumerate(self._files):
            for row in file.rows or ():
                self._tally(None if row.text("label") else "unlabelled", file.path, row.line)
            for position, (line, found) in enumerate(self._read(file.path) if file.rows is None else ()):
                self._tally(
                    found if isinstance(found, str) else self._keep(found, number, line, position), file.path, line
                )
        self._index.finish()
        for number, line, start, stop in self._index.snapshots():
            for _ in range(self._store.remove(number, start, stop)):
                self.calls -= 1
                self._tally("duplicate", self._files[number].path, line)
        self.left_out = dict(Counter(self.left_out).most_common())

    def _keep(self, call: ParsedCall, file: int, line: int, position: int) -> Reason | None:
        """Keep a call, or return the reason not to."""
        try:
            parts = self._store.parts_of(call)
        except UNREADABLE as error:
            return reason_for(error)
        turn = self._index.add(call, [part.digest for part in parts[1:]], file, line, position)
        if turn is None:
            return "duplicate"
        self._store.add(call, parts, turn, file, line, position)
        if self._tools and "tools" not in call.request and "tool_calls" in call.message:
            self._index.note("calls", prompt_digest(call.request))
            self._needs_tools = True
        if call.omitted and "tool_calls" not in call.message and (self._tools or "tools" in call.request):
            self._index.note("answers", _offer(call.request))
        return None

    def _tally(self, reason: Reason | None, path: Path, line: int) -> None:
        if reason is None:
            self.calls += 1
        elif reason in self.left_out:
            self.left_out[reason] += 1
        else:
            self.left_out[reason] = 1
            self.first_left_out[reason] = place(path, line)

    def _no_calls(self, paths: list[Path]) -> DataError:
        if not self.left_out:
            return DataError(f"{listing(map(str, paths))}: there are no calls here. {tables.SMALLEST_LINE}")
        # A trace has more spans of other kinds than chat calls, and what went wrong with those is what helps.
        reason = min(self.left_out, key=lambda why: why == "not_chat")
        counts = ", ".join(f"{count:,} {why}" for why, count in self.left_out.items())
        return DataError(
            f"{self.first_left_out[reason]}: {reason.replace('_', ' ')}, and no entry gives a call ({counts}). "
            f"{_ADVICE.get(reason, tables.SMALLEST_LINE)}"
        )


def _offer(request: dict[str, Any]) -> Hashable:
    """Return what tells the tools of a request from another's: their names, or its prompt if they weren't logged."""
    return tuple(tool["name"] for tool in functions(request.get("tools"))) or prompt_digest(request)


def _checked(paths: list[Path]) -> list[Path]:
    """Return each file once, however often and by whatever names it is given."""
    files: dict[Path, Path] = {}
    total = 0
    for path in paths:
        try:
            size = path.stat().st_size
        except OSError as error:
            raise DataError(f"{place(path)}: {error.strerror}. Check the path.") from None
        if path.is_dir():
            raise DataError(f"{place(path)}: this is a folder. Name the files in it.")
        if not path.is_file():
            raise DataError(f"{place(path)}: a pipe or a device can't be read twice. Save the log to a file.")
        if path.resolve() not in files:
            files[path.resolve()] = path
            total += size
        if total > MAX_BYTES:
            raise DataError(f"{place(path)}: the logs are over the limit of {MAX_BYTES // 2**30} GB. Give a part.")
    return list(files.values())


def _may_be_table(first: dict[str, Any]) -> bool:
    rows = [first, *(member[0] for member in first.values() if isinstance(member, list) and member)]
    return any(isinstance(row, dict) and tables.is_row(row) for row in rows)
