"""A table with a text and a label, as calls."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pytest_s1a.audit.logs.call import LoggedCall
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
    """Whether a JSON object has a text, so that the table's reader has the more useful thing to say."""
    return Columns(_COLUMNS, ("text",), "").fit(list(keys)).has_required


def read_rows(path: Path) -> Records:
    return read_records(path, _COLUMNS, required=("text",), present=("label",), hint=SMALLEST_LINE)


def row_call(row: Record) -> LoggedCall | None:
    """None for a row without a label. Rows with the same text are one sample."""
    text, label = row.text("text"), row.text("label")
    if not label:
        return None
    prompt = f"Give the {row.headers['label'].strip().lower()} of the text."
    request = {"messages": [{"role": "system", "content": prompt}, {"role": "user", "content": text}]}
    conversation = row.text("group") or digest(" ".join(text.casefold().split()))[:16]
    return LoggedCall(request, {"role": "assistant", "content": label}, conversation, row.path, row.line, is_label=True)
