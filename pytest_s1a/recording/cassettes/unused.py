"""The cassettes that nothing uses: those of samples that have left the data, and those that were recorded anew."""

from __future__ import annotations

from collections import defaultdict

from pytest_s1a.recording.cassettes.store import CassetteStore


class CassetteUse:
    """Only a row that was played on all of its data can tell."""

    def __init__(self, store: CassetteStore) -> None:
        self._store = store
        self._used: set[str] = set()
        self._seeds: dict[str, set[int]] = defaultdict(set)
        self._whole: set[str] = set()
        self.calls = 0  # inside the cassettes that hold many samples

    def played(self, stem: str, seed: int, of: int, cassette: str) -> None:
        self._used.add(cassette)
        self._seeds[stem].add(seed)
        if len(self._seeds[stem]) == of:
            self._whole.add(stem)

    def count_calls(self, unused: int) -> None:
        self.calls += unused

    def unused(self) -> list[str]:
        return [name for stem in sorted(self._whole) for name in self._store.names(stem) if name not in self._used]
