"""Cua-S1 Nano in this process, with a count of the bytes that it doesn't read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.models.local import checkpoints
from pytest_s1a.models.local.cuts import total_cut
from pytest_s1a.models.local.plain_text import as_text

DEFAULT_MODEL = "cua-ai/cua-s1-nano-0.1"
_DEFAULT_SUBFOLDER = "text"
_FILES = ("config.json", "model.safetensors")
# Its makers publish nothing on PyPI, so the bare name there would be a stranger's package.
_INSTALL = 'Run pip install huggingface_hub "git+https://github.com/trycua/cua#subdirectory=libs/cua-s1/python".'
_TRAINED_FORM = re.compile(r"\w+:\w+:.")  # action:role:label
_OTHER_FORM = (
    "Cua-S1 was trained on options of the form action:role:label; where they have another, "
    'try options = { prefix = "click:Button:" } in its settings'
)


class Cua:
    types = ("choice",)

    def __init__(self, settings: ModelSettings) -> None:
        self._prefix = _prefix(settings)
        self.notes = [] if self._prefix else [_OTHER_FORM]
        source = settings.model or DEFAULT_MODEL
        folder = checkpoints.folder_of(settings, source)
        subfolder = settings.subfolder or (_DEFAULT_SUBFOLDER if source == DEFAULT_MODEL else None)
        with checkpoints.importing(settings, _INSTALL), checkpoints.loading(settings, source, folder):
            from cua_s1.nano import NanoElement, load_nano_checkpoint

            device = checkpoints.device_of(settings)
            root = folder or _download(source, subfolder, settings.revision)
            self._scorer, self._collator, _ = load_nano_checkpoint(root / (subfolder or ""), device)
        self._element = NanoElement
        self._window = _window(settings, "window", self._collator.context_tokens)
        self._option_window = _window(settings, "option_window", self._collator.option_tokens)
        self.identity: dict[str, Any] = {
            **checkpoints.identify(source, folder, subfolder, root.name),
            "window": self._window,
            "option_window": self._option_window,
            "device": device,
        }

    def decide(self, state: Any, questions: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        asked = checkpoints.read_questions(questions)
        if other := next((question.type for question in asked.values() if question.type not in self.types), None):
            raise ModelError(f"Cua-S1 answers choices only, and was asked a {other} question")
        text = as_text(state)
        inputs = {name: self._fit(text, question) for name, question in asked.items() if len(question.options) > 1}
        elements = {name: self._element(str(n), *inputs[name][:2]) for n, name in enumerate(inputs)}
        scores = self._scorer.score_elements(list(elements.values()), self._collator) if elements else {}

        answers = {}
        for name, question in asked.items():
            row = scores[elements[name].element_id] if name in elements else [1.0]
            probabilities = {key: float(row[index]) for index, key in enumerate(question.options)}
            choice = max(probabilities, key=probabilities.__getitem__)
            answers[name] = {"type": "choice", "choice": choice, "probabilities": probabilities}
        read = sum(_size(context) + sum(map(_size, options)) for context, options, _ in inputs.values())
        return {
            "model": self.identity["id"],
            "answers": answers,
            "usage": {"input_tokens": read, "output_tokens": 0},  # its tokens are bytes
            "cut": total_cut(cut for _, _, cut in inputs.values()),
        }

    def _fit(self, state: str, question: Question) -> tuple[str, tuple[str, ...], dict[str, int]]:
        """The context, the options and the cut. The state comes first: a rules text alone would fill the window."""
        instructions = as_text(question.instructions)
        context = kept_state = _start(state, self._window)
        gap = "\n" if state else ""
        room = self._window - _size(state) - len(gap)
        if kept_instructions := _start(instructions, max(room, 0)):
            context += gap + kept_instructions
        whole = [": ".join(filter(None, map(as_text, option))) for option in question.options.items()]
        whole = [text if _TRAINED_FORM.match(text) else self._prefix + text for text in whole]
        options = tuple(_start(text, self._option_window) for text in whole)
        cut = {
            "state_bytes": _size(state) - _size(kept_state),
            "instruction_bytes": _size(instructions) - _size(kept_instructions),
            "option_bytes": sum(map(_size, whole)) - sum(map(_size, options)),
            "options_alike": len(options) - len(set(options)),
        }
        return context, options, cut


def _download(source: str, subfolder: str | None, revision: str | None) -> Path:
    """The snapshot's folder, whose name is its commit."""
    from huggingface_hub import snapshot_download

    files = [f"{subfolder}/{name}" if subfolder else name for name in _FILES]
    return Path(snapshot_download(source, revision=revision, allow_patterns=files))


def _prefix(settings: ModelSettings) -> str:
    prefix = settings.options.get("prefix", "")
    if not isinstance(prefix, str) or settings.options.keys() - {"prefix"}:
        raise SetupError(
            f'Model "{settings.name}": options takes one text here, as in options = {{ prefix = "click:Button:" }}.'
        )
    return prefix


def _window(settings: ModelSettings, setting: str, most: int) -> int:
    window: int = getattr(settings, setting) or most
    if window > most:
        raise SetupError(
            f'Model "{settings.name}": {setting} is {window}, and this checkpoint reads at most {most} bytes. '
            "Lower it, or leave it out."
        )
    return window


def _start(text: str, size: int) -> str:
    """The whole characters among the first `size` bytes."""
    return text.encode()[:size].decode(errors="ignore")


def _size(text: str) -> int:
    return len(text.encode())
