"""What the in-process models share: one line for each failure to load, an identity, and checked input."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import ModelError, S1AError, SetupError
from pytest_s1a.core.files import expand_home
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.core.text import printable

_WEIGHT_SUFFIXES = (".safetensors", ".bin")
_REASON_LENGTH = 200


@contextmanager
def importing(settings: ModelSettings, fix: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise SetupError(f'Model "{settings.name}" needs a package that is missing ({reason(error)}). {fix}') from error


def folder_of(settings: ModelSettings, source: str) -> Path | None:
    """The folder that `source` names, or None for an id on the Hugging Face Hub."""
    path = expand_home(source)
    if os.path.isdir(path):  # noqa: PTH112  (pathlib's raises for a name that is too long)
        return path.resolve()
    if path.is_absolute() or source.startswith((".", "~")) or source.count("/") > 1 or os.path.lexists(path):
        raise SetupError(
            f'Model "{settings.name}": {printable(source)} is no folder. Give the folder that holds the checkpoint, '
            f"or fetch one: hf download ID --local-dir {printable(shlex.quote(source))}"
        )
    return None


@contextmanager
def loading(settings: ModelSettings, source: str, folder: Path | None) -> Iterator[None]:
    try:
        yield
    except (S1AError, ImportError):
        raise
    except Exception as error:  # the hub, safetensors, torch and transformers share no error class
        shown = printable(shlex.quote(source))
        fix = (
            f"Fetch a whole checkpoint: hf download ID --local-dir {shown}"
            if folder
            else f"Check the id, and fetch the weights where there is a network: hf download {shown}"
        )
        raise SetupError(f'Model "{settings.name}": could not load {shown} ({reason(error)}). {fix}') from error


def device_of(settings: ModelSettings) -> str:
    """Checked, because Laya would fall back to the CPU, and a row's seconds would belong to another device."""
    device = settings.device or "cpu"
    if device == "cpu":
        return device
    import torch

    try:
        torch.ones(1, device=device).item()
    except Exception as error:  # an AssertionError for a build without CUDA, and several others
        raise SetupError(
            f'Model "{settings.name}": torch has no device "{printable(device)}" here ({reason(error)}). '
            'Set device = "cpu", or install a build of torch for it.'
        ) from error
    return device


def identify(
    source: str, folder: Path | None, subfolder: str | None, commit: str | None, weights: Sequence[Path] = ()
) -> dict[str, Any]:
    """A hub id with its commit, or a folder's name with a hash of its weights. Never a path of this machine."""
    identity: dict[str, Any] = {"id": source, "revision": commit}
    if folder:
        identity = {"id": folder.name, "weights_sha256": _hash(weights or _weights_in(folder / (subfolder or "")))}
    return identity | ({"subfolder": subfolder} if subfolder else {})


def read_questions(questions: Mapping[str, Mapping[str, Any]]) -> dict[str, Question]:
    try:
        return {name: Question.from_wire(wire) for name, wire in questions.items()}
    except ValueError as problem:
        raise ModelError(reason(problem)) from None


def described(question: Question) -> dict[str, Any]:
    """The wire form, with a score's level named by its number where it has no description. Libraries refuse those."""
    wire = question.to_wire()
    if question.type == "score":
        wire["criteria"] = [level if text is None else text for level, text in question.options.items()]
    return wire


def encodable(value: Any) -> Any:
    """A copy with "?" for each half of a surrogate pair, as the jev client sends it. Tokenizers refuse them."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def reason(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return printable(lines[0].rstrip(".") if lines else type(error).__name__, _REASON_LENGTH)


def _weights_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in _WEIGHT_SUFFIXES)


def _hash(weights: Sequence[Path]) -> str:
    """Of the weight files one after the other, so that for a single file `sha256sum` agrees."""
    digest = hashlib.sha256()
    for path in weights:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
