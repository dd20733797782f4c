"""A sentence encoder on ONNX Runtime: texts in, vectors of length one out."""

from __future__ import annotations

import contextlib
import copy
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.models.local import checkpoints

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_INSTALL = "Run pip install onnxruntime tokenizers huggingface-hub."
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING, _SENTENCE_CONFIG = "tokenizer.json", "1_Pooling/config.json", "sentence_bert_config.json"
_LIMITS = {"config.json": "max_position_embeddings", "tokenizer_config.json": "model_max_length"}
_WINDOW = 256  # sentence-transformers' for the default model, whose ONNX repository names none
_LEAST_WINDOW = 8
_OUTPUTS = ("sentence_embedding", "last_hidden_state", "token_embeddings")  # the first is pooled already
_POOLINGS = {"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls", "lasttoken": "last"}


class Encoder:
    """`room` is the window less the tokens that mark a text's ends."""

    def __init__(self, settings: ModelSettings) -> None:
        if settings.device not in (None, "cpu"):
            raise SetupError(f'Model "{settings.name}": an encoder runs on the CPU only. Leave device out.')
        source = settings.model or DEFAULT_MODEL
        folder = checkpoints.folder_of(settings, source)
        with checkpoints.importing(settings, _INSTALL), checkpoints.loading(settings, source, folder):
            root = folder or _download(source, settings.subfolder, settings.revision)
            place = root / (settings.subfolder or "")
            graph = _graph_in(place)
            if graph is None:
                raise SetupError(
                    f'Model "{settings.name}": {printable(source)} has no {" or ".join(_GRAPHS)}. Name an ONNX build, '
                    f"such as {DEFAULT_MODEL}, or make one: optimum-cli export onnx --model ID DIR"
                )
            self._load_tokenizer(place / _TOKENIZER)
            self._load_graph(graph, place)
            window = _window(settings, place)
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
        return self.encode_tokens([self.tokenize(text) for text in texts])

    def tokenize(self, text: str) -> list[int]:
        """All of the text, without the marks for its ends."""
        return list(self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids)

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

    def _load_tokenizer(self, path: Path) -> None:
        from tokenizers import Tokenizer

        # tokenizers 1.0 has other calls to switch these two off, and encodes only once it is compiled.
        spec = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
        tokenizer = Tokenizer.from_str(json.dumps(spec))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        unknown = spec["model"].get("unk_token")
        self.unknown_token: int | None = (
            self._tokenizer.token_to_id(unknown) if unknown else spec["model"].get("unk_id")
        )
        bare, marked = self.tokenize("a"), list(self._tokenizer.encode("a").ids)
        start = marked.index(bare[0])
        self._opening, self._closing = marked[:start], marked[start + len(bare) :]

    def _load_graph(self, graph: Path, place: Path) -> None:
        self._graph, self._session = graph, _open_session(graph)
        self._inputs = {one.name for one in self._session.get_inputs()}
        self.takes_batches = not any(one.shape[:1] == [1] for one in self._session.get_inputs())
        outputs = [one.name for one in self._session.get_outputs()]
        if not set(outputs) & set(_OUTPUTS):
            raise ValueError(f"it is no sentence encoder: it gives {', '.join(outputs)}")
        self._output = next(name for name in _OUTPUTS if name in outputs)
        self._pooling = "the graph's" if self._output == _OUTPUTS[0] else _pooling(place)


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


def _download(source: str, subfolder: str | None, revision: str | None) -> Path:
    """The snapshot's folder, whose name is its commit. Once it is there, the hub isn't asked again."""
    from huggingface_hub import snapshot_download

    names = [*(f"{graph}*" for graph in _GRAPHS), _TOKENIZER, _POOLING, _SENTENCE_CONFIG, *_LIMITS]
    wanted = {"revision": revision, "allow_patterns": [f"{subfolder}/{name}" if subfolder else name for name in names]}
    with contextlib.suppress(OSError):
        root = Path(snapshot_download(source, local_files_only=True, **wanted))
        if _graph_in(place := root / (subfolder or "")) and (place / _TOKENIZER).is_file():
            return root
    return Path(snapshot_download(source, **wanted))


def _graph_in(place: Path) -> Path | None:
    return next((place / name for name in _GRAPHS if (place / name).is_file()), None)


def _config(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _pooling(place: Path) -> str:
    """sentence-transformers names the mode, or in older checkpoints has a flag for each."""
    config = _config(place / _POOLING)
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    mode = str(config.get("pooling_mode") or " and ".join(flags) or "mean")
    if mode not in _POOLINGS:
        raise ValueError(f"it pools by {mode}, and only the mean, the first and the last token are supported")
    return _POOLINGS[mode]


def _window(settings: ModelSettings, place: Path) -> int:
    limits = [int(limit) for name, key in _LIMITS.items() if (limit := _config(place / name).get(key))]
    window: int = settings.window or min([_config(place / _SENTENCE_CONFIG).get("max_seq_length") or _WINDOW, *limits])
    if not _LEAST_WINDOW <= window <= min(limits, default=window):
        sizes = f"{_LEAST_WINDOW} to {min(limits)}" if limits else f"at least {_LEAST_WINDOW}"
        raise SetupError(
            f'Model "{settings.name}": window is {window}, and this checkpoint reads {sizes} tokens. '
            "Change it, or leave it out."
        )
    return window
