"""What a sample is, wherever it stands in the data."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_s1a.core.text import digest, printable

_DIGEST_LENGTH = 12  # two of 200,000 samples collide in one set of 14,000, and then only count as repeats
_ID_LENGTH = 60


def identities(samples: Iterable[Any]) -> list[str]:
    """Each sample's id, if it has one, and a digest of all of it. Repeats are numbered, so that each still counts."""
    seen: Counter[str] = Counter()
    found = []
    for sample in samples:
        content = digest(json.dumps(sample, sort_keys=True))[:_DIGEST_LENGTH]
        name = f"{shown_id(id_of(sample))}#{content}"
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return found


def id_of(sample: Any) -> str:
    """The sample's "id" as text, which is empty if it has none."""
    given = sample.get("id") if isinstance(sample, Mapping) else None
    return "" if given is None else str(given)


def shown_id(given: str) -> str:
    """An id as an identity holds it."""
    return printable(given, _ID_LENGTH)


def id_in(identity: str) -> str:
    """The id, without the digest that follows it."""
    return identity.rpartition("#")[0]


def repeats(names: Iterable[str]) -> dict[int, list[int]]:
    """For each place whose name stands at several, all of those places. An empty name repeats nothing."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name, []).append(place)
    return {place: same for name, same in places.items() if name and same[1:] for place in same}
