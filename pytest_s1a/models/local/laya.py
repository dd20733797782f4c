"""Laya in this process, with a count of what its windows cut.

Laya cuts each option at 48 tokens, and at 3 in a crowded menu. The instructions get what the options leave of the
head, down to 8 tokens. A text or an object loses its end, and a list its start. Laya's `confidence` is one minus the
normalised entropy, and is stored as it is.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import Question
from pytest_s1a.core.values import stringify
from pytest_s1a.models.local import checkpoints
from pytest_s1a.models.local.cuts import total_cut

DEFAULT_MODEL = "convaiinnovations/laya"
_INSTALL = 'Run pip install ".[laya]" in a clone of pytest-s1a, or pip install "laya>=0.4.15,<0.5".'
_WINDOW, _HEAD_WINDOW = 512, 192  # Laya's own, for a checkpoint that names none
_NO_LIMIT = 10**9
# Jev takes a question without instructions, and Laya doesn't.
_PLAIN_INSTRUCTIONS = "Which option fits best?"
_FOR_ENGLISH = (
    "this Laya checkpoint is for English, and its makers say that it fails on other languages while staying "
    "confident; for those, use laya:multilingual"
)


class Laya:
    def __init__(self, settings: ModelSettings) -> None:
        source = settings.model or DEFAULT_MODEL
        folder = checkpoints.folder_of(settings, source)
        with checkpoints.importing(settings, _INSTALL), checkpoints.loading(settings, source, folder):
            import laya

            self._agent = agent = laya.load(
                str(folder or source),
                device=checkpoints.device_of(settings),
                subfolder=settings.subfolder,
                revision=settings.revision,
            )
        self._window = settings.window or agent.cfg.get("max_len", _WINDOW)
        self._head_window = settings.head_window or agent.cfg.get("head_max_len", _HEAD_WINDOW)
        most = agent.model.encoder.config.max_position_embeddings
        if not self._head_window < self._window <= most:
            raise SetupError(
                f'Model "{settings.name}": window ({self._window}) must be above head_window ({self._head_window}), '
                f"and at most {most} for this checkpoint. Change one of them in the model's settings."
            )
        self.identity: dict[str, Any] = {
            # Laya has short names for its checkpoints; the agent knows what they stand for.
            **checkpoints.identify(agent.model_id, folder, agent.subfolder, agent.revision),
            "window": self._window,
            "head_window": self._head_window,
            "device": str(agent.device),
        }
        self.notes = [_FOR_ENGLISH] if _is_for_english(agent.model_id, agent.subfolder, agent.cfg) else []

    def decide(self, state: Any, questions: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        asked = checkpoints.read_questions(questions)
        state, wires = checkpoints.encodable([state, [_for_laya(question) for question in asked.values()]])
        try:
            body = self._agent.system_one(
                state,
                {str(n): wire for n, wire in enumerate(wires)},
                max_len=self._window,
                head_max_len=self._head_window,
            )
        except ValueError as error:
            advice = (
                " Here max_len is the setting window, and head_max_len is head_window."
                if "max_len" in str(error)
                else ""
            )
            raise ModelError(f"{checkpoints.reason(error)}.{advice}") from error
        usage = body["usage"]
        return {
            "model": self.identity["id"],  # Laya gives every checkpoint the same name
            "answers": {name: body["answers"][str(n)] for n, name in enumerate(asked)},
            "usage": {"input_tokens": usage["input_tokens"], "output_tokens": usage["output_tokens"]},
            "cut": total_cut([{"state_tokens": usage["state_tokens_dropped"]}, *map(self._head_cut, wires)]),
        }

    def _head_cut(self, wire: dict[str, Any]) -> dict[str, int]:
        """Laya reports no cut of instructions or options, so its own head is built again and measured.

        The head is `[CLS] instructions [SEP] [MASK] option [MASK] option [SEP]`, with a marker at each `[MASK]`.
        """
        from laya.common import build_head, render_options

        tokenizer = self._agent.tok
        question = {"t": wire["type"], "ins": wire["instructions"], "crit": wire.get("criteria")}
        head, markers, counts = build_head(tokenizer, question, self._head_window)
        _, uncut_markers, _ = build_head(tokenizer, question, _NO_LIMIT)
        options = [" " + text.replace(tokenizer.mask_token, " ") for text in render_options(question)]
        whole = sum(map(len, tokenizer(options, add_special_tokens=False, verbose=False)["input_ids"]))
        kept = min(len(head) - 1, self._window) - markers[0] - len(markers)
        return {
            "instruction_tokens": uncut_markers[0] - markers[0],
            "option_tokens": whole - kept,
            "options_alike": counts["options"] - counts["options_distinct"],
        }


def _is_for_english(source: str, subfolder: str | None, config: Mapping[str, Any]) -> bool:
    """The published checkpoints go by their names, and any other by its encoder: ModernBERT is English, mmBERT not."""
    if source.startswith(DEFAULT_MODEL):
        return "multilingual" not in f"{source}/{subfolder}"
    return "modernbert" in str(config.get("encoder")).lower()


def _for_laya(question: Question) -> dict[str, Any]:
    wire = checkpoints.described(question)
    text = stringify(question.instructions or "")
    return {**wire, "instructions": text if text.strip() else _PLAIN_INSTRUCTIONS}
