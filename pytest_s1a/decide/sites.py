"""A request's site among those of the model's settings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_s1a.audit.logs.sites import site_key
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.decide.turn import SiteSettings, Turn

if TYPE_CHECKING:
    from pytest_s1a.models.local.heads import Heads


class ConfiguredSites:
    """A request of any other site, as after a change of its prompt, is the chat model's."""

    def __init__(self, settings: ModelSettings, heads: Heads | None) -> None:
        self._settings = settings
        self._heads = heads.by_site if heads else {}
        self._tables = {table["key"]: table for table in settings.sites.values()}

    def __call__(self, turn: Turn) -> SiteSettings | None:
        if not self._tables:
            return SiteSettings(self._settings.escalate_below or 0.0)
        return self.by_key(site_key(turn.request, self._settings.templates))

    def by_key(self, key: str) -> SiteSettings | None:
        if (table := self._tables.get(key)) is None:
            return None
        return SiteSettings(table.get("escalate_below"), table.get("labels", ()), self._heads.get(key))
