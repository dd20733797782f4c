"""Many texts through an encoder at once, each with the vector and the latency that it has alone."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from pytest_s1a.models.local.encoder import Encoder

Tokens = NDArray[np.int32]

_TIMED_EVERY = 32  # of the texts of one length
_TOKENS_A_PASS = 256  # more no longer fit the processor's cache, and are slower
_PASSES_AT_ONCE = 2  # the second uses the cores while the first is in a step that has one thread
_MANY = 1000  # texts; from here on, a pass on each core gains more than loading the graph again costs


def encode_all(
    encoder: Encoder, texts: Sequence[Tokens], advance: Callable[[], None]
) -> tuple[NDArray[np.float32], list[float]]:
    """A row for each text, and the seconds that texts of its length took alone, as they would come in production.

    Only texts of one length share a pass, since padding moves the last digits. The timed ones go through a shared
    pass as well. If one comes out differently there, as from a quantised graph, every text gets a pass of its own.
    """
    by_length = defaultdict(list)
    for row, tokens in enumerate(texts):
        by_length[len(tokens)].append(row)
    vectors = np.zeros((len(texts), encoder.dimensions), np.float32)
    seconds: dict[int, list[float]] = defaultdict(list)
    timed = {row for rows in by_length.values() for row in rows[::_TIMED_EVERY]}
    for row in sorted(timed):
        tokens, start = texts[row].tolist(), time.perf_counter()
        vectors[row] = encoder.encode_tokens([tokens])[0]
        seconds[len(tokens)].append(time.perf_counter() - start)
        advance()

    def fill(model: Encoder, at_once: int, passes: Sequence[Sequence[int]], advance: Callable[[], None]) -> bool:
        """Whether the timed texts among them got the same vectors again."""
        passes, is_same = [rows for rows in passes if not timed.issuperset(rows)], True
        with ThreadPoolExecutor(at_once, "s1a-encoder") as pool:
            for row, vector in chain.from_iterable(pool.map(partial(encode, model), passes)):
                if row in timed:
                    is_same &= np.array_equal(vector, vectors[row])
                else:
                    vectors[row] = vector
                    advance()
        return is_same

    def encode(model: Encoder, rows: Sequence[int]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        return zip(rows, model.encode_together([texts[row].tolist() for row in rows]), strict=True)

    by_length.pop(0, None)  # a text without tokens stays all zeros
    most = _TOKENS_A_PASS if encoder.takes_batches else 0
    shared = [part for length, rows in by_length.items() for part in _parts(rows, max(most // length, 1))]
    is_many = len(texts) >= _MANY
    model, at_once = (encoder.on_one_core(), os.cpu_count() or 1) if is_many else (encoder, _PASSES_AT_ONCE)
    if not fill(model, at_once, shared, advance):
        alone = [[row] for rows in shared if is_many or rows[1:] for row in rows]
        fill(encoder, _PASSES_AT_ONCE, alone, lambda: None)
    means = {length: fmean(taken) for length, taken in seconds.items()}
    return vectors, [means[len(tokens)] for tokens in texts]


def _parts(rows: Sequence[int], size: int) -> list[Sequence[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
