"""A sentence encoder as a decision model: it takes the option that is nearest to the state, or asks a head."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.models.local import checkpoints
from pytest_s1a.models.local.batching import encode_all
from pytest_s1a.models.local.cuts import share, total_cut
from pytest_s1a.models.local.encoder import DEFAULT_MODEL, Encoder
from pytest_s1a.models.local.heads import SiteHeads
from pytest_s1a.models.local.prose import option_text, passages
from pytest_s1a.models.local.wire_answer import wire_answer

_SCALE = 20  # of a cosine to a logit, as in the loss that sentence-transformers trains with
_CACHED_OPTIONS = 8192  # some 20 MB
_LEAST_TOKENS = 16  # of a field, or it says nothing


class _Option(NamedTuple):
    vector: NDArray[np.float32]
    tokens: tuple[int, ...]
    dropped: int


class Embed:
    # What a yes or a level means stands in the instructions, so an answer to those would be noise.
    types = ("choice",)

    def __init__(self, settings: ModelSettings) -> None:
        self.encoder = Encoder(settings)
        self.identity = self.encoder.identity
        english = ", and this one is for English" * (self.identity["id"] == DEFAULT_MODEL)
        self.notes = [f"an encoder reads no instructions or system prompt{english}"]
        self._option = lru_cache(_CACHED_OPTIONS)(self._encode_option)
        self._heads: SiteHeads | None = None
        self._remembered: dict[bytes, tuple[NDArray[np.float32], float]] = {}

    def with_heads(self, heads: SiteHeads) -> Embed:
        """The same weights, for one site's questions."""
        twin = copy.copy(self)
        twin._heads = heads
        return twin

    def tokens_of(self, state: Any) -> bytes:
        """What the encoder reads of a state, packed."""
        return _key_of(self._fit(state)[0])

    def remember(self, texts: Sequence[bytes], advance: Callable[[], None]) -> list[tuple[NDArray[np.float32], float]]:
        """For each of `tokens_of`, its vector and the seconds that `decide` now saves. Call it while `remembering`."""
        new = [text for text in dict.fromkeys(texts) if text not in self._remembered]
        vectors, seconds = encode_all(self.encoder, [np.frombuffer(text, np.int32) for text in new], advance)
        self._remembered.update(zip(new, zip(vectors, seconds, strict=True), strict=True))
        return [self._remembered[text] for text in texts]

    @contextmanager
    def remembering(self) -> Iterator[None]:
        try:
            yield
        finally:  # or a later episode would look faster than the model is
            self._remembered.clear()

    def decide(self, state: Any, questions: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        asked = checkpoints.read_questions(questions)
        if other := next((question.type for question in asked.values() if question.type not in self.types), None):
            raise ModelError(f"an encoder answers choices only, and was asked a {other} question")
        tokens, dropped = self._fit(state)
        vector = (
            known[0] if (known := self._remembered.get(_key_of(tokens))) else self.encoder.encode_tokens([tokens])[0]
        )
        answers, cuts = {}, [{"state_tokens": dropped, "unknown_tokens": self._unknown(tokens)}]
        for name, question in asked.items():
            if self._heads and (head := self._heads.get(name, question)):
                answers[name] = wire_answer(question, head.probabilities(vector, question))
                continue
            answers[name], cut = self._choose(vector, question)
            cuts.append(cut)
        return {
            "model": self.identity["id"],
            "answers": answers,
            "usage": {"input_tokens": len(tokens), "output_tokens": 0},
            "cut": total_cut(cuts),
        }

    def encode_states(self, states: Sequence[Any]) -> NDArray[np.float32]:
        """The vectors that `decide` compares with the options, a row for each state."""
        return self.encoder.encode_tokens([self._fit(state)[0] for state in states])

    def _fit(self, state: Any) -> tuple[list[int], int]:
        """The state's tokens that fit the window, and how many don't."""
        parts = passages(state)
        whole = [self.encoder.tokenize(f" {part.text}" if n else part.text) for n, part in enumerate(parts)]
        sizes = share([len(tokens) for tokens in whole], self.encoder.room, _LEAST_TOKENS)
        kept: list[int] = []
        for part, tokens, size in zip(parts, whole, sizes, strict=True):
            kept += tokens[len(tokens) - size :] if part.is_conversation else tokens[:size]
        return kept, sum(map(len, whole)) - len(kept)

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
        whole = self.encoder.tokenize(text)
        kept = tuple(whole[: self.encoder.room])
        return _Option(self.encoder.encode_tokens([kept])[0], kept, len(whole) - len(kept))

    def _unknown(self, tokens: Sequence[int]) -> int:
        return tokens.count(self.encoder.unknown_token)


def _key_of(tokens: Sequence[int]) -> bytes:
    return np.array(tokens, np.int32).tobytes()
