"""Taking keys out of whatever is stored, shown or passed on. A provider may quote its key in an error."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import quote

# Anything else is a placeholder for a local server, such as "x" or "anything", and may well occur in ordinary text.
_REAL_KEY = re.compile(r"(?=.*[^A-Za-z]).{8,}|.{20,}")
MASK = "[key]"

__tracebackhide__ = True  # pytest would print these functions' arguments, which hold the keys


class KeyMask:
    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = list(keys)
        self._spellings: list[str] = []
        self.add_real(self._keys)

    def add_real(self, keys: Iterable[str]) -> None:
        """Mask these too from now on, but for placeholders."""
        real = filter(_REAL_KEY.fullmatch, keys)
        spellings = (form for key in real for form in (key, key.replace("/", "\\/"), quote(key, "")))
        self._spellings = list(dict.fromkeys([*self._spellings, *spellings]))

    def __bool__(self) -> bool:
        return bool(self._keys or self._spellings)

    def __call__(self, text: str) -> str:
        for key in self._spellings:
            text = text.replace(key, MASK)
        return text

    def in_error(self, text: str) -> str:
        """Also mask a placeholder, where it stands as a word of its own."""
        text = self(text)
        for key in self._keys:
            text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", MASK, text)
        return text

    def in_bytes(self, data: bytes) -> bytes:
        return self(data.decode("latin-1")).encode("latin-1")  # keys are ASCII, and this keeps every other byte

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """Return what can be sent of a stream, and an end that has to wait, since it may be the start of a key."""
        data = self.in_bytes(data)
        end = len(data)
        for key in map(str.encode, self._spellings):
            start = data.find(key[:1], -len(key))
            while start >= 0 and not key.startswith(data[start:]):
                start = data.find(key[:1], start + 1)
            end = min(end, start) if start >= 0 else end
        return data[:end], data[end:]
