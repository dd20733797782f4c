"""How likely a sequence-to-sequence model finds each of several labels after one prompt."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch

Tokens = Sequence[int]

# These decoders know only relative positions, so labels can stand in one row without noticing each other.
_RELATIVE_POSITIONS = ("t5", "mt5")
_TOKENS_A_PASS = 512  # bounds the memory of the logits, which are as wide as the vocabulary


def log_likelihoods(model: Any, prompt: Tokens, labels: Sequence[Tokens]) -> list[float]:
    """The summed log-probability of each label's tokens. The prompt is encoded once."""
    score = _in_one_row if model.config.model_type in _RELATIVE_POSITIONS else _in_a_batch
    with torch.inference_mode():
        encoded = model.get_encoder()(input_ids=torch.tensor([prompt], device=model.device)).last_hidden_state
        return [value for group in _groups(labels) for value in score(model, encoded, group)]


def _groups(labels: Sequence[Tokens]) -> Iterator[list[Tokens]]:
    group: list[Tokens] = []
    for label in labels:
        if group and sum(map(len, group)) + len(label) > _TOKENS_A_PASS:
            yield group
            group = []
        group.append(label)
    yield group


def _in_one_row(model: Any, encoded: Any, labels: list[Tokens]) -> list[float]:
    """The numbers of `_in_a_batch`, without its padding and its copy of the cross-attention's keys for each label."""
    start = model.config.decoder_start_token_id
    inputs = torch.tensor([token for label in labels for token in (start, *label[:-1])], device=model.device)
    targets = torch.tensor([token for label in labels for token in label], device=model.device)
    owner = torch.tensor([index for index, label in enumerate(labels) for _ in label], device=model.device)
    visible = (owner[:, None] == owner[None, :]).tril()
    mask = torch.zeros_like(visible, dtype=encoded.dtype).masked_fill(~visible, torch.finfo(encoded.dtype).min)
    logits = model(
        encoder_outputs=(encoded,),
        decoder_input_ids=inputs[None],
        decoder_attention_mask=mask[None, None],
        use_cache=False,
    ).logits[0]
    return [part.sum().item() for part in _chosen(logits, targets).split([len(label) for label in labels])]


def _in_a_batch(model: Any, encoded: Any, labels: list[Tokens]) -> list[float]:
    width = max(map(len, labels))
    # Padding follows its label, and a decoder never looks ahead, so any token will do.
    targets = torch.tensor([[*label] + [label[-1]] * (width - len(label)) for label in labels], device=model.device)
    logits = model(encoder_outputs=(encoded.expand(len(labels), -1, -1),), labels=targets, use_cache=False).logits
    return [row[: len(label)].sum().item() for row, label in zip(_chosen(logits, targets), labels, strict=True)]


def _chosen(logits: Any, targets: Any) -> Any:
    return logits.float().log_softmax(-1).gather(-1, targets[..., None])[..., 0]
