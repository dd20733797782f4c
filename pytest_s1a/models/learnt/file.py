"""The JSON file that holds what an audit learnt, and the checksum that ties each site's model to its threshold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.text import digest, printable
from pytest_s1a.models.learnt.text_model import TextModel

FORMAT = 2
MAX_FILE_BYTES = 512 * 2**20  # a site of 77 labels takes about 5 MB
_WITHOUT_LIMITS = 1  # the format of 0.2.0, whose models can't abstain
_AGAIN = "Restore it, or run s1a audit --write again."


class SiteModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What was learnt at one site, with a field for each kind of model."""

    text: TextModel


@dataclass(frozen=True)
class Learnt:
    """Both go by a site's key. A file that `is_outdated` gives no model, since none of them is safe to serve."""

    models: Mapping[str, SiteModel]
    checksums: Mapping[str, str]
    is_outdated: bool = False


class _File(msgspec.Struct):
    format: int
    encoder: dict[str, Any] = {}
    sites: dict[str, msgspec.Raw] = {}


class _Array(msgspec.Struct):
    type: Literal["<f2", "<f4", "<u4"]
    shape: list[int]
    data: bytes


def dump(models: Mapping[str, SiteModel], encoder: Mapping[str, Any]) -> tuple[bytes, dict[str, str]]:
    """Return the file, and each site's checksum. `encoder` is the identity of the one that gave the vectors."""
    sites = {key: msgspec.Raw(msgspec.json.encode(model, enc_hook=_packed)) for key, model in models.items()}
    file = _File(FORMAT, dict(encoder), sites)
    return msgspec.json.encode(file) + b"\n", _checksums(file)


def read(path: Path, encoder: Mapping[str, Any]) -> Learnt:
    """Refuse a file that is damaged, too new, or fitted on another encoder."""
    where = printable(str(path))
    try:
        facts = path.stat()
        if facts.st_size > MAX_FILE_BYTES or not path.is_file():
            raise SetupError(f"{where} is no file of heads, or is over {MAX_FILE_BYTES // 2**20} MB. {_AGAIN}")
        fitted_on, learnt = _read(path, facts.st_mtime_ns, facts.st_size)
    except OSError as error:
        raise SetupError(f"{where}: {error.strerror}. Check the setting heads.") from None
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise SetupError(f"{where} is damaged: {printable(str(error), 120)}. {_AGAIN}") from None
    differing = next((key for key, value in encoder.items() if fitted_on.get(key) != value), None)
    if differing and not learnt.is_outdated:
        was, now = (printable(str(one.get(differing)), 80) for one in (fitted_on, encoder))
        raise SetupError(
            f"{where} was fitted on an encoder whose {differing} is {was}, and this one's is {now}. "
            "Use that encoder, or run s1a audit --write again."
        )
    return learnt


@lru_cache(maxsize=4)
def _read(path: Path, *_version: int) -> tuple[dict[str, Any], Learnt]:
    """Read it once, and not for each episode."""
    file = msgspec.json.decode(path.read_bytes(), type=_File)
    if file.format == _WITHOUT_LIMITS:
        return file.encoder, Learnt({}, {}, is_outdated=True)
    if file.format != FORMAT:
        raise SetupError(
            f"{printable(str(path))} has format {file.format}, and this pytest-s1a reads up to {FORMAT}. Upgrade it."
        )
    models = {key: msgspec.json.decode(raw, type=SiteModel, dec_hook=_unpacked) for key, raw in file.sites.items()}
    return file.encoder, Learnt(models, _checksums(file))


def _checksums(file: _File) -> dict[str, str]:
    """White space doesn't count, since git and formatters change it."""
    return {key: digest(msgspec.json.format(bytes(raw), indent=-1))[:16] for key, raw in file.sites.items()}


def _packed(array: np.ndarray) -> dict[str, Any]:
    stored = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return {"type": stored.dtype.str, "shape": stored.shape, "data": stored.tobytes()}


def _unpacked(_type: type, packed: Any) -> np.ndarray:
    array = msgspec.convert(packed, _Array)
    return np.frombuffer(array.data, array.type).reshape(array.shape)
