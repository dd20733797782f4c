"""A sentence encoder as a decision model: it takes the option nearest to the state, or asks what was learnt."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.models.learnt.abstention import Abstention
from pytest_s1a.models.learnt.features import Features, features_of, windows_of
from pytest_s1a.models.learnt.file import SiteModel
from pytest_s1a.models.learnt.lookups.model import Offer
from pytest_s1a.models.learnt.text import Text
from pytest_s1a.models.learnt.text_model import question_key
from pytest_s1a.models.local import checkpoints
from pytest_s1a.models.local.batching import encode_all
from pytest_s1a.models.local.cuts import share, total_cut
from pytest_s1a.models.local.encoder import DEFAULT_MODEL, MOST_CHARACTERS, Encoder
from pytest_s1a.models.local.prose import option_text, passages
from pytest_s1a.models.local.wire_answer import wire_answer

_SCALE = 20  # of a cosine to a logit, as in the loss that sentence-transformers trains with
_CACHED_OPTIONS = 8192  # some 20 MB
_LEAST_TOKENS = 16  # of a field, or it says nothing


class _Option(NamedTuple):
    vector: NDArray[np.float32]
    tokens: tuple[int, ...]
    dropped: int


class Reading(NamedTuple):
    features: Features
    tokens: int
    saved_seconds: float = 0.0  # that it takes to read, if it was remembered


class Embed:
    # What a yes or a level means stands in the instructions, so an answer to those would be noise.
    types = ("choice",)

    def __init__(self, settings: ModelSettings) -> None:
        self.encoder = Encoder(settings)
        self.identity = self.encoder.identity
        english = ", and this one is for English" * (self.identity["id"] == DEFAULT_MODEL)
        self.notes = [f"an encoder reads no instructions or system prompt{english}"]
        self._option = lru_cache(_CACHED_OPTIONS)(self._encode_option)
        self.remembered: dict[Text, Reading] = {}

    def with_heads(self, heads: SiteModel) -> LearntEmbed:
        """Return the same encoder, for one site's questions."""
        return LearntEmbed(self, heads)

    def decide(self, state: Any, questions: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        asked = checkpoints.read_questions(questions)
        if other := next((question.type for question in asked.values() if question.type not in self.types), None):
            raise ModelError(f"an encoder answers choices only, and was asked a {other} question")
        tokens, dropped = self._fit(state)
        [vector] = self.encoder.encode_tokens([tokens])
        answers = {}
        cuts = [{"state_tokens": dropped, "unknown_tokens": self._unknown(tokens)}]
        for name, question in asked.items():
            answers[name], cut = self._choose(vector, question)
            cuts.append(cut)
        return {**_reply(self, len(tokens)), "answers": answers, "cut": total_cut(cuts)}

    def option_vector(self, key: str) -> NDArray[np.float32]:
        return self._option(option_text(key, None)).vector

    def read(self, text: Text) -> Reading:
        """Read the whole of a text, for a learnt model. Abstain if it is too long."""
        if known := self.remembered.get(text):
            return known
        windows = windows_of(text, self.encoder)
        vectors = self.encoder.encode_tokens([window.tolist() for window in windows])
        return Reading(features_of(text, vectors), sum(map(len, windows)))

    def remember(self, texts: Iterable[Text], advance: Callable[[], None]) -> None:
        """Read many texts at once, but for those that are too long. Call it while `remembering`."""
        windows: dict[Text, list[NDArray[np.int32]]] = {}
        seconds: dict[Text, float] = {}
        for text in dict.fromkeys(texts):
            start = time.perf_counter()
            with suppress(Abstention):
                windows[text] = windows_of(text, self.encoder)
            seconds[text] = time.perf_counter() - start
        every = [window for found in windows.values() for window in found]
        # The caller counts texts, and encode_all their windows.
        is_last = iter([window is found[-1] for found in windows.values() for window in found])
        vectors, taken = encode_all(self.encoder, every, lambda: advance() if next(is_last, False) else None)
        end = 0
        for text, found in windows.items():
            rows = slice(end, end := end + len(found))
            start = time.perf_counter()
            features = features_of(text, vectors[rows])
            saved = seconds[text] + sum(taken[rows]) + time.perf_counter() - start
            self.remembered[text] = Reading(features, sum(map(len, found)), saved)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        try:
            yield
        finally:  # or a later episode would look faster than the model is
            self.remembered.clear()

    def _fit(self, state: Any) -> tuple[list[int], int]:
        """Return the state's tokens that fit the window, and how many don't."""
        parts = passages(state)
        room = self.encoder.room
        most = MOST_CHARACTERS // min(max(len(parts), 1), room)
        read = [
            self.encoder.tokenize_part(f" {text}" if n else text, most if n < room else 0, from_end=is_conversation)
            for n, (text, is_conversation) in enumerate(parts)
        ]
        sizes = share([len(tokens) for tokens, _ in read], room, _LEAST_TOKENS)
        kept: list[int] = []
        for part, (tokens, _), size in zip(parts, read, sizes, strict=True):
            kept += tokens[len(tokens) - size :] if part.is_conversation else tokens[:size]
        return kept, sum(len(tokens) + unread for tokens, unread in read) - len(kept)

    def _choose(self, state: NDArray[np.float32], question: Question) -> tuple[dict[str, Any], dict[str, int]]:
        options = [self._option(option_text(key, description)) for key, description in question.options.items()]
        # Row by row, so that an option's place in the menu can't move its last digits.
        cosines = (np.array([option.vector for option in options], np.float64) * state).sum(axis=1)
        weights = np.exp(_SCALE * cosines)
        cut = {
            "option_tokens": sum(option.dropped for option in options),
            "options_alike": len(options) - len({option.tokens for option in options}),
            "unknown_tokens": sum(self._unknown(option.tokens) for option in options),
        }
        return wire_answer(question, (weights / weights.sum()).tolist()), cut

    def _encode_option(self, text: str) -> _Option:
        whole, unread = self.encoder.tokenize_part(text)
        kept = tuple(whole[: self.encoder.room])
        return _Option(self.encoder.encode_tokens([kept])[0], kept, len(whole) + unread - len(kept))

    def _unknown(self, tokens: Sequence[int]) -> int:
        return tokens.count(self.encoder.unknown_token)


class LearntEmbed(NamedTuple):
    embed: Embed
    heads: SiteModel

    def decide(self, state: Text | Offer, questions: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        asked = checkpoints.read_questions(questions)
        tokens = 0
        try:
            if isinstance(state, Offer):
                assert self.heads.lookups is not None
                chances = dict.fromkeys(asked, self.heads.lookups.predict(state))
            else:
                model = self.heads.text
                assert model is not None
                model.check_length(state.lengths)  # before the encoder's time is spent
                features, tokens, _ = self.embed.read(state)
                keys = {name: question_key(name, question) for name, question in asked.items()}
                learnt = model.predict(features, keys.values())
                chances = {name: [learnt[keys[name]].get(one, 0.0) for one in asked[name].options] for name in asked}
        except Abstention as abstention:
            return {**_reply(self.embed, tokens), "abstained": abstention.reason}
        answers = {name: wire_answer(question, chances[name]) for name, question in asked.items()}
        return {**_reply(self.embed, tokens), "answers": answers}


def _reply(embed: Embed, tokens: int) -> dict[str, Any]:
    return {"model": embed.identity["id"], "usage": {"input_tokens": tokens, "output_tokens": 0}}
