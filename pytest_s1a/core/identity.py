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
        given = sample.get("id") if isinstance(sample, Mapping) else None
        content = digest(json.dumps(sample, sort_keys=True))[:_DIGEST_LENGTH]
        name = f"{'' if given is None else printable(str(given), _ID_LENGTH)}#{content}"
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return found
