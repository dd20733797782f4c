"""What a run has learnt of its providers, and whether it must stop."""

from __future__ import annotations

from pytest_s1a.core.errors import SetupError
from pytest_s1a.http.failures import kind_of
from pytest_s1a.models.hosted.quirks import KnownQuirks

# A server that fails every second request gets here about once in a thousand requests.
FAILURES_TO_STOP = 10


class RunState(KnownQuirks):
    """Only one that `stops` gives up on a model that keeps failing."""

    def __init__(self, *, stops: bool = False) -> None:
        super().__init__()
        self._stops = stops
        self._stop_reason: str | None = None
        self._streaks: dict[str, tuple[str, int]] = {}

    def stop(self, reason: str) -> None:
        self._stop_reason = self._stop_reason or reason

    def stop_reason(self) -> str | None:
        return self._stop_reason

    def note(self, model: str, failure: str | None) -> None:
        """Note how a live request ended, after its retries. Raises SetupError when too many in a row failed alike."""
        last, count = self._streaks.pop(model, ("", 0))
        if failure is not None and self._stops:
            kind = kind_of(failure)
            count = count + 1 if kind == last else 1
            self._streaks[model] = kind, count
            if count >= FAILURES_TO_STOP:
                raise SetupError(
                    f"{count} requests in a row failed alike: {failure.rstrip('.')}. "
                    "Mend the cause and run the command again; what was answered and recorded is kept."
                )
