"""The migration for cassettes that are named by seed, from before their scenario said what its samples are.

Once the data has changed, a seed no longer tells which is a sample's own. What its first request is about does.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from pytest_s1a.core.text import digest
from pytest_s1a.recording.cassettes.traffic import Passthrough, Replayer


class SeedNamed(Passthrough):
    """A sample's traffic until its first request. `sibling` is any of the row's cassettes that are named by seed."""

    replays = True

    def __init__(self, sibling: Replayer, open_about: Callable[[str], Passthrough]) -> None:
        super().__init__(sibling.models)
        self.stand_in = sibling.stand_in
        self._open_about = open_about

    def given(self, body: Mapping[str, Any]) -> Passthrough:
        return self._open_about(_subject_of(body))


class SeedIndex:
    """The cassettes of each row that are named by seed. It lives with the store, so a run reads each of them once."""

    def __init__(self, names: Callable[[str], list[str]], read: Callable[[str], bytes | None]) -> None:
        self._names = names
        self._read = read
        self._seeded: dict[str, list[str]] = {}
        self._subjects: dict[str, dict[str | None, str]] = {}

    def find(self, stem: str, seed: int, subject: str | None) -> str | None:
        """Return the name of the one whose first request has this subject, or without a subject, of any."""
        if stem not in self._seeded:
            self._seeded[stem] = [
                name for name in self._names(stem) if re.fullmatch(r"seed-\d+\.json", name[len(stem) :])
            ]
        seeded = self._seeded[stem]
        usual = f"{stem}seed-{seed}.json"
        if subject is None or not seeded:
            return usual if usual in seeded else next(iter(seeded), None)
        if self._subject_in(usual) == subject:
            return usual
        if stem not in self._subjects:
            self._subjects[stem] = {self._subject_in(name): name for name in seeded}
        is_damaged = self._subjects[stem].get(None) == usual  # which its replay then reports
        return self._subjects[stem].get(subject, usual if is_damaged else None)

    def _subject_in(self, name: str) -> str | None:
        try:
            return _subject_of(json.loads(json.loads(self._read(name) or b"")["interactions"][0]["request"]["body"]))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None


def _subject_of(request: Any) -> str:
    """Return a digest of the sample in an episode's first request, without the prompt around it."""
    state = request.get("state", request.get("input"))
    if state is None:
        state = next((one.get("content") for one in request.get("messages", ()) if one.get("role") == "user"), None)
        try:
            state = json.loads(state or "")["state"]
        except (ValueError, TypeError, KeyError, RecursionError):
            state = str(state)
    if isinstance(state, dict) and "conversation" in state:
        state = state["conversation"]
    return digest(json.dumps(state, default=str))
