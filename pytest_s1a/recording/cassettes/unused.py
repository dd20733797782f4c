"""The cassettes that nothing uses: those of samples that have left the data, and those that were recorded anew."""

from __future__ import annotations

from collections import defaultdict

from pytest_s1a.recording.cassettes.store import CassetteStore, first_trial


class CassetteUse:
    """Only a row that was played on all of its data can tell. A sample's trials stay for as long as it does."""

    def __init__(self, store: CassetteStore) -> None:
        self._store = store
        self._used: set[str] = set()
        self._seeds: dict[str, set[int]] = defaultdict(set)
        self._whole: set[str] = set()
        self.calls = 0  # inside the cassettes that hold many samples

    def played(self, stem: str, seed: int, of: int, cassette: str) -> None:
        self._used.add(first_trial(cassette))
        self._seeds[stem].add(seed)
        if len(self._seeds[stem]) == of:
            self._whole.add(stem)

    def count_calls(self, unused: int) -> None:
        self.calls += unused

    def unused(self) -> list[str]:
        names = (name for stem in sorted(self._whole) for name in self._store.names(stem))
        return [name for name in names if first_trial(name) not in self._used]
