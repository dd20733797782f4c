"""A sentence encoder on ONNX Runtime: texts in, vectors of length one out."""

from __future__ import annotations

import copy
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.models.local import checkpoints, encoder_files

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_INSTALL = "Run pip install onnxruntime tokenizers huggingface-hub."
MOST_CHARACTERS = 200_000  # that are tokenized of a text which is cut to the window anyway
_CHARACTERS_A_TOKEN = 4
_OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")  # the first is pooled already


class Encoder:
    """`room` is the window less the tokens that mark a text's ends."""

    def __init__(self, settings: ModelSettings) -> None:
        if settings.device not in (None, "cpu"):
            raise SetupError(f'Model "{settings.name}": an encoder runs on the CPU only. Leave device out.')
        source = settings.model or DEFAULT_MODEL
        folder = checkpoints.folder_of(settings, source)
        with checkpoints.importing(settings, _INSTALL), checkpoints.loading(settings, source, folder):
            root = folder or encoder_files.fetch(source, settings.subfolder, settings.revision)
            place = root / (settings.subfolder or "")
            graph = encoder_files.graph_in(place)
            if graph is None:
                raise SetupError(
                    f'Model "{settings.name}": {printable(source)} has no {" or ".join(encoder_files.GRAPHS)}. Name an '
                    f"ONNX build, such as {DEFAULT_MODEL}, or make one: optimum-cli export onnx --model ID DIR"
                )
            self._load_tokenizer(place)
            self._load_graph(graph)
            self._pooling = "the graph's" if self._output == _OUTPUTS[0] else encoder_files.pooling(settings, place)
            window = encoder_files.window(settings, place)
            self.room = window - len(self._opening) - len(self._closing)
            # A graph that can't be fed fails here, and the slow first pass stays off the clock.
            self.dimensions = len(self.encode_together([self.tokenize("a")])[0])
            weights = sorted(graph.parent.glob(f"{graph.name}*"))
            self.identity: dict[str, Any] = {
                **checkpoints.identify(source, folder, settings.subfolder, root.name, weights),
                "pooling": self._pooling,
                "window": window,
                "device": "cpu",
            }

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row for each text. One beyond the window loses its end, and one with no tokens is all zeros."""
        return self.encode_tokens([self.tokenize_part(text)[0] for text in texts])

    def tokenize(self, text: str) -> list[int]:
        """Return all of the text's tokens, without the marks for its ends. A megabyte of text takes 200 MB."""
        text = text.lower() if self._lowers_case else text
        return list(self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids)

    def tokenize_part(self, text: str, most: int = MOST_CHARACTERS, *, from_end: bool = False) -> tuple[list[int], int]:
        """Return the tokens of the text's first or last `most` characters, and an estimate of how many more it has."""
        part = text[max(len(text) - most, 0) :] if from_end else text[:most]
        return self.tokenize(part) if part else [], math.ceil((len(text) - len(part)) / _CHARACTERS_A_TOKEN)

    def encode_tokens(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        # One pass a text: padding moves the last digits, and a quantised graph scales by its whole batch.
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        for row, tokens in enumerate(texts):
            if tokens:
                vectors[row] = self.encode_together([tokens[: self.room]])[0]
        return vectors

    def encode_together(self, texts: Sequence[Sequence[int]]) -> list[NDArray[np.float32]]:
        """One pass, for texts of one length that fit the window."""
        ids = np.array([[*self._opening, *tokens, *self._closing] for tokens in texts], np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1],
        }
        [states] = self._session.run([self._output], {name: feed[name] for name in self._inputs & feed.keys()})
        return [self._pooled(one) for one in states.astype(np.float32)]

    def on_one_core(self) -> Encoder:
        """A copy, with its own weights, whose passes take one thread each."""
        other = copy.copy(self)
        other._session = _open_session(self._graph, threads=1)
        return other

    def _pooled(self, vector: NDArray[np.float32]) -> NDArray[np.float32]:
        if vector.ndim > 1:
            vector = vector.mean(axis=0) if self._pooling == "mean" else vector[0 if self._pooling == "cls" else -1]
        return vector / (np.linalg.norm(vector) or np.float32(1))

    def _load_tokenizer(self, place: Path) -> None:
        from tokenizers import Tokenizer

        # tokenizers 1.0 has other calls to switch these two off, and encodes only once it is compiled.
        spec = json.loads((place / encoder_files.TOKENIZER).read_bytes()) | {"padding": None, "truncation": None}
        tokenizer = Tokenizer.from_str(json.dumps(spec))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        unknown = spec["model"].get("unk_token")
        self.unknown_token: int | None = (
            self._tokenizer.token_to_id(unknown) if unknown else spec["model"].get("unk_id")
        )
        self._lowers_case = encoder_files.lowers_case(place)
        bare = self.tokenize("a")
        marked = list(self._tokenizer.encode("a").ids)
        start = marked.index(bare[0])
        self._opening = marked[:start] + self.tokenize(encoder_files.prompt(place).rstrip())
        self._closing = marked[start + len(bare) :]

    def _load_graph(self, graph: Path) -> None:
        self._graph, self._session = graph, _open_session(graph)
        self._inputs = {one.name for one in self._session.get_inputs()}
        self.takes_batches = not any(one.shape[:1] == [1] for one in self._session.get_inputs())
        outputs = [one.name for one in self._session.get_outputs()]
        if not set(outputs) & set(_OUTPUTS):
            raise ValueError(f"it is no sentence encoder: it gives {', '.join(outputs)}")
        self._output = next(name for name in _OUTPUTS if name in outputs)


def _open_session(graph: Path, threads: int = 0) -> Any:
    """With 0, a pass uses every core."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import; its builds report to Microsoft otherwise
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    options.intra_op_num_threads = threads
    # Idle threads would spin, and take the cores from the environment and from other workers.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
