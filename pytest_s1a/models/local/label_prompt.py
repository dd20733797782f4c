"""The prompt and the labels for one question to a sequence-to-sequence model, fitted into its window.

When the prompt is too long, the state, the instructions and the options get equal shares of the window, and a part
that needs less gives the rest to the others. The longest fields and options lose their ends first.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from pytest_s1a.core.questions import Question
from pytest_s1a.models.local.cuts import share
from pytest_s1a.models.local.plain_text import as_lines, as_text

Tokens = tuple[int, ...]

MIN_WINDOW = 32
_LEAST_LINE_TOKENS = 16  # a field's name and a few words
_LEAST_OPTION_TOKENS = 12  # with fewer, the list shows the keys but not what they mean
_MAX_LABEL_TOKENS = 32  # each costs as much as a token of the prompt, for up to 255 options


@dataclass(frozen=True)
class Prompt:
    tokens: Tokens
    without_state: Tokens
    labels: tuple[Tokens, ...]  # in the order of the question's options
    cut: dict[str, int]


class PromptWriter:
    """Writes `STATE INSTRUCTIONS OPTIONS: - key: description - key: description`."""

    def __init__(self, tokenizer: Any, window: int) -> None:
        self._tokenizer = tokenizer
        self._special = frozenset(tokenizer.all_special_ids)
        self._unknown = tokenizer.pad_token_id if tokenizer.unk_token_id is None else tokenizer.unk_token_id
        probe = tokenizer("a", return_special_tokens_mask=True)
        added = probe["special_tokens_mask"]
        self._opening = tuple(probe["input_ids"][: added.index(0)])
        self._closing = tuple(probe["input_ids"][len(added) - added[::-1].index(0) :])
        [self._heading] = self._encode(["OPTIONS:"])
        self._room = window - len(self._opening + self._heading + self._closing)

    def read_state(self, state: Any) -> list[Tokens]:
        return self._encode(as_lines(state))

    def write(self, state: Sequence[Tokens], question: Question) -> Prompt:
        keys = ["yes", "no"] if question.type == "noul" else [as_text(key) for key in question.options]
        descriptions = [as_text(description) for description in question.options.values()]
        pairs = list(zip(keys, descriptions, strict=True))
        [instructions] = self._encode([as_text(question.instructions)])
        entries = self._encode(f"- {key}: {text}" if text and text != key else f"- {key}" for key, text in pairs)

        needs = [_size(state), len(instructions), _size(entries)]
        state_room, instruction_room, list_room = share(needs, self._room)
        listed = _shorten(entries, list_room)
        fits = all(len(a) >= min(len(b), _LEAST_OPTION_TOKENS) for a, b in zip(listed, entries, strict=True))
        if not fits:
            state_room, instruction_room = share(needs[:2], self._room)

        labels = self._encode(keys)
        # A key says nothing when no list explains it, or when the vocabulary lacks its script.
        if not fits or len(set(labels)) < len(labels):
            labels = self._encode(text or key for key, text in pairs)
        short_labels = [label[:_MAX_LABEL_TOKENS] for label in labels]

        kept_state = _join(_shorten(state, state_room, _LEAST_LINE_TOKENS))
        asked = _both_ends(instructions, instruction_room) + (self._heading + _join(listed) if fits else ())
        read = kept_state + asked + (() if fits else _join(short_labels))
        cut = {
            "state_tokens": needs[0] - len(kept_state),
            "instruction_tokens": len(instructions) - instruction_room,
            "option_tokens": _size(labels) - _size(short_labels) + (needs[2] - _size(listed) if fits else 0),
            "unknown_tokens": read.count(self._unknown),
            "options_unlisted": 0 if fits else len(keys),
            "options_alike": len(keys) - len(set(short_labels)),
        }
        return Prompt(self._wrap(kept_state + asked), self._wrap(asked), tuple(map(self._wrap, short_labels)), cut)

    def _encode(self, texts: Iterable[str]) -> list[Tokens]:
        spaced = [f" {text}" if text else "" for text in texts]
        rows = self._tokenizer(spaced, add_special_tokens=False, verbose=False)["input_ids"] if spaced else []
        # A text that spells out "</s>" mustn't end the prompt.
        return [tuple(self._unknown if token in self._special else token for token in row) for row in rows]

    def _wrap(self, tokens: Tokens) -> Tokens:
        return self._opening + tokens + self._closing


def _shorten(parts: Sequence[Tokens], room: int, least: int = 0) -> list[Tokens]:
    shares = share([len(part) for part in parts], room, least)
    return [part[:count] for part, count in zip(parts, shares, strict=True)]


def _both_ends(tokens: Tokens, room: int) -> Tokens:
    """The question itself opens a rules text or closes it, so the middle goes."""
    return tokens[: room - room // 2] + tokens[len(tokens) - room // 2 :]


def _size(parts: Iterable[Tokens]) -> int:
    return sum(map(len, parts))


def _join(parts: Iterable[Tokens]) -> Tokens:
    return tuple(chain.from_iterable(parts))
