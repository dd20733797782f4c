"""A request's site among those of the model's settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pytest_s1a.audit.logs.sites import site_key
from pytest_s1a.decide.turn import SiteSettings

if TYPE_CHECKING:
    from pytest_s1a.models.client import ModelClient


class ConfiguredSites:
    """A request of any other site, as after a change of its prompt, is the chat model's."""

    def __init__(self, client: ModelClient) -> None:
        self._client = client
        self._tables = {table["key"]: table for table in client.settings.sites.values()}

    def __call__(self, request: Mapping[str, Any]) -> SiteSettings | None:
        return self.by_key(site_key(request, self._client.settings.templates))

    def by_key(self, key: str) -> SiteSettings | None:
        if (table := self._tables.get(key)) is None:
            return None
        heads = self._client.heads.by_site.get(key) if self._client.heads else None
        return SiteSettings(table.get("escalate_below"), table.get("labels", ()), heads)
