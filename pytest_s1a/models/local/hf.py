"""Any transformers model as a decision model.

A sequence-to-sequence model scores an option by the log-likelihood of its key after the prompt, minus the same without
the state. The subtraction removes its taste for some keys: in tools/readout/study.py it halves flan-t5-base's log loss
at the same accuracy. Scoring descriptions, or giving the state as JSON, does no better there and takes more tokens.
The second term is cached, and `input_tokens` leaves its pass out.
"""

from __future__ import annotations

import functools
import itertools
import string
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_s1a.core.errors import ModelError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import MAX_OPTIONS, Question
from pytest_s1a.core.values import stringify
from pytest_s1a.models.local import checkpoints
from pytest_s1a.models.local.cuts import total_cut
from pytest_s1a.models.local.label_prompt import MIN_WINDOW, Prompt, PromptWriter
from pytest_s1a.models.local.wire_answer import wire_answer

DEFAULT_MODEL = "google/flan-t5-base"
_INSTALL = 'Run pip install ".[local]" in a clone of pytest-s1a, or pip install torch "transformers>=5.27,<6".'
_USUAL_WINDOW = 512  # for a checkpoint that names none
_NO_WINDOW = 10**9  # a tokenizer without a limit reports a number above this
_KEPT_PRIORS = 1024

Result = tuple[dict[str, Any], int, dict[str, int]]  # the answers, the tokens read, and the cut


class Transformers:
    def __init__(self, settings: ModelSettings) -> None:
        source = settings.model or DEFAULT_MODEL
        folder = checkpoints.folder_of(settings, source)
        if settings.subfolder and not folder:
            raise SetupError(
                f'Model "{settings.name}": hf takes a subfolder only of a folder. Download the model first.'
            )
        with checkpoints.importing(settings, _INSTALL), checkpoints.loading(settings, source, folder):
            import torch  # noqa: F401  (transformers imports without it, and fails later and less clearly)
            from transformers import AutoConfig
            from transformers.utils import cached_file

            device = checkpoints.device_of(settings)
            place = str(folder / (settings.subfolder or "")) if folder else source
            hub = {"revision": settings.revision, "trust_remote_code": False}
            config = AutoConfig.from_pretrained(place, **hub)
            kind = LabelLikelihood if config.is_encoder_decoder else DecisionPipeline
            # Half precision is slow on most CPUs.
            self._readout = kind(settings, place, device, {**hub, "dtype": "float32" if device == "cpu" else "auto"})
            commit = None if folder else Path(cached_file(place, "config.json", revision=settings.revision)).parent.name
            self.identity: dict[str, Any] = {
                **checkpoints.identify(source, folder, settings.subfolder, commit),
                "readout": kind.name,
                "window": self._readout.window,
                "device": device,
            }

    def decide(self, state: Any, questions: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        asked = checkpoints.read_questions(questions)
        open_ones = {name: question for name, question in asked.items() if len(question.options) > 1}
        answers, tokens, cut = self._readout.answer(state, open_ones) if open_ones else ({}, 0, {})
        return {
            "model": self.identity["id"],
            "answers": {name: answers.get(name) or wire_answer(question, [1.0]) for name, question in asked.items()},
            "usage": {"input_tokens": tokens, "output_tokens": 0},
            "cut": cut,
        }


class LabelLikelihood:
    """An option's score is how much likelier the state makes its label. tools/readout/ compares the alternatives."""

    name = "label likelihood"

    def __init__(self, settings: ModelSettings, place: str, device: str, loading: dict[str, Any]) -> None:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, logging

        from pytest_s1a.models.local.likelihood import log_likelihoods

        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # Flan's configuration draws a harmless warning; the one that matters is checked
        try:
            model, report = AutoModelForSeq2SeqLM.from_pretrained(place, output_loading_info=True, **loading)
        finally:
            logging.set_verbosity(verbosity)
        if report["missing_keys"]:
            raise ValueError(f"it has no weights for {min(report['missing_keys'])}")
        tokenizer = AutoTokenizer.from_pretrained(place, revision=settings.revision, trust_remote_code=False)
        if len(tokenizer) < model.config.vocab_size / 2:  # without its files, transformers builds an empty one
            raise ValueError("its tokenizer's files are missing")
        usual = tokenizer.model_max_length if tokenizer.model_max_length < _NO_WINDOW else _USUAL_WINDOW
        self.window = _window(settings, model.config, usual)
        self._writer = PromptWriter(tokenizer, self.window)
        self._likelihoods = functools.partial(log_likelihoods, model.to(device))
        # Priors are kept, answers never: a repeated request must take as long as a model takes.
        self._priors = functools.lru_cache(_KEPT_PRIORS)(self._likelihoods)

    def answer(self, state: Any, questions: Mapping[str, Question]) -> Result:
        lines = self._writer.read_state(state)
        prompts = {name: self._writer.write(lines, question) for name, question in questions.items()}
        answers = {name: wire_answer(questions[name], self._probabilities(prompt)) for name, prompt in prompts.items()}
        return answers, sum(len(p.tokens) for p in prompts.values()), total_cut(p.cut for p in prompts.values())

    def _probabilities(self, prompt: Prompt) -> list[float]:
        import torch

        labels = tuple(dict.fromkeys(prompt.labels))  # so that options which read alike tie exactly
        scores = torch.tensor(self._likelihoods(prompt.tokens, labels), dtype=torch.float64)
        if prompt.tokens != prompt.without_state:  # else the correction would cancel the whole answer
            scores -= torch.tensor(self._priors(prompt.without_state, labels), dtype=torch.float64)
        return list(scores[[labels.index(label) for label in prompt.labels]].softmax(0).tolist())


class DecisionPipeline:
    """transformers' own readout: a decision checkpoint's head, or a chat model's logits for the options' letters."""

    name = "decision pipeline"

    def __init__(self, settings: ModelSettings, place: str, device: str, loading: dict[str, Any]) -> None:
        from transformers import pipeline
        from transformers.decision import DecisionConfig

        self._pipeline = pipe = pipeline("decision", model=place, device=device, **loading)
        has_head = hasattr(pipe.model, "decision_config")
        if settings.revision and not has_head:  # the pipeline reads this one file from the main branch
            pipe.decision_config = DecisionConfig.from_pretrained(place, revision=settings.revision)
        if pipe.decision_config.chat_template is None:
            if not pipe.tokenizer.chat_template:
                raise SetupError(
                    f'Model "{settings.name}" has no chat template, so it can\'t be asked a question. '
                    f"Give a chat model, a decision checkpoint, or a sequence-to-sequence model like {DEFAULT_MODEL}."
                )
            if not has_head:
                pipe.decision_config.labels.setdefault("choice", _letters(pipe.tokenizer))
        config = pipe.model.config.get_text_config()
        self.window = _window(settings, config, getattr(config, "max_position_embeddings", None) or _USUAL_WINDOW)

    def answer(self, state: Any, questions: Mapping[str, Question]) -> Result:
        wire = {name: checkpoints.described(question) for name, question in questions.items()}
        state, wire = checkpoints.encodable([state, wire])
        prepared, sizes = self._prepare(state, wire)
        dropped = 0
        if max(sizes) > self.window:
            text = stringify(state)
            tokens = self._pipeline.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
            while max(sizes) > self.window:  # more than once only where the cut text is tokenized differently
                if dropped >= len(tokens):
                    raise ModelError(
                        f"a question alone takes {max(sizes):,} tokens, and the window is {self.window:,}. "
                        "Shorten its instructions or options, or raise window in the model's settings."
                    )
                dropped = min(dropped + max(sizes) - self.window, len(tokens))
                prepared, sizes = self._prepare(self._pipeline.tokenizer.decode(tokens[: len(tokens) - dropped]), wire)
        answers = self._pipeline.postprocess(self._pipeline.forward(prepared))
        return answers, sum(sizes), total_cut([{"state_tokens": dropped}])

    def _prepare(self, state: Any, questions: dict[str, Any]) -> tuple[Any, list[int]]:
        try:
            prepared = self._pipeline.preprocess({"state": state, "questions": questions})
        except ValueError as error:
            raise ModelError(checkpoints.reason(error)) from error
        return prepared, [inputs["input_ids"].shape[-1] for inputs, _ in prepared["prompts"]]


def _letters(tokenizer: Any) -> list[str]:
    """The pipeline's A to Z, followed by the pairs of letters that are one token, so that long menus can be asked."""
    pairs = ["".join(pair) for pair in itertools.product(string.ascii_uppercase, repeat=2)]
    rows = tokenizer(pairs, add_special_tokens=False)["input_ids"]
    single = [pair for pair, row in zip(pairs, rows, strict=True) if len(row) == 1 and row != [tokenizer.unk_token_id]]
    return [*string.ascii_uppercase, *single][:MAX_OPTIONS]


def _window(settings: ModelSettings, config: Any, usual: int) -> int:
    most = getattr(config, "max_position_embeddings", None)  # T5 has no last position
    window = settings.window or min(usual, most or usual)
    if not MIN_WINDOW <= window <= (most or window):
        allowed = f"from {MIN_WINDOW} to {most}" if most else f"at least {MIN_WINDOW}"
        raise SetupError(f'Model "{settings.name}": window must be {allowed} tokens for this checkpoint, not {window}.')
    return window
