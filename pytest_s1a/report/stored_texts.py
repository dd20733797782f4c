"""The words behind a comparison: the prompts' diffs and the answers that changed. Only job folders hold them."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest

from pytest_s1a.analysis.changes import Change
from pytest_s1a.analysis.conditions import PROMPTS, differing
from pytest_s1a.analysis.matching import match
from pytest_s1a.analysis.outcome import Outcome
from pytest_s1a.analysis.portable import portable
from pytest_s1a.analysis.rows import Row, shared_episodes
from pytest_s1a.core.episode import OPENING, Episode
from pytest_s1a.core.text import printable
from pytest_s1a.report import conversation
from pytest_s1a.storage import load

_MOST_EPISODES = 20  # of a row, that are opened; they differ only if each sample has a prompt of its own
_MOST_DIFFS = 10
_MOST_LINES = 80
_TEXT_LENGTH = 400
_NO_TEXT = (
    "The prompts or tools changed, but a saved run holds no text. For the diff, name the results folder of each run."
)
_Edit = tuple[str, str | None, str | None]  # what was edited, and its old and new text if they are stored


class StoredTexts:
    """Finds an episode by its digests, so that an earlier run among `rows` can speak for a baseline."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows = [row for row in rows if row.job_dirs]
        self._places = {mark: (row, one.key) for row in self._rows for one in row.outcomes for mark in _marks(one)}

    def answers(self, change: Change) -> list[str]:
        """What each side replied on the turns that differ, and what the scorer said of the new one."""
        if not (change.episodes and change.turns):
            return []
        old, new = map(self._episode, change.episodes)
        found = []
        for turn in change.turns:
            for word, episode in (("was", old), ("now", new)):
                replies = [message for message in episode.conversation if message.by] if episode else []
                for reply in replies[turn.number - 1 : turn.number]:
                    found.append(f"turn {turn.number} {word}: {conversation.said(reply)}")
        found += [f"{name}: {text}" for name, text in new.score_texts.items()] if new else []
        return [printable(text, _TEXT_LENGTH) for text in found]

    def prompt_diffs(self, partners: Sequence[tuple[Row | None, Row]]) -> list[tuple[str, list[str]]]:
        """Each edit once, whichever rows and samples it touched: a title, and the lines of a unified diff."""
        found: dict[object, tuple[str, list[str]]] = {}
        for before, after in partners:
            for name, old, new in self._edits(before, after) if before else ():
                if old is None or new is None:
                    found[None] = _NO_TEXT, []
                else:
                    diff = _diff(old, new)
                    found.setdefault((name, _words_changed(diff)), (printable(f"The {name} changed:"), _clipped(diff)))
        diffs = list(found.values())
        more = [(f"And {len(diffs) - _MOST_DIFFS:,} more changes.", list[str]())] if diffs[_MOST_DIFFS:] else []
        return diffs[:_MOST_DIFFS] + more

    def _edits(self, before: Row, after: Row) -> Iterator[_Edit]:
        changed = differing(before, after)
        if "rules" in changed:
            yield "rules", self._rules(before), self._rules(after)
        if PROMPTS not in changed:
            return
        pairs = shared_episodes(match(before, after).before, after)
        edited = {
            (_instructions(was), _instructions(now)): (was, now) for was, now in pairs if was.prompts != now.prompts
        }
        for was, now in islice(edited.values(), _MOST_EPISODES):
            if not now.is_of_agent:
                continue
            old, new = self._episode(was), self._episode(now)
            yield from _edits_between(old, new) if old and new else [("", None, None)]

    def _episode(self, outcome: Outcome) -> Episode | None:
        place = next((self._places[mark] for mark in _marks(outcome) if mark in self._places), None)
        return load.stored_episode(*place) if place else None

    def _rules(self, row: Row) -> str | None:
        """A saved run has only the digest of a long text."""
        saved = portable(row.conditions).settings.get("rules", "")
        stored = (one for one in self._rows if portable(one.conditions).settings.get("rules") == saved)
        rules = str(next(stored, row).conditions.settings.get("rules", ""))
        return None if rules.startswith("sha256:") else rules


def _marks(outcome: Outcome) -> tuple[object, object]:
    """What tells this very episode, and what tells any with the same conversation, such as its replay."""
    said = outcome.prompts, outcome.replies
    return (said, round(outcome.seconds, 6)), said


def _instructions(outcome: Outcome) -> tuple[str, ...]:
    return tuple(one for one in outcome.prompts if not one.startswith(OPENING))


def _edits_between(old: Episode, new: Episode) -> Iterator[_Edit]:
    before, after = ([one.text for one in episode.conversation if one.role == "system"] for episode in (old, new))
    gone = [text for text in before if text not in after]
    come = [text for text in after if text not in before]
    for was, now in zip_longest(gone, come, fillvalue=""):
        yield "system prompt", was, now
    parts, others = _other_parts(old), _other_parts(new)
    for name in {**parts, **others}:
        if parts.get(name) != others.get(name):
            yield name, parts.get(name, ""), others.get(name, "")


def _other_parts(episode: Episode) -> dict[str, str]:
    opening = [one for one in episode.conversation if one.turn == 1 and one.role != "system" and not one.by]
    tools = {conversation.tool_title(tool): json.dumps(tool, indent=2, ensure_ascii=False) for tool in episode.tools}
    return {"first message": "\n".join(map(conversation.said, opening)), **tools}


def _diff(old: str, new: str) -> list[str]:
    """By sentence, since a prompt's paragraph is often one line."""
    before, after = (re.split(r"\n|(?<=[.!?]) (?=[A-Z])", text) if text else [] for text in (old, new))
    lines = list(difflib.unified_diff(before, after, n=1, lineterm=""))[2:]
    return ["@@" if line.startswith("@@") else line for line in lines][1:]


def _words_changed(diff: Sequence[str]) -> tuple[frozenset[str], frozenset[str]]:
    """What is the same in an edit of a template, whichever sample's text stands around it."""
    old, new = (frozenset(word for line in diff if line[0] == sign for word in line[1:].split()) for sign in "-+")
    return old - new, new - old


def _clipped(diff: Sequence[str]) -> list[str]:
    more = [f"@@ and {len(diff) - _MOST_LINES:,} more lines"] if diff[_MOST_LINES:] else []
    return [printable(line) for line in diff[:_MOST_LINES]] + more
