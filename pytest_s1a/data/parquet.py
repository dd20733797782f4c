"""A Parquet file as JSONL, so that both have one reader, and a row's number is its line."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable
from pytest_s1a.data.decoding import MAX_BYTES, MAX_RECORDS, MAX_VALUES, place, too_large_unpacked

SIGNATURE = b"PAR1\x15"
# A text that repeats is stored once, so its size shows only as the rows are unpacked.
_ROWS_AT_ONCE = 128
_BUFFER_BYTES = 2**20  # without a buffer, a whole column of a group of rows is read at once


def as_json_lines(path: Path, data: bytes) -> str:
    """Return all rows of a data file, within the limits of what is held in memory."""
    lines = []
    size = 0
    for line in json_lines(path, io.BytesIO(data), _check_size):
        lines.append(line)
        if (size := size + len(line)) > MAX_BYTES:
            raise too_large_unpacked(path)
    return "\n".join(lines)


def json_lines(path: Path, source: BinaryIO, check: Callable[[Path, Any], None] | None = None) -> Iterator[str]:
    """Yield each row as JSON. `check` gets the file's metadata first."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise DataError(f'{place(path)}: Parquet needs pyarrow. Run: pip install "pytest-s1a[parquet]"') from None

    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_text)
    try:
        file = ParquetFile(source, pre_buffer=False, buffer_size=_BUFFER_BYTES)
        if check:
            check(path, file.metadata)
        classes = _class_names(file.schema_arrow)
        maps = [field.name for field in file.schema_arrow if pyarrow.types.is_map(field.type)]
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            for row in batch.to_pylist():
                row |= {f"{column}_text": names.get(row[column]) for column, names in classes.items()}
                row |= {column: dict(row[column] or ()) for column in maps}
                yield encoder.encode(row)
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, TypeError, KeyError, OverflowError) as error:
        cause = printable(str(error), 200).rstrip(".")
        raise DataError(f"{place(path)}: this Parquet file can't be read ({cause}). Export it again.") from None


def _check_size(path: Path, metadata: Any) -> None:
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    if sum(group.total_byte_size for group in groups) > MAX_BYTES:
        raise too_large_unpacked(path)
    if metadata.num_rows > MAX_RECORDS or metadata.num_rows * metadata.num_columns > MAX_VALUES:
        raise DataError(
            f"{place(path)}: over the limit of {MAX_RECORDS:,} records or {MAX_VALUES:,} values in all. "
            "Give a sample of the rows."
        )


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    """Hugging Face's data sets store a label as a number, and its name among the file's metadata."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: dict(enumerate(feature["names"]))
            for column, feature in features.items()
            if "names" in feature and column in schema.names and f"{column}_text" not in schema.names
        }
    except (ValueError, TypeError, KeyError, AttributeError):
        return {}


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
