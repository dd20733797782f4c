"""A real ONNX encoder that needs no download: each word of a small vocabulary is an axis of its own."""

import json
import string

import numpy as np

SPECIAL = ["[UNK]", "[CLS]", "[SEP]"]
WORDS = [*SPECIAL, ".", ":", "money", "parcel", "password", "filler", "track", "status"]
_FLOAT, _INT64 = 1, 7


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _proto(*fields):
    """A protobuf message from pairs of a field's number and its value. The package onnx isn't worth a dependency."""
    message = b""
    for number, value in fields:
        if isinstance(value, int):
            message += _varint(number << 3) + _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            message += _varint(number << 3 | 2) + _varint(len(data)) + data
    return message


def _tensor(name, kind):
    return _proto((1, name), (2, _proto((1, _proto((1, kind))))))


def write(folder, *, graph="onnx/model.onnx", output="last_hidden_state", files=(), spells=False):
    """With `spells`, a token is one character, so that any English text is known."""
    words = [*WORDS[:5], *sorted(set(string.printable) - set(WORDS))] if spells else WORDS
    model = {"type": "WordPiece", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    table = np.diag([0.1] * len(SPECIAL) + [0.0, 0.0] + [1.0] * (len(words) - len(SPECIAL) - 2)).astype("<f4")
    body = _proto(
        (1, _proto((1, "table"), (1, "input_ids"), (2, output), (4, "Gather"))),
        (2, "tiny"),
        (5, _proto((1, len(words)), (1, len(words)), (2, _FLOAT), (8, "table"), (9, table.tobytes()))),
        (11, _tensor("input_ids", _INT64)),
        (12, _tensor(output, _FLOAT)),
    )
    tokenizer = {
        "version": "1.0",
        # As in the default model's file, where it would cut unseen.
        "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            **({"type": "BPE", "merges": []} if spells else model),
            "vocab": {word: number for number, word in enumerate(words)},
            "unk_token": "[UNK]",
        },
    }
    documents = {
        "tokenizer.json": tokenizer,
        "config.json": {"max_position_embeddings": 512},
        "modules.json": [{"type": f"sentence_transformers.models.{kind}"} for kind in ("Transformer", "Pooling")],
        "1_Pooling/config.json": {"pooling_mode": "mean"},
        **dict(files),
    }
    contents = {name: json.dumps(document).encode() for name, document in documents.items()}
    for name, content in {graph: _proto((1, 8), (7, body), (8, _proto((2, 13)))), **contents}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
