"""A request's site among those of the model's settings."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_s1a.core.cutoffs import from_table
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import digest
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.prompts import MAX_CHARACTERS, Prompt
from pytest_s1a.decide.templates import Template, Templates
from pytest_s1a.decide.turn import SiteSettings, Turn

if TYPE_CHECKING:
    from pytest_s1a.models.learnt.file import SiteModel


class ConfiguredSites:
    """A request of any other site, as after a change of its prompt, is the chat model's."""

    def __init__(self, settings: ModelSettings, heads: Mapping[str, SiteModel]) -> None:
        self._everywhere = None if settings.sites else SiteSettings(settings.escalate_below or 0.0)
        self.by_key = {table["key"]: _read(table, heads.get(table["key"])) for table in settings.sites.values()}
        self._templates = Templates((template, key) for key, template in templates_of(settings).items())

    def __call__(self, turn: Turn) -> SiteSettings | None:
        return self.find(turn)[1]

    def find(self, turn: Turn) -> tuple[str | None, SiteSettings | None]:
        """Return the key of a turn's site, if it has one, and the settings under which it may be decided."""
        is_too_long = turn.characters > MAX_CHARACTERS
        if self._everywhere or is_too_long or (found := self._templates.find(Prompt(turn))) is None:
            return None, self._everywhere
        key, slots = found
        return key, replace(self.by_key[key], slots=slots)


def templates_of(settings: ModelSettings) -> dict[str, Template]:
    """Return the template of each site by its key. Sites that were saved without one match nothing."""
    tables = () if settings.outdated else settings.sites.values()
    return {table["key"]: Template.read(table["prompt"], table.get("unlogged", ())) for table in tables}


def version_of(table: Mapping[str, Any]) -> str:
    """Return a digest of all that settles a site's answers."""
    return digest(json.dumps({key: value for key, value in table.items() if key != "share"}, sort_keys=True))[:12]


def _read(table: Mapping[str, Any], heads: SiteModel | None) -> SiteSettings:
    return SiteSettings(
        table.get("escalate_below"),
        table.get("labels", ()),
        heads,
        form=AnswerForm.read(table),
        escalate_from=from_table(table.get("escalate_from", {})),
    )
