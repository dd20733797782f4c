"""Whether an episode ran out of time on a failing server, or by its model's own slowness."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_s1a.core.episode import Call
from pytest_s1a.http.post import CANCELLED

# One call has hung, and isn't merely the one under way when time ran out, if it took this share of the episode's
# limit and several times as long as any that was answered.
_HUNG_SHARE = 0.1
_HUNG_FACTOR = 3


def hung_after(limit: float, calls: Iterable[Call], role: str) -> float:
    """Return the seconds from which an unanswered call counts as hung."""
    slowest = max((call.seconds for call in calls if call.role == role and not call.error), default=0.0)
    return max(limit * _HUNG_SHARE, slowest * _HUNG_FACTOR)


def cause_of_timeout(limit: float, calls: list[Call]) -> str | None:
    """Return the failure that a timeout is owed to, if there is one."""
    failed = [call for call in calls if call.error and call.source != "local" and call.waited]
    failed = [c for c in failed if c.error != CANCELLED or c.waited >= hung_after(limit, calls, c.role)]
    if sum(call.waited for call in failed) < limit * _HUNG_SHARE:
        return None
    return "a request got no reply" if failed[0].error == CANCELLED else failed[0].error
