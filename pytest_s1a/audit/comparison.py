"""A new model beside the one in service, on the calls that both were judged on, and so neither has learnt from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from pytest_s1a.audit.figures import Audit, Comparison, JudgedCall, SiteAudit, Taken
from pytest_s1a.core.episode import total


def compared(new: Audit, in_service: Audit) -> Audit:
    """Return the new audit with a comparison at each site where either model takes calls. Both read the same files."""
    theirs = {
        call.number: (site, call) for site in in_service.sites for call in site.judged if call.handling != "failed"
    }
    sites = []
    for site in new.sites:
        shared = [call for call in site.judged if call.number in theirs]
        old = [theirs[call.number] for call in shared]
        if shared and (site.cutoffs or any(other.cutoffs for other, _ in old)):
            comparison = Comparison(len(shared), _taken([(site, call) for call in shared]), _taken(old))
            site = replace(site, comparison=comparison)
        sites.append(site)
    if any(site.comparison for site in sites):
        notes = ["The new thresholds were chosen on the calls that are compared, which favours the new model a little."]
    else:
        notes = ["No call that either model could take is new to both, so they aren't compared. Add a newer log."]
    if in_service.error:
        notes.append(f"The model in service failed, and only the calls that it answered count: {in_service.error}")
    return replace(new, sites=sites, cost_usd=total([new.cost_usd, in_service.cost_usd]), notes=[*new.notes, *notes])


def _taken(calls: Sequence[tuple[SiteAudit, JudgedCall]]) -> Taken:
    return Taken(fmean(site.replaces(call) for site, call in calls), fmean(site.changes(call) for site, call in calls))
