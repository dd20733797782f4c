"""An encoder's checkpoint: fetching its files, and reading from them how it is meant to be run."""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable

GRAPHS = ("onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
_CONFIG = "config.json"
_MODULES = "modules.json"
_POOLING = "1_Pooling/config.json"
_SENTENCE_CONFIG = "sentence_bert_config.json"
_PROMPTS = "config_sentence_transformers.json"
_LIMITS = {_CONFIG: "max_position_embeddings", "tokenizer_config.json": "model_max_length"}
_WINDOW = 256  # sentence-transformers' for the default model, whose ONNX repository names none
_LEAST_WINDOW = 8
_POOLINGS = {"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls", "lasttoken": "last"}
_DEFAULT_ORIGIN = "sentence-transformers/all-MiniLM-L6-v2"  # it pools by the mean, which its ONNX build doesn't say
_MODULES_THAT_WE_RUN = ("Transformer", "Pooling", "Normalize")


def fetch(source: str, subfolder: str | None, revision: str | None) -> Path:
    """Return the snapshot's folder, whose name is its commit. Once it is there, the hub isn't asked again."""
    from huggingface_hub import constants, hf_hub_download, model_info, snapshot_download

    prefix = f"{subfolder}/" if subfolder else ""
    graphs = tuple(prefix + name for name in GRAPHS)
    others = [prefix + name for name in (TOKENIZER, _MODULES, _POOLING, _SENTENCE_CONFIG, _PROMPTS, *_LIMITS)]
    with contextlib.suppress(OSError):
        root = Path(snapshot_download(source, revision=revision, local_files_only=True, allow_patterns=graphs))
        if _is_whole(root / prefix):
            return root

    # File by file, because snapshot_download waits for ever for a hub that doesn't answer.
    print(f"s1a: fetching {printable(source)} from the Hugging Face Hub", file=sys.stderr)
    listed = model_info(source, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT).siblings
    names = [file.rfilename for file in listed if file.rfilename in others or file.rfilename.startswith(graphs)]
    if not names:
        raise ValueError("it has none of an encoder's files")
    for name in sorted(names, key=graphs.__contains__):  # the graph comes last, so that with it all is there
        root = Path(hf_hub_download(source, name, revision=revision)).parents[name.count("/")]
    return root


def _is_whole(place: Path) -> bool:
    lacks_modules = (place / _POOLING).is_file() and not (place / _MODULES).is_file()
    return bool(graph_in(place)) and (place / TOKENIZER).is_file() and not lacks_modules


def graph_in(place: Path) -> Path | None:
    return next((place / name for name in GRAPHS if (place / name).is_file()), None)


def pooling(settings: ModelSettings, place: Path) -> str:
    """Return how the tokens' vectors become the text's. Refuse a checkpoint that doesn't say, or that does more."""
    for module in _read(place / _MODULES):
        if (kind := str(module["type"]).rpartition(".")[2]) not in _MODULES_THAT_WE_RUN:
            raise SetupError(
                f'Model "{settings.name}": this encoder has a {printable(kind, 40)} module, which its graph lacks. '
                "Export all of it: optimum-cli export onnx --library-name sentence_transformers --model ID DIR"
            )
    # sentence-transformers names the mode, or in older checkpoints has a flag for each.
    config = _read(place / _POOLING)
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    mode = settings.options.get("pooling") or config.get("pooling_mode") or " and ".join(flags)
    if not mode and _read(place / _CONFIG).get("_name_or_path") == _DEFAULT_ORIGIN:
        return "mean"
    if str(mode) not in _POOLINGS or settings.options.keys() - {"pooling"}:
        found = f"pools by {printable(str(mode), 80)}" if mode else "doesn't say how it pools its tokens"
        raise SetupError(
            f'Model "{settings.name}": this encoder {found}. If its model card says mean, cls or lasttoken, '
            'set that alone, as in options = { pooling = "cls" }. No other is supported.'
        )
    return _POOLINGS[mode]


def prompt(place: Path) -> str:
    """Return the text that sentence-transformers puts before every input by default."""
    config = _read(place / _PROMPTS)
    found = str((config.get("prompts") or {}).get(config.get("default_prompt_name")) or "")
    if found and _read(place / _POOLING).get("include_prompt") is False:
        raise ValueError("it leaves its prompt out of the pooling, which isn't supported")
    return found


def lowers_case(place: Path) -> bool:
    return bool(_read(place / _SENTENCE_CONFIG).get("do_lower_case"))


def window(settings: ModelSettings, place: Path) -> int:
    limits = [int(limit) for name, key in _LIMITS.items() if (limit := _read(place / name).get(key))]
    size: int = settings.window or min([_read(place / _SENTENCE_CONFIG).get("max_seq_length") or _WINDOW, *limits])
    if not _LEAST_WINDOW <= size <= min(limits, default=size):
        sizes = f"{_LEAST_WINDOW} to {min(limits)}" if limits else f"at least {_LEAST_WINDOW}"
        raise SetupError(
            f'Model "{settings.name}": window is {size}, and this checkpoint reads {sizes} tokens. '
            "Change it, or leave it out."
        )
    return size


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}
