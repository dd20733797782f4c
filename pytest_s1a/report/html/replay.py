"""Episodes as a replay shows them, on the page and in a GIF."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pytest_s1a.analysis.rows import Row, episode_name
from pytest_s1a.core.episode import Episode, EpisodeKey, Step
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import stringify
from pytest_s1a.report import conversation, layout
from pytest_s1a.report.html.tasks import StyledRow, Task
from pytest_s1a.storage import load

# What a page holds, so that it opens at once however large the run was.
SEEDS = 10  # the first so many, as many more on which the models' scores differ, and as many of the lowest
MAX_STEPS = 300
MAX_BYTES = 24_000_000
MAX_OPTIONS = 8
_STATE_LINES = 12
_TEXT_LENGTH = 600
_MESSAGE_LENGTH = 10_000
_KEY_LENGTH = 80
# Anything else in an image's address would be a request.
_PICTURE = re.compile(r"data:image/(png|jpeg|svg\+xml);base64,[A-Za-z0-9+/]+=*")


@dataclass(frozen=True)
class Option:
    key: str
    probability: float | None
    chosen: bool
    expected: bool


@dataclass(frozen=True)
class PlaybackStep:
    """One step. It lasts from the end of the one before until `until`, on the episode's own clock."""

    until: float
    state: list[tuple[str, str]]
    options: list[Option]
    more: int  # options left out
    score: str
    note: str
    user_turn: int | None = None  # in a conversation, counted from 1


@dataclass(frozen=True)
class Playback:
    """One model's episode."""

    seconds: float
    score: str
    ending: str
    step_count: int
    steps: list[PlaybackStep]
    pictures: list[str]  # before each step, then the last; or none
    conversation: list[tuple[str, str]]  # of an agent: who spoke and what, and at the end the scorer's words
    pictures_left_out: bool = False


def playback_of(row: Row, key: EpisodeKey, root: Path, max_steps: int | None = None) -> Playback | None:
    """None for a row without job folders, such as one from a saved benchmark run."""
    episode = load.stored_episode(row, key, root)
    return _playback(episode, max_steps) if episode else None


def episodes_of(styled_rows: Sequence[StyledRow]) -> list[EpisodeKey]:
    """By seed and score, never by who won. Those that the most models played come first."""
    scores: dict[EpisodeKey, list[float]] = {}
    for outcome in (outcome for styled in styled_rows for outcome in styled.row.outcomes):
        scores.setdefault(outcome.key, []).append(outcome.score)
    keys = sorted(scores, key=lambda key: (-len(scores[key]), key.trial, key.seed))
    differing = [key for key in keys[SEEDS:] if len(set(scores[key])) > 1]
    top = max(map(max, scores.values()), default=0.0)
    lowest = sorted((key for key in keys[SEEDS:] if max(scores[key]) < top), key=lambda key: max(scores[key]))
    return list(dict.fromkeys([*keys[:SEEDS], *differing[:SEEDS], *lowest[:SEEDS]]))


def replays(tasks: Sequence[Task], root: Path) -> list[dict[str, Any]]:
    """The data of the page's player. Each task has an equal share of the bytes, and always its first seed."""
    playable = [task for task in tasks if any(styled.row.job_dirs for styled in task.styled_rows)]
    found = [_replay(task, root, MAX_BYTES // len(playable)) for task in playable]
    return [replay for replay in found if replay["seeds"]]


def _replay(task: Task, root: Path, room: int) -> dict[str, Any]:
    seeds: list[dict[str, Any]] = []
    for key in episodes_of(task.styled_rows):
        playbacks = [playback_of(styled.row, key, root, MAX_STEPS) for styled in task.styled_rows]
        if not seeds and sum(len(picture) for one in playbacks if one for picture in one.pictures) > MAX_BYTES:
            playbacks = [one and replace(one, pictures=[], pictures_left_out=bool(one.pictures)) for one in playbacks]
        row = next(styled.row for styled in task.styled_rows if key in styled.row.by_key)
        name = episode_name(row, row.by_key[key]).partition(" ")[2]
        entry = {"seed": name, "playbacks": [playback and asdict(playback) for playback in playbacks]}
        room -= len(json.dumps(entry))
        if seeds and room < 0:
            break
        if any(playbacks):
            seeds.append(entry)
    models = [
        {name: getattr(styled, name) for name in ("name", "origin", "color", "shape")} for styled in task.styled_rows
    ]
    played = len({key for styled in task.styled_rows for key in styled.row.by_key})
    return {"name": task.name, "models": models, "seeds": seeds, "played": played}


def _playback(episode: Episode, max_steps: int | None) -> Playback:
    steps = episode.trajectory[:max_steps]
    ends = [float(entry.get("at", episode.seconds)) for entry in episode.timeline]
    ends += [episode.seconds] * (len(steps) - len(ends))
    pictures = [*episode.frames[: len(steps)], *episode.frames[len(steps) :][-1:]]
    ending = episode.status if not episode.error else f"{episode.status}: {episode.error}"
    said = [*conversation.entries(episode), *conversation.verdict(episode)] if episode.conversation else []
    return Playback(
        seconds=episode.seconds,
        score=layout.number(episode.score, 4),
        ending=printable(ending, _TEXT_LENGTH),
        step_count=len(episode.trajectory),
        steps=[_step(step, until) for step, until in zip(steps, ends, strict=False)],
        pictures=pictures if all(_PICTURE.fullmatch(str(picture)) for picture in pictures) else [],
        conversation=[(printable(who, _KEY_LENGTH), _text(text, _MESSAGE_LENGTH)) for who, text in said],
    )


def _step(step: Step, until: float) -> PlaybackStep:
    probabilities = step.probabilities or {}
    keys = list(dict.fromkeys([*step.options, *([] if step.key is None else [step.key])]))
    ranked = sorted(keys, key=lambda key: (key not in (step.key, step.expected), -probabilities.get(key, 0.0)))
    shown = set(ranked[:MAX_OPTIONS])
    options = [
        Option(printable(key, _KEY_LENGTH), probabilities.get(key), key == step.key, key == step.expected)
        for key in keys
        if key in shown
    ]
    remarks = ["no valid answer" * (step.key is None), "chosen by the chat model" * (step.by == "chat"), step.note]
    note = printable("; ".join(filter(None, remarks)), _TEXT_LENGTH)
    user_turn, state = _user_turn(step.state) or (None, _state(step.state))
    return PlaybackStep(until, state, options, len(keys) - len(shown), layout.number(step.score, 4), note, user_turn)


def _user_turn(state: Any) -> tuple[int, list[tuple[str, str]]] | None:
    """For a step of a conversation: its user turn, and a line for the user's message and for each that came since."""
    match state:
        case {"user_turn": int(number), "user": str(said), "messages": list(messages)} if len(state) == 3:
            lines = [(f"user, turn {number}", _text(said))]
            for message in messages[: _STATE_LINES - 1]:
                match message:
                    case {"role": str(role), "text": text} if (role, text) != ("user", said):
                        lines.append((printable(role, _KEY_LENGTH), _text(text)))
            more = len(messages) - (_STATE_LINES - 1)
            return number, lines + ([("", f"and {more} more")] if more > 0 else [])
    return None


def _state(state: Any) -> list[tuple[str, str]]:
    entries = list(state.items()) if isinstance(state, dict) else [("", state)]
    lines = [(printable(str(name), _KEY_LENGTH), _text(value)) for name, value in entries[:_STATE_LINES]]
    return lines + ([("", f"and {len(entries) - len(lines)} more")] if len(entries) > len(lines) else [])


def _text(value: Any, length: int = _TEXT_LENGTH) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    text = stringify(value)
    text = text if len(text) <= length else text[: length - 1] + "…"
    return "\n".join(printable(line) for line in text.split("\n"))
