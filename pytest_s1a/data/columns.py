"""Finding the wanted columns among a file's own names for them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable

_LISTED_NAMES = 20


def simplify(name: str) -> str:
    """Makes one name of "Order Status", " order_status" and "orderStatus"."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", folded) or folded.strip()


def listing(names: Iterable[str]) -> str:
    shown = [printable(name.strip(), 40) for name in names if name.strip()]
    more = f" and {len(shown) - _LISTED_NAMES} more" if len(shown) > _LISTED_NAMES else ""
    return (", ".join(shown[:_LISTED_NAMES]) or "none") + more


class Fit(NamedTuple):
    """How well some names suit the wanted columns. The greater of two is the better."""

    matches: int
    has_required: bool


class Columns:
    """What a caller wants of a file: each column's accepted names, best first, and which columns must be there."""

    def __init__(self, accepted: Mapping[str, str | Sequence[str]], required: Sequence[str], hint: str) -> None:
        self._accepted = {column: [names] if isinstance(names, str) else names for column, names in accepted.items()}
        self._simple = {column: [simplify(name) for name in names] for column, names in self._accepted.items()}
        self._paths = [name for names in self._accepted.values() for name in names if "." in name]
        self.required = required
        self._hint = hint

    def fit(self, header: Sequence[str]) -> Fit:
        found = self._find(header)
        return Fit(len(found), bool(found) and all(column in found for column in self.required))

    def with_nested(self, value: dict[str, Any]) -> dict[str, Any]:
        """A JSON object, with a key for each wanted name such as "team.name" that leads to a value inside it."""
        for path in self._paths:
            if simplify(path) in map(simplify, value):
                continue
            found: Any = value
            for part in map(simplify, path.split(".")):
                members = found.items() if isinstance(found, dict) else ()
                found = next((member for key, member in members if simplify(key) == part), None)
            if found is not None:
                value = {**value, path: found}
        return value

    def sources(self, header: Sequence[str], where: str) -> dict[str, int]:
        """The position in `header` of each of a record's fields. Other columns keep their own names."""
        found = self._find(header)
        for first, *others in found.values():
            if others:
                raise DataError(
                    f"{where}: columns {first + 1} and {others[0] + 1} are both named "
                    f'"{printable(header[first], 40)}". Rename or remove one of them.'
                )
        wanted = {column: positions[0] for column, positions in found.items()}
        rest = {
            name.strip(): position
            for position, name in enumerate(header)
            if name.strip() and name.strip() not in self._accepted and position not in wanted.values()
        }
        return dict(sorted((wanted | rest).items(), key=lambda item: item[1]))

    def missing(self, column: str, header: Iterable[str], where: str) -> DataError:
        return DataError(
            f"{where}: no {column}; columns found: {listing(header)}. "
            f'Name one of them "{printable(self._accepted[column][0])}". '
            f"{self._hint.replace('{column}', column)}".rstrip()
        )

    def _find(self, header: Sequence[str]) -> dict[str, list[int]]:
        free: dict[str, list[int]] = {}
        for position, name in enumerate(header):
            free.setdefault(simplify(name), []).append(position)
        # A column serves once, and goes to whoever ranks its name higher.
        claims = [(rank, column, name) for column, names in self._simple.items() for rank, name in enumerate(names)]
        found: dict[str, list[int]] = {}
        for _, column, name in sorted(claims, key=lambda claim: claim[0]):
            if column not in found and name in free:
                found[column] = free.pop(name)
        return found
