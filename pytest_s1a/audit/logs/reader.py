"""`read_logs`: any mix of log files as one stream of `LoggedCall`s."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_s1a.audit.logs import messages, tables
from pytest_s1a.audit.logs.call import LeftOut, LoggedCall, Reason
from pytest_s1a.audit.logs.entries import MAX_BYTES, read_entries
from pytest_s1a.audit.logs.exchange import Exchange
from pytest_s1a.audit.logs.formats import Context, is_entry, read_entry
from pytest_s1a.audit.logs.index import CallIndex
from pytest_s1a.audit.logs.joins import NotGathered
from pytest_s1a.core.errors import DataError
from pytest_s1a.data.columns import listing
from pytest_s1a.data.decoding import place, within_memory
from pytest_s1a.data.record import Record

# An application's log may open with many lines of another kind.
_ENTRIES_TO_TELL = 1000
_MAX_TOOLS = _ENTRIES_TO_TELL - 1
_ADVICE = {
    "redacted": "Export the log with the messages' content.",
    "unpaired": "A call needs its request and its reply: give both files of a batch.",
    "not_chat": "Give a log of chat calls.",
    "unsampled": "Let s1a proxy run longer, or raise its --check.",
    "decided": "A decision model gave these answers. Give the log of s1a proxy --log, which checks some of them.",
}
_NOTES = {
    "unsampled": "Of the turns that s1a proxy served, only its random sample has the chat model's answers to judge by.",
    "unchecked": "Some checks of decided turns failed. The sample is short of those turns, so more answers may have "
    "changed than it shows.",
    "decided": "This log was made behind a decision model, and has only the turns that it passed on, so these figures "
    "can't show that it has drifted. Audit the log of s1a proxy --log.",
}


@dataclass
class _File:
    path: Path
    rows: list[Record] | None = None  # of a table
    kept: bytearray = field(default_factory=bytearray)  # of a log: whether each thing that it gave is a call to keep


def read_logs(paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str]) -> Log:
    """Reads the files through once, or raises a `DataError`, as it does when they hold no call at all.

    Each file is a log, a table with a text and a label, or a list of tools for the conversations that have none.
    """
    return Log([Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)])


class Log:
    """Each loop over it reads the files again and gives the same calls in the same order, even if a file has grown.

    calls           how many it gives
    left_out        how many entries give none, by `Reason`, the most frequent first
    first_left_out  for each of those reasons, the first place, as "calls.jsonl line 7"
    notes           sentences to show the user
    """

    def __init__(self, paths: list[Path]) -> None:
        self.calls = 0
        self.left_out: dict[str, int] = {}
        self.first_left_out: dict[str, str] = {}
        self.notes: list[str] = []
        self._context = Context()
        self._index = CallIndex()
        self._tools_path: Path | None = None
        self._files = [file for path in _checked(paths) if (file := self._identify(path))]
        self._prompts = tables.prompts_for(row for file in self._files for row in file.rows or ())
        try:
            self._count()
        except NotGathered:
            self._gather()
            self._count()
        if not self.calls:
            raise self._no_calls(paths)
        if self._tools_path and not self._context.used_tools:
            self.notes.append(f"{place(self._tools_path)} wasn't used: only conversations without tools take them.")
        self.notes += [note for reason, note in _NOTES.items() if reason in self.left_out]
        if self._index.has_stock_opening():
            self.notes.append(
                "Most conversations open with the same messages, and each assistant message counts as a call. "
                'If those are a prompt\'s worked examples, give them "weight": 0.'
            )

    def __iter__(self) -> Iterator[LoggedCall]:
        for file in self._files:
            yield from filter(None, (tables.row_call(row, self._prompts) for row in file.rows or ()))
            given = 0
            for is_kept, (line, found) in zip(file.kept, self._read(file.path), strict=False):
                if is_kept and isinstance(found, Exchange):
                    given += 1
                    yield self._call(found, file.path, line)
            if given != file.kept.count(1):
                raise DataError(f"{place(file.path)}: the file changed while it was read. Give a copy of it.")

    def _call(self, found: Exchange, path: Path, line: int) -> LoggedCall:
        facts = found.facts
        conversation = facts.conversation or self._index.conversation(found)
        # Loggers write 0 for a price or a time that they don't know.
        figures = (facts.usage, facts.dollars or None, facts.seconds or None)
        return LoggedCall(
            found.request, found.message, conversation, path, line, facts.model, *figures, found.lost, site=facts.site
        )

    def _identify(self, path: Path) -> _File | None:
        """None for the file of tools."""
        head: list[Any] = []
        with within_memory(path), closing(read_entries(path, is_entry)) as entries:
            for _, value in islice(entries, _ENTRIES_TO_TELL):
                if is_entry(value):
                    return _File(path)
                # Only a tool is needed whole.
                head.append(value if _is_tool(value) or not head else None)
        first = head[0] if head else None
        if isinstance(first, dict) and len(head) == 1 and isinstance(first.get("tools"), list):
            head = first["tools"]
        if head and all(map(_is_tool, head)):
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
            raise DataError(f"{place(path)}: this is a log that was saved as a table. Export it as JSON or JSONL.")
        if any(names.get(column, column).lower() != column for column in ("text", "label")):
            text, label = (listing([names.get(column, column)]) for column in ("text", "label"))
            self.notes.append(f'{place(path)}: "{text}" is read as the text, and "{label}" as its label.')
        return _File(path, rows=rows)

    def _take_tools(self, path: Path, tools: list[Any]) -> None:
        if self._tools_path:
            raise DataError(f"{place(path)}: {place(self._tools_path)} is a list of tools too. Give one such file.")
        if len(tools) > _MAX_TOOLS:
            raise DataError(f"{place(path)}: over the limit of {_MAX_TOOLS} tools. Give those that the calls had.")
        try:
            self._context.tools, self._tools_path = messages.chat_request({"tools": tools}, [])["tools"], path
        except (LeftOut, KeyError, TypeError, AttributeError):
            raise DataError(
                f'{place(path)}: a tool here can\'t be read. Write each as {{"type": "function", "function": '
                '{"name": "...", "parameters": {...}}}.'
            ) from None

    def _read(self, path: Path) -> Iterator[tuple[int, Exchange | Reason]]:
        with within_memory(path):
            for line, value in read_entries(path, is_entry):
                self._context.file = str(path)
                try:
                    for found in read_entry(value, self._context):
                        yield line, found
                except DataError as error:
                    raise DataError(f"{place(path, line)}: {error}") from None

    def _gather(self) -> None:
        joins = self._context.joins
        joins.is_gathering = True
        for file in self._files:
            for _ in self._read(file.path) if file.rows is None else ():
                pass
        joins.is_gathering, joins.is_gathered = False, True

    def _count(self) -> None:
        self._index, self.calls, self.left_out, self.first_left_out = CallIndex(), 0, {}, {}
        for number, file in enumerate(self._files):
            if file.rows is not None:
                for row in file.rows:
                    self._tally(None if row.text("label") else "unlabelled", file.path, row.line)
                continue
            file.kept = bytearray()
            for position, (line, found) in enumerate(self._read(file.path)):
                is_new = isinstance(found, Exchange) and self._index.add(found, number, line, position)
                file.kept.append(is_new)
                self._tally(None if is_new else found if isinstance(found, str) else "duplicate", file.path, line)
        for number, line, start, stop in self._index.snapshots():
            file = self._files[number]
            for position in range(start, stop):
                if file.kept[position]:
                    file.kept[position], self.calls = False, self.calls - 1
                    self._tally("duplicate", file.path, line)
        self.left_out = dict(Counter(self.left_out).most_common())

    def _tally(self, reason: Reason | None, path: Path, line: int) -> None:
        if reason is None:
            self.calls += 1
        elif reason in self.left_out:
            self.left_out[reason] += 1
        else:
            self.left_out[reason], self.first_left_out[reason] = 1, place(path, line)

    def _no_calls(self, paths: list[Path]) -> DataError:
        if not self.left_out:
            return DataError(f"{listing(map(str, paths))}: there are no calls here. {tables.SMALLEST_LINE}")
        reason = next(iter(self.left_out))
        counts = ", ".join(f"{count:,} {why}" for why, count in self.left_out.items())
        return DataError(
            f"{self.first_left_out[reason]}: {reason.replace('_', ' ')}, and no entry gives a call ({counts}). "
            f"{_ADVICE.get(reason, tables.SMALLEST_LINE)}"
        )


def _checked(paths: list[Path]) -> list[Path]:
    """Each file once, however often and by whatever names it is given."""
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
            files[path.resolve()], total = path, total + size
        if total > MAX_BYTES:
            raise DataError(f"{place(path)}: the logs are over the limit of {MAX_BYTES // 2**30} GB. Give a part.")
    return list(files.values())


def _is_tool(value: Any) -> bool:
    return isinstance(value, dict) and (value.get("type") == "function" or {"name", "parameters"} <= value.keys())


def _may_be_table(first: dict[str, Any]) -> bool:
    rows = [first, *(member[0] for member in first.values() if isinstance(member, list) and member)]
    return any(isinstance(row, dict) and tables.is_row(row) for row in rows)
