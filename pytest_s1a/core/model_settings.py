"""One model's settings, as `[tool.s1a.models.NAME]` gives them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_names import CHAT
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.text import digest, printable, shown, suggest
from pytest_s1a.core.values import is_json, is_number

OnError = Literal["raise", "chat"]


@dataclass(frozen=True)
class ModelSettings:
    name: str
    kind: str
    model: str | None = None  # a version, an id or a folder
    url: str | None = None
    key_env: str | None = None
    usd_per_million_input: float | None = None
    usd_per_million_cached_input: float | None = None
    usd_per_million_output: float | None = None
    deadline: float = 60.0  # seconds for one request, from the first byte sent to the last received
    retries: int = 2
    stand_in: str | None = None
    chat: str = CHAT  # the model that takes the turns which aren't decisions
    escalate_below: float | None = None
    on_error: OnError | None = None  # without one, it raises, except in the proxy
    # Seconds for all of a turn's decision requests, under on_error = "chat". A decision that takes longer has used up
    # about the time of the chat call that it was to save.
    fallback_after: float = 2.0
    copy_arguments: bool = False
    sites: dict[str, dict[str, Any]] = field(default_factory=dict)  # by name: its key, escalate_below and labels
    templates: list[str] = field(default_factory=list)  # the prompts that vary, without which no key is found
    heads: str | None = None  # an encoder's, as a path from pyproject.toml's folder
    temperature: float | None = None
    body: dict[str, Any] = field(default_factory=dict)  # merged into every request
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    header_env: dict[str, str] = field(default_factory=dict)  # each header's variable, whose value is a key
    device: str | None = None
    revision: str | None = None
    subfolder: str | None = None
    window: int | None = None  # tokens (bytes for Cua) for the whole input
    head_window: int | None = None  # Laya's share of it for the instructions and the options
    option_window: int | None = None  # Cua's bytes for one option
    options: dict[str, Any] = field(default_factory=dict)  # for a kind that a hook adds
    notes: tuple[str, ...] = field(default=(), repr=False)  # on settings that don't do what they seem to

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
        # These two hold text from a log.
        return changed | {
            key: digest(json.dumps(changed[key]))[:12] for key in ("sites", "templates") if key in changed
        }


def _check_site(where: str, table: dict[str, Any]) -> None:
    for key, value in {"key": None, **table}.items():
        if key not in _SITE_CHECKS:
            raise SetupError(f'{where}: unknown key "{printable(key, 60)}". {suggest(key, _SITE_CHECKS)}')
        if not _SITE_CHECKS[key][0](value):
            raise SetupError(f"{where}: {key} must be {_SITE_CHECKS[key][1]}, not {shown(value)}.")


def _are_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(one, str) and one.strip() for one in value)


def _are_labels(value: Any) -> bool:
    is_described = isinstance(value, dict) and _are_texts([*value, *value.values()])
    return (is_described or _are_texts(value)) and 2 <= len(set(value)) <= MAX_OPTIONS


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


_NOT_IN_BODY = ("model", "messages", "stream", "state", "questions", "input")
_TEXT = (lambda value: isinstance(value, str) and bool(value.strip()) and value.isprintable(), "one line of text")
_AMOUNT = (lambda value: is_number(value) and value >= 0, "a number from 0")
_SECONDS = (lambda value: is_number(value) and value > 0, "a number of seconds above 0")
_SIZE = (lambda value: type(value) is int and value > 0, "a whole number from 1")
_CHECKS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("kind", "extends", "model", "stand_in", "chat", "device", "revision", "subfolder"), _TEXT),
    **dict.fromkeys(("usd_per_million_input", "usd_per_million_cached_input", "usd_per_million_output"), _AMOUNT),
    **dict.fromkeys(("window", "head_window", "option_window"), _SIZE),
    "url": (is_plain_url, "an http:// or https:// address without a password"),
    "key_env": (
        lambda value: isinstance(value, str) and value.isidentifier() and value.isupper(),
        "the name of an environment variable in capitals, and not the key itself",
    ),
    "deadline": _SECONDS,
    "fallback_after": _SECONDS,
    "on_error": (lambda value: value in get_args(OnError), '"raise" or "chat"'),
    "retries": (lambda value: type(value) is int and 0 <= value <= 10, "a whole number from 0 to 10"),
    "escalate_below": (lambda value: is_number(value) and 0 <= value <= 1, "a probability from 0 to 1"),
    "copy_arguments": (lambda value: isinstance(value, bool), "true or false"),
    "sites": (
        lambda value: isinstance(value, dict) and all(isinstance(site, dict) for site in value.values()),
        "a table for each site, as s1a audit --write makes them",
    ),
    "templates": (_are_texts, "a list of texts"),
    "heads": _TEXT,
    "temperature": _AMOUNT,
    "body": (
        lambda value: isinstance(value, dict) and is_json(value) and not set(value) & set(_NOT_IN_BODY),
        f"a table without dates, inf or nan, and with none of {', '.join(_NOT_IN_BODY)}",
    ),
    "headers": (_are_headers(lambda value: re.fullmatch(r"[!-~]([ -~]*[!-~])?", value)), "a table of headers in ASCII"),
    "header_env": (
        _are_headers(lambda value: value.isidentifier() and value.isupper()),
        "a table from each header to the name of an environment variable in capitals, and not to the key itself",
    ),
    "options": (lambda value: isinstance(value, dict) and is_json(value), "a table without dates, inf or nan"),
}
_SITE_CHECKS: dict[str, tuple[Any, str]] = {
    "key": (lambda value: isinstance(value, str) and re.fullmatch("[0-9a-f]{12}", value), "the audit's twelve digits"),
    "escalate_below": _CHECKS["escalate_below"],
    "labels": (_are_labels, f"a list of 2 to {MAX_OPTIONS} texts, or a table from each to its description"),
}
