"""A table's rows, and the default encoder's vectors for them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_s1a.audit.logs.tables import read_rows
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.models.learnt.features import Features, features_of, windows_of
from pytest_s1a.models.learnt.text import Text
from pytest_s1a.models.local.encoder import Encoder


def default_encoder() -> Encoder:
    return Encoder(ModelSettings("embed", "embed"))


def read_tables(paths: Sequence[Path]) -> list[tuple[str, str]]:
    return [(row.text("text"), row.text("label")) for path in paths for row in read_rows(path)]


def encode(encoder: Encoder, text: str) -> Features:
    windows = [window.tolist() for window in windows_of(Text(text), encoder)]
    return features_of(Text(text), encoder.encode_tokens(windows))
