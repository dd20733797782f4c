"""A table with a text and a label, as calls."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.audit.logs.labels import AnswerCounts
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.text import digest
from pytest_s1a.data.columns import Columns
from pytest_s1a.data.record import Record, Records
from pytest_s1a.data.records import read_records

_COLUMNS = {
    "text": (
        *("text", "state", "input", "utterance", "sentence", "message", "query", "prompt", "body", "description"),
        *("content", "review", "comment", "question", "ticket", "subject", "title"),
    ),
    "label": (
        *("label", "expected", "category", "intent", "class", "queue", "sentiment", "topic", "target", "answer"),
        *("output", "completion"),
    ),
    "group": ("conversation id", "group"),
}
SMALLEST_LINE = (
    'The smallest line of a log is {"messages": [{"role": "user", "content": "Charged twice"}, '
    '{"role": "assistant", "content": "billing"}]}.'
)


def is_row(keys: Iterable[str]) -> bool:
    """Tell whether a JSON object has a text, so that the table's reader has the more useful thing to say."""
    return Columns(_COLUMNS, ("text",), "").fit(list(keys)).has_required


def read_rows(path: Path) -> Records:
    return read_records(path, _COLUMNS, required=("text",), present=("label",), hint=SMALLEST_LINE)


def prompts_for(rows: Iterable[Record]) -> dict[str, str]:
    """Return the system prompt for each column of labels. It names them, for the turns that the chat model gets."""
    counts: dict[str, AnswerCounts] = defaultdict(AnswerCounts)
    for row in rows:
        if label := row.text("label"):
            counts[_column(row)].add(label, is_label=True)
    return {column: _prompt(column, list(found.labels())) for column, found in counts.items()}


def _column(row: Record) -> str:
    return row.headers["label"].strip().lower()


def _prompt(column: str, labels: list[str]) -> str:
    listed = f" Answer with one of these alone: {json.dumps(labels, ensure_ascii=False)}"
    return f"Give the {column} of the text.{listed if len(labels) <= MAX_OPTIONS else ''}"


def row_call(row: Record, prompts: Mapping[str, str]) -> LoggedCall | None:
    """Return a row as a call, or None if it has no label. Rows with the same text are one sample."""
    text = row.text("text")
    if not (label := row.text("label")):
        return None
    prompt = prompts[_column(row)]
    request = {"messages": [{"role": "system", "content": prompt}, {"role": "user", "content": text}]}
    conversation = row.text("group") or digest(" ".join(text.casefold().split()))[:16]
    return LoggedCall(request, {"role": "assistant", "content": label}, conversation, row.path, row.line, is_label=True)
