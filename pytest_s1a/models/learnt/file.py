"""The JSON file that holds what an audit learnt, and the checksum that ties each site's model to its threshold."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import digest, printable
from pytest_s1a.models.learnt.lookups.model import LookupModel
from pytest_s1a.models.learnt.text_model import TextModel

FORMAT = 2
MAX_FILE_BYTES = 512 * 2**20  # a site of 77 labels takes about 5 MB
_AGAIN = "Restore it, or run s1a audit --write again."


class SiteModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What was learnt at one site. The text model is asked only after a message of the roles `text_after`."""

    text: TextModel | None = None
    text_after: list[str] = []
    lookups: LookupModel | None = None


class _Saved(NamedTuple):
    """Both mappings go by a site's key."""

    encoder: Mapping[str, Any]
    models: Mapping[str, SiteModel]
    digests: Mapping[str, str]


class _File(msgspec.Struct):
    format: int
    encoder: dict[str, Any] = {}
    sites: dict[str, msgspec.Raw] = {}


class _Array(msgspec.Struct):
    type: Literal["<f2", "<f4", "<u4"]
    shape: list[int]
    data: bytes


def dump(models: Mapping[str, SiteModel], encoder: Mapping[str, Any]) -> tuple[bytes, dict[str, str]]:
    """Return the file, and a digest of each site's model. `encoder` is the identity of the one that they read by."""
    sites = {key: msgspec.Raw(msgspec.json.encode(model, enc_hook=_packed)) for key, model in models.items()}
    file = _File(FORMAT, dict(encoder), sites)
    return msgspec.json.encode(file) + b"\n", _digests(file)


def checksum(site: Mapping[str, Any], model_digest: str) -> str:
    """Return what ties a site's table to the model that its threshold was measured on."""
    return digest(json.dumps([site["prompt"], sorted(site.get("labels", ())), model_digest]))[:16]


def load(settings: ModelSettings, path: Path | None, encoder: Mapping[str, Any]) -> dict[str, SiteModel]:
    """Return the model of each site that has a threshold, by its key. Refuse one that isn't the audit's for it."""
    saved = _read_checked(path, encoder) if path else _Saved({}, {}, {})
    models = {}
    for name, site in settings.sites.items():
        if "escalate_below" not in site or not (path or "checksum" in site):
            continue
        key = site["key"]
        if key not in saved.models or site.get("checksum") != checksum(site, saved.digests[key]):
            cause = (
                f"{printable(str(path))} is from another audit, or the site's prompt, labels or checksum were changed"
                if path
                else "the setting heads is missing"
            )
            raise SetupError(
                f'Model "{printable(settings.name, 80)}": the threshold of site "{printable(name, 60)}" holds only for '
                f"the model that was learnt with it, and {cause}. Use the pyproject.toml and heads.json of one audit."
            )
        models[key] = saved.models[key]
    return models


def _read_checked(path: Path, encoder: Mapping[str, Any]) -> _Saved:
    where = printable(str(path))
    try:
        facts = path.stat()
        if facts.st_size > MAX_FILE_BYTES or not path.is_file():
            raise SetupError(f"{where} is no file of heads, or is over {MAX_FILE_BYTES // 2**20} MB. {_AGAIN}")
        saved = _read(path, facts.st_mtime_ns, facts.st_size)
    except OSError as error:
        raise SetupError(f"{where}: {error.strerror}. Check the setting heads.") from None
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise SetupError(f"{where} is damaged: {printable(str(error), 120)}. {_AGAIN}") from None
    if differing := next((key for key, value in encoder.items() if saved.encoder.get(key) != value), None):
        was, now = (printable(str(one.get(differing)), 80) for one in (saved.encoder, encoder))
        raise SetupError(
            f"{where} was fitted on an encoder whose {differing} is {was}, and this one's is {now}. "
            "Use that encoder, or run s1a audit --write again."
        )
    return saved


@lru_cache(maxsize=4)
def _read(path: Path, *_version: int) -> _Saved:
    """Read it once, and not for each episode."""
    file = msgspec.json.decode(path.read_bytes(), type=_File)
    if file.format != FORMAT:
        advice = "Upgrade pytest-s1a." if file.format > FORMAT else "Run s1a audit --write again."
        raise SetupError(f"{printable(str(path))} has format {file.format}, and {FORMAT} is the one served. {advice}")
    models = {key: msgspec.json.decode(raw, type=SiteModel, dec_hook=_unpacked) for key, raw in file.sites.items()}
    return _Saved(file.encoder, models, _digests(file))


def _digests(file: _File) -> dict[str, str]:
    """White space doesn't count, since git and formatters change it."""
    return {key: digest(msgspec.json.format(bytes(raw), indent=-1)) for key, raw in file.sites.items()}


def _packed(array: np.ndarray) -> dict[str, Any]:
    stored = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return {"type": stored.dtype.str, "shape": stored.shape, "data": stored.tobytes()}


def _unpacked(_type: type, packed: Any) -> np.ndarray:
    array = msgspec.convert(packed, _Array)
    return np.frombuffer(array.data, array.type).reshape(array.shape)
