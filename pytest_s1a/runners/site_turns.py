"""Whether an app's calls still belong to the sites that its model was audited for."""

from __future__ import annotations

from collections import Counter

from pytest_s1a.core.episode import EDITED_TURNS, SITE_TURNS
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.decide.prompts import SCHEMA, SLOT, Prompt, masked
from pytest_s1a.decide.sites import ConfiguredSites, templates_of
from pytest_s1a.decide.templates import WORD, Template
from pytest_s1a.decide.turn import Turn
from pytest_s1a.wires.message import Message

_SHARED_WORDS = 0.6  # of a site's fixed text, that an edit of it is taken to keep


class SiteTurns:
    """It counts an episode's turns by site, and those of no site that look like an edit of one."""

    def __init__(self, settings: ModelSettings) -> None:
        self._sites = ConfiguredSites(settings, {})
        self._names = {table["key"]: name for name, table in settings.sites.items() if "escalate_below" in table}
        self._templates = {key: one for key, one in templates_of(settings).items() if key in self._names}
        self._counts = Counter({SITE_TURNS + self._names[key]: 0 for key in self._templates})

    def add(self, turn: Turn, reply: Message) -> None:
        if not self._templates:
            return
        found, _ = self._sites.find(turn)
        if found in self._names and not turn.obstacle:
            self._counts[SITE_TURNS + self._names[found]] += 1
            return
        self._counts["unmatched_turns"] += 1
        prompt = Prompt(turn)
        for key, template in self._templates.items():
            is_its_answer = reply.text.strip() in self._sites.by_key[key].labels
            if key == found or (found is None and (is_its_answer or _resembles(template, prompt))):
                self._counts[EDITED_TURNS + self._names[key]] += 1

    def metrics(self) -> dict[str, int]:
        return {"unmatched_turns": 0, **self._counts} if self._templates else {}


def _resembles(template: Template, prompt: Prompt) -> bool:
    """Tell whether a request has a site's tools or schema, or most of the words that the site fixes."""
    given = Template((*prompt.instructions, *prompt.conversation()))
    saved = set(given.lines)
    if any(line in saved for line in template.lines if line.startswith(("tools: ", f'{SCHEMA}: {{"'))):
        return True
    words = {word for part in given.parts for word in WORD.findall(masked(part.text).lower())}
    fixed = [word for part in template.parts for word in WORD.findall(SLOT.sub(" ", part.text).lower())]
    has_long_part = any(line in saved for line in template.lines if ": {sha256 " in line)  # saved without its words
    return has_long_part or sum(word in words for word in fixed) >= _SHARED_WORDS * len(fixed) > 0
