"""The texts that a decision model can't write: the chat model's, fetched ahead where possible."""

from __future__ import annotations

import json
from collections.abc import Awaitable

from pytest_s1a.browser.heads import State, name_of
from pytest_s1a.browser.profile import VALUE, Profile
from pytest_s1a.browser.task import MAX_VALUES
from pytest_s1a.decide import asking
from pytest_s1a.recording.client import RecordedClient

MAX_PREFETCHED = 6  # empty fields a page; each is a call that may never be used
_UNKNOWN = "?"
_FIELD = (
    "You fill in one field of a web page, to reach a goal. Reply with the text to type and nothing else. For a field "
    "that offers suggestions, the first words are enough."
)
_AHEAD = f" If neither the goal nor the page tells yet what belongs there, reply {_UNKNOWN}"
_GOAL = (
    "List the texts that may have to be typed into a web page to reach this goal: one a line, each as it would be "
    "typed, with no numbering and nothing else."
)


class Values:
    def __init__(self, client: RecordedClient, profile: Profile) -> None:
        self._client, self._profile = client, profile
        self._ahead: dict[tuple[str, str], Awaitable[str] | None] = {}  # None once it is used

    async def from_goal(self, goal: str) -> tuple[str, ...]:
        with self._profile.span("value_wait"):
            lines = (await asking.write(self._client, _GOAL, goal, purpose=VALUE)).splitlines()
        values = (_bare(line.strip().removeprefix("- ").removeprefix("* ")) for line in lines if "```" not in line)
        return tuple(dict.fromkeys(filter(None, values)))[:MAX_VALUES]

    def prefetch(self, state: State) -> None:
        empty = [control for control in state["controls"] if control.get("editable") and "value" not in control]
        for control in empty[:MAX_PREFETCHED]:
            place = (state["url"], control["id"])
            if place not in self._ahead:
                self._ahead[place] = self._client.background.start(self._write(_FIELD + _AHEAD, state, control))

    async def for_field(self, state: State, target: str) -> str:
        """A value that was fetched ahead serves once: whoever types there again wants another."""
        place = (state["url"], target)
        ahead, self._ahead[place] = self._ahead.get(place), None
        with self._profile.span("value_wait"):
            if ahead is not None and (text := await ahead) != _UNKNOWN:
                return text
            return await self._write(_FIELD, state, next(c for c in state["controls"] if c["id"] == target))

    async def _write(self, system: str, state: State, control: State) -> str:
        prompt = json.dumps({"field": f"{control['id']}, {name_of(control)}", **state}, ensure_ascii=False)
        return _bare(await asking.write(self._client, system, prompt, purpose=VALUE))


def _bare(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' and '"' not in text[1:-1] else text
