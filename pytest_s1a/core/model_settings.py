"""One model's settings, as `[tool.s1a.models.NAME]` gives them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_names import (
    BASELINES,
    CHAT,
    CUA,
    EMBED,
    HF,
    HOSTED,
    JEV,
    LAYA,
    OPENAI_DECISIONS,
    WITH_WEIGHTS,
)
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.text import digest, printable, shown, suggest
from pytest_s1a.core.values import is_json, is_number

OnError = Literal["raise", "chat"]
_FALLIBLE = (JEV, OPENAI_DECISIONS, *WITH_WEIGHTS)
_DECIDING = (*_FALLIBLE, *BASELINES)
SITES_FORMAT = 2
PRICES = ("usd_per_million_input", "usd_per_million_cached_input", "usd_per_million_output")


def _are_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(one, str) and one.strip() for one in value)


def _are_labels(value: Any) -> bool:
    is_described = isinstance(value, dict) and _are_texts([*value, *value.values()])
    return (is_described or _are_texts(value)) and 2 <= len(set(value)) <= MAX_OPTIONS


def _are_ranges(value: object) -> bool:
    pairs = value.values() if isinstance(value, dict) else [None]
    return all(isinstance(pair, list) and len(pair) == 2 and all(map(is_number, pair)) for pair in pairs)


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(value := json.loads(text), dict) and is_json(value)
    except (ValueError, RecursionError):
        return False


def _are_cuts(value: object) -> bool:
    return isinstance(value, dict) and all(
        isinstance(options, dict) and all(map(_PROBABILITY[0], options.values())) for options in value.values()
    )


def is_plain_url(value: object) -> bool:
    """HTTP or HTTPS, with a host, and with no credentials that would end up in cassettes and messages."""
    if not isinstance(value, str) or not value.isprintable() or " " in value:
        return False
    try:
        parts = urlsplit(value)
        return (
            parts.scheme in ("http", "https") and bool(parts.hostname) and "@" not in parts.netloc and parts.port != 0
        )
    except ValueError:
        return False


def _is_variable(value: object) -> bool:
    return isinstance(value, str) and value.isidentifier() and value.isupper()


def _are_headers(holds: Callable[[str], object]) -> Callable[[Any], bool]:
    return lambda table: (
        isinstance(table, dict)
        and all(
            re.fullmatch(r"[\w-]+", name, re.ASCII)
            and name.lower() not in ("host", "content-length", "transfer-encoding", "accept-encoding")
            and isinstance(value, str)
            and holds(value)
            for name, value in table.items()
        )
    )


_Check = tuple[Callable[[Any], object], str]  # whether a value will do, and what is wanted
_NOT_IN_BODY = ("model", "messages", "stream", "state", "questions", "input")
_TEXT = (lambda value: isinstance(value, str) and bool(value.strip()) and value.isprintable(), "one line of text")
_AMOUNT = (lambda value: is_number(value) and value >= 0, "a number from 0")
_SECONDS = (lambda value: is_number(value) and value > 0, "a number of seconds above 0")
_SIZE = (lambda value: type(value) is int and value > 0, "a whole number from 1")
_RETRIES = (lambda value: type(value) is int and 0 <= value <= 10, "a whole number from 0 to 10")
_PROBABILITY = (lambda value: is_number(value) and 0 <= value <= 1, "a probability from 0 to 1")
_SWITCH = (lambda value: isinstance(value, bool), "true or false")
_ON_ERROR = (lambda value: value in get_args(OnError), '"raise" or "chat"')
_API = (lambda value: value in ("openai", "anthropic"), '"openai" or "anthropic"')
_URL = (is_plain_url, "an http:// or https:// address without a password")
_VARIABLE = (_is_variable, "the name of an environment variable in capitals, and not the key itself")
_TABLE = (lambda value: isinstance(value, dict) and is_json(value), "a table without dates, inf or nan")
_BODY = (
    lambda value: isinstance(value, dict) and is_json(value) and not set(value) & set(_NOT_IN_BODY),
    f"a table without dates, inf or nan, and with none of {', '.join(_NOT_IN_BODY)}",
)
_HEADERS = (_are_headers(re.compile(r"[!-~]([ -~]*[!-~])?").fullmatch), "a table of headers in ASCII")
_HEADER_VARIABLES = (
    _are_headers(_is_variable),
    "a table from each header to the name of an environment variable in capitals, and not to the key itself",
)
_SITES = (
    lambda value: isinstance(value, dict) and all(isinstance(site, dict) for site in value.values()),
    "a table for each site, as s1a audit --write makes them",
)
_SITES_FORMAT = (lambda value: value in (1, SITES_FORMAT), f"at most {SITES_FORMAT} (or upgrade pytest-s1a)")
_SITE_CHECKS: dict[str, _Check] = {
    "key": (lambda value: isinstance(value, str) and re.fullmatch("[0-9a-f]{12}", value), "the audit's twelve digits"),
    "prompt": (_are_texts, "the audit's list of texts"),
    "escalate_below": _PROBABILITY,
    "frame": (lambda value: _are_texts([value]), "a text"),
    "schema": (lambda value: isinstance(value, str) and _is_json_object(value), "a JSON schema as text"),
    "values": (
        lambda value: _TABLE[0](value) and all(isinstance(one, list) for one in value.values()),
        "a table of lists",
    ),
    "ranges": (_are_ranges, "a table of pairs of numbers"),
    "unlogged": (_are_texts, "a list of texts"),
    "fill": (_are_texts, "a list of fields' names"),
    "read_only": (_are_texts, "a list of tools' names"),
    "escalate_from": (_are_cuts, "a table like { label = { Yes = 0.01 } }"),
    "margin": _PROBABILITY,
    "share": _PROBABILITY,
    "checksum": _TEXT,
    "labels": (_are_labels, f"a list of 2 to {MAX_OPTIONS} texts, or a table from each to its description"),
}


def _setting(check: _Check, default: Any = None, *, kinds: tuple[str, ...] = (), **more: Any) -> Any:
    """Declare a setting, with its check and the built-in `kinds` that read it, if those aren't all."""
    defaults = {"default_factory": default} if callable(default) else {"default": default}
    return field(metadata={"check": check, "kinds": kinds}, **defaults, **more)


@dataclass(frozen=True)
class ModelSettings:
    name: str
    kind: str = _setting(_TEXT, "")
    model: str | None = _setting(_TEXT, kinds=(*HOSTED, *WITH_WEIGHTS))  # a version, an id or a folder
    url: str | None = _setting(_URL, kinds=HOSTED)
    api: str | None = _setting(_API, kinds=(CHAT,))  # whose requests the table is for
    key_env: str | None = _setting(_VARIABLE, kinds=HOSTED)
    usd_per_million_input: float | None = _setting(_AMOUNT)
    usd_per_million_cached_input: float | None = _setting(_AMOUNT)
    usd_per_million_output: float | None = _setting(_AMOUNT)
    deadline: float = _setting(_SECONDS, 60.0)  # for one request, from the first byte sent to the last received
    retries: int = _setting(_RETRIES, 2, kinds=HOSTED)
    stand_in: str | None = _setting(_TEXT, kinds=HOSTED)
    chat: str = _setting(_TEXT, CHAT, kinds=_DECIDING)  # the model that takes the turns which aren't decisions
    escalate_below: float | None = _setting(_PROBABILITY)
    on_error: OnError | None = _setting(_ON_ERROR, kinds=_FALLIBLE)  # without one, it raises, except in the proxy
    # For all of a turn's decision requests, under on_error = "chat". A decision that takes longer has used up about
    # the time of the chat call that it was to save.
    fallback_after: float = _setting(_SECONDS, 2.0, kinds=_FALLIBLE)
    copy_arguments: bool = _setting(_SWITCH, False, kinds=_DECIDING)
    sites: dict[str, dict[str, Any]] = _setting(_SITES, dict, kinds=_DECIDING)  # by name
    sites_format: int = _setting(_SITES_FORMAT, SITES_FORMAT, kinds=_DECIDING)
    heads: str | None = _setting(_TEXT, kinds=(EMBED,))  # a path from pyproject.toml's folder
    temperature: float | None = _setting(_AMOUNT, kinds=(CHAT,))
    body: dict[str, Any] = _setting(_BODY, dict, kinds=HOSTED)  # merged into every request
    headers: dict[str, str] = _setting(_HEADERS, dict, kinds=HOSTED, repr=False)
    header_env: dict[str, str] = _setting(_HEADER_VARIABLES, dict, kinds=HOSTED)  # each variable's value is a key
    device: str | None = _setting(_TEXT, kinds=(HF, LAYA, CUA))
    revision: str | None = _setting(_TEXT, kinds=WITH_WEIGHTS)
    subfolder: str | None = _setting(_TEXT, kinds=WITH_WEIGHTS)
    window: int | None = _setting(_SIZE, kinds=WITH_WEIGHTS)  # tokens (bytes for Cua) for the whole input
    head_window: int | None = _setting(_SIZE, kinds=(LAYA,))  # the share of it for the instructions and the options
    option_window: int | None = _setting(_SIZE, kinds=(CUA,))  # bytes for one option
    options: dict[str, Any] = _setting(_TABLE, dict, kinds=(CUA, EMBED))  # and for a kind that a hook adds
    notes: tuple[str, ...] = field(default=(), repr=False)  # on settings that don't do what they seem to

    @property
    def falls_back(self) -> bool:
        """Whether a decision that fails leaves its turn to the chat model."""
        return self.on_error == "chat" and self.kind not in (CHAT, *BASELINES)

    @property
    def is_hybrid(self) -> bool:
        """Whether any turn may become the chat model's."""
        return self.falls_back or self.escalate_below is not None

    @property
    def outdated(self) -> str | None:
        """Why its sites decide nothing, if they were saved without their prompts."""
        if all("prompt" in table for table in self.sites.values()):
            return None
        return (
            f'the sites of "{printable(self.name, 80)}" were saved without their prompts, so no request can be told '
            "to be one of theirs, and the chat model takes every call. Audit again: s1a audit LOG --write NEW_FOLDER"
        )

    @staticmethod
    def migrated(table: dict[str, Any]) -> dict[str, Any]:
        """Return a table of any release in today's form. Nothing that was learnt for sites of format 1 can be used."""
        sites = table.get("sites", {})
        is_first = _SITES[0](sites) and not all("prompt" in site for site in sites.values())
        return {key: value for key, value in table.items() if not (is_first and key in ("templates", "heads"))}

    @staticmethod
    def check(name: str, table: dict[str, Any]) -> None:
        where = f"[tool.s1a.models.{printable(name, 80)}]"
        for key, value in table.items():
            if key not in _CHECKS:
                raise SetupError(f'{where}: unknown key "{printable(key, 60)}". {suggest(key, _CHECKS)}')
            holds, wanted = _CHECKS[key]
            if not holds(value):
                # What stands in these by mistake is often a key.
                found = "" if key in ("url", "key_env", "headers", "header_env") else f", not {shown(value)}"
                raise SetupError(f"{where}: {key} must be {wanted}{found}.")
        for site, entries in table.get("sites", {}).items():
            _check_site(f"{where[:-1]}.sites.{printable(site, 60)}]", entries)

    def changed(self) -> dict[str, Any]:
        """For the provenance: the settings that aren't at their default, and can't tell two machines apart."""
        defaults = ModelSettings(self.name, "")
        names = (
            f.name
            for f in fields(self)
            if f.name not in ("url", "key_env", "stand_in", "headers", "header_env", "notes")
        )
        changed = {name: getattr(self, name) for name in names if getattr(self, name) != getattr(defaults, name)}
        return changed | (
            {"sites": digest(json.dumps(self.sites))[:12]} if self.sites else {}
        )  # they hold a log's text


_CHECKS = {"extends": _TEXT} | {one.name: one.metadata["check"] for one in fields(ModelSettings) if one.metadata}
READ_BY = {one.name: one.metadata["kinds"] for one in fields(ModelSettings) if one.metadata.get("kinds")}


def _check_site(where: str, table: dict[str, Any]) -> None:
    for key, value in {"key": None, **table}.items():
        if key not in _SITE_CHECKS:
            raise SetupError(f'{where}: unknown key "{printable(key, 60)}". {suggest(key, _SITE_CHECKS)}')
        if not _SITE_CHECKS[key][0](value):
            raise SetupError(f"{where}: {key} must be {_SITE_CHECKS[key][1]}, not {shown(value)}.")
