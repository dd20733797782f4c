"""Which logged calls a model may be judged on. It learns from the others too.

Behind the proxy, the chat model answers every hard turn and few easy ones. Only the turns that were drawn before anyone
answered are like the traffic. And once a site is stopped, the answers from before say nothing of what is right now.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.audit.logs.served import ServedSite
from pytest_s1a.audit.sample import Sample, SampledCall
from pytest_s1a.audit.savings import CacheUse
from pytest_s1a.audit.sites.found import Site
from pytest_s1a.report.notes import plural


class Selection:
    """Each kind of call has a sample of its own, or a long log would crowd out the few that can be judged."""

    def __init__(self, seed: int, served: Mapping[str, ServedSite]) -> None:
        self._stops = {name: site.stopped for name, site in served.items() if site.stopped}
        self._passed_to_keep = {name: site.passed_to_keep for name, site in served.items()}
        self._drawn = Sample(seed)
        self._undrawn = Sample(seed)
        self._since_stop = Sample(seed)
        self._since: dict[str, str] = {}  # by a site's key
        self._added = 0
        self._is_weighted = False
        self.turns: dict[str, float] = defaultdict(float)  # that each site's drawn calls stand for

    @property
    def is_capped(self) -> bool:
        return self._drawn.is_capped or self._undrawn.is_capped or self._since_stop.is_capped

    def add(self, call: LoggedCall, site: str, dollars: float | None, cache: CacheUse | None) -> None:
        sample = self._drawn
        if served := call.served:
            self._is_weighted |= served.turns != 1 or self._passed_to_keep.get(served.site or "", 1) < 1
            if stopped := self._stops.get(served.site or ""):
                self._since[site] = max(stopped, self._since.get(site, ""))
            if not served.turns:
                sample = self._undrawn
            elif stopped and served.time >= stopped:
                sample = self._since_stop
        self.turns[site] += served.turns if served else 1
        self._added += 1
        sample.add(call, site, dollars, cache, self._added)

    def calls(self, limit: int | None = None) -> list[SampledCall]:
        """List the calls of all the conversations, or of `limit` of each kind."""
        found = [call for sample in (self._drawn, self._since_stop, self._undrawn) for call in sample.calls(limit)]
        return self._evened(list(map(self._placed, found))) if self._is_weighted or self._since else found

    def weight(self, site: str, calls: int) -> float:
        """Return how much each of so many calls of a site counts beside those of other sites."""
        return self.turns[site] / calls if calls and (self._is_weighted or self._since) else 1.0

    def notes(self, calls: Sequence[SampledCall], sites: Mapping[str, Site]) -> Iterator[str]:
        judged = Counter(call.site for call in calls if call.is_judged)
        for key, since in self._since.items():
            yield (
                f"{sites[key].name}: the proxy stopped it for drift at {since[:16]} UTC, so it is judged only on "
                f"{plural(judged[key], 'call')} since."
            )
        if undrawn := sum(not (call.is_judged or call.is_earlier) for call in calls):
            yield (
                f"Outside the proxy's random sample, the chat model answered {plural(undrawn, 'call')}. They aren't "
                "like the traffic, so a model may learn from them, and isn't judged on them."
            )

    def _placed(self, call: SampledCall) -> SampledCall:
        is_earlier = (call.served.time if call.served else "") < self._since.get(call.site, "")
        is_drawn = call.served is None or call.served.turns > 0
        return replace(call, is_judged=is_drawn and not is_earlier, is_earlier=is_earlier)

    def _evened(self, calls: list[SampledCall]) -> list[SampledCall]:
        """Thin a site's calls to one rate, where checks failed, or the proxy had them at several sites or at none.

        Its rate also changes in time, but that doesn't go by a turn's text, and favours the times of doubt.
        """
        parts: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for call in calls:
            if call.is_judged and call.served and call.served.site is not None:
                parts[call.site][call.served.site].append(call.served.turns)
        kept: dict[tuple[str, str], float] = {}
        for key, by_name in parts.items():
            rates = {name: len(turns) / sum(turns) for name, turns in by_name.items()}
            kept |= {(key, name): min(rates.values()) / rate for name, rate in rates.items()}

        def share(call: SampledCall) -> float:
            if call.served is None or call.served.site is None:
                return 1.0
            for_checks = self._passed_to_keep.get(call.served.site, 1.0) if call.served.was_passed else 1.0
            return kept.get((call.site, call.served.site), 1.0) * for_checks

        seen: Counter[float] = Counter()

        def is_kept(part: float) -> bool:
            """At even steps, which adds less noise than a draw would."""
            seen[part] += 1
            return math.floor(seen[part] * part) > math.floor((seen[part] - 1) * part)

        return [replace(call, is_judged=call.is_judged and is_kept(share(call))) for call in calls]
