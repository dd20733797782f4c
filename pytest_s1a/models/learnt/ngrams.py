"""Hashed n-grams of characters and words. They work in any language, also one that the encoder can't read."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from pytest_s1a.models.learnt.text import normalized, words

# The hashes are saved, so a change to any of these needs a new format of the file.
_LONGEST_OF_CHARACTERS = 3
_LONGEST_OF_WORDS = 2
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Bag(NamedTuple):
    """Distinct hashes in rising order, with a weight for each."""

    hashes: NDArray[np.uint32]
    weights: NDArray[np.float32]


class Vocabulary(msgspec.Struct, frozen=True):
    """The n-grams that a model knows, in rising order, with their inverse document frequencies."""

    hashes: np.ndarray
    idf: np.ndarray

    def find(self, bag: Bag) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Return the columns of the bag's known n-grams, and which of its n-grams those are."""
        columns = np.searchsorted(self.hashes, bag.hashes)
        is_known = columns < len(self.hashes)
        is_known[is_known] = self.hashes[columns[is_known]] == bag.hashes[is_known]
        return columns[is_known], is_known

    def tf_idf(self, bag: Bag) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Return the columns and values of a sparse vector of length one."""
        columns, is_known = self.find(bag)
        values = bag.weights[is_known] * self.idf[columns]
        return columns, values / (np.linalg.norm(values) or np.float32(1))


def of_characters(text: str) -> Bag:
    padded = f" {normalized(text)} " if text.strip() else ""
    return _bag(np.frombuffer(padded.encode("utf-32-le", "replace"), "<u4"), _LONGEST_OF_CHARACTERS)


def of_words(text: str) -> Bag:
    codes = [zlib.crc32(word.encode(errors="replace")) for word in words(normalized(text))]
    return _bag(np.array(codes, np.uint32), _LONGEST_OF_WORDS)


def of_messages(messages: Sequence[str]) -> Bag:
    """Return the words of all messages. The nth from the end weighs 1/n, however long it is."""
    bags = [of_words(message) for message in reversed(messages or [""])]
    weights = [bag.weights / (age * (np.linalg.norm(bag.weights) or 1)) for age, bag in enumerate(bags, 1)]
    hashes, places = np.unique(np.concatenate([bag.hashes for bag in bags]), return_inverse=True)
    return Bag(hashes, np.bincount(places, np.concatenate(weights)).astype(np.float32))


def _bag(codes: NDArray[np.uint32], longest: int) -> Bag:
    found = []
    runs = np.ones(len(codes), np.uint64)
    for length in range(longest):
        following = codes[length:]
        runs = (runs[: len(following)] + following) * _MULTIPLIER
        found.append((runs >> np.uint64(32)).astype(np.uint32))
    hashes, counts = np.unique(np.concatenate(found), return_counts=True)
    return Bag(hashes, (1 + np.log(counts)).astype(np.float32))
