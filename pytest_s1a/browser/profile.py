"""Where an episode's seconds went."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pytest_s1a.recording.client import RecordedClient

Part = Literal["page", "action", "value_wait"]
VALUE = "value"  # the purpose of calls that write what is to be typed


class Profile:
    """The model's part is read from the ledger, so that it is the same in both arms; `other` is what is left."""

    def __init__(self, client: RecordedClient) -> None:
        self._client = client
        self._spans: dict[Part, float] = {"page": 0.0, "action": 0.0, "value_wait": 0.0}
        self._at_last_lap: dict[str, float] = {}

    @contextmanager
    def span(self, part: Part) -> Iterator[None]:
        start = self._client.clock.now()
        try:
            yield
        finally:
            self._spans[part] += self._client.clock.now() - start

    def totals(self) -> dict[str, float]:
        parts = {"model_seconds": sum((call.waited for call in self._client.log.calls if call.purpose != VALUE), 0.0)}
        parts |= {f"{part}_seconds": seconds for part, seconds in self._spans.items()}
        return parts | {"other_seconds": self._client.clock.now() - sum(parts.values())}

    def lap(self) -> dict[str, float]:
        """The parts since the last lap."""
        before, self._at_last_lap = self._at_last_lap, self.totals()
        return {part: seconds - before.get(part, 0.0) for part, seconds in self._at_last_lap.items()}
