"""Taking credentials out of a tool's HTTP traffic before it is stored.

A credential is known by the name of the header, parameter, field or environment variable that holds it. Its value is
then masked wherever else it turns up, in the requests to models too.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote_plus

from pytest_s1a.http.masking import MASK, KeyMask

# Not every "key" or "token": an issue's key and the token of the next page are data, which a tool may act on.
_NAME = (
    r"(?:[\w.-]{0,40}(?:api.?key|secret(?:.?access)?(?:.?key)?|private.?key|password|passwd|credentials?|signature"
    r"|(?:access|refresh|id|auth|api|session|security|bearer|bot).?token)|token|authorization|assertion|jwt)"
)
_FIELD = re.compile(rf'("{_NAME}"\s*:\s*")((?:[^"\\]|\\.)+)', re.IGNORECASE)
_PARAMETER = re.compile(rf"((?:^|[?&]){_NAME}=)([^&#\s\"']+)", re.IGNORECASE)
_IN_A_URL = re.compile(r"([?&](?:key|sig|appid|auth)=|://[^/:@\s]*:(?=[^/@\s]*@))([^&#@\s\"']+)", re.IGNORECASE)
_HEADER = re.compile(
    r"auth(?!or$)|key$|(?<!page-)(?<!next-)(?<!continuation-)token|secret|cookie|signature", re.IGNORECASE
)
_VARIABLE = re.compile(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?|WEBHOOK)(_|$)")
_UNLIKE_A_WORD = re.compile(r"(?=.*\d)\S{12,}")  # SORT_KEY=created_at is no credential


def mask_environment(mask: KeyMask) -> None:
    """Mask the tools' own keys, which an error of theirs may bring before a model."""
    mask.add_real(filter(_UNLIKE_A_WORD.fullmatch, _in_environment()))


def _in_environment() -> list[str]:
    return [value for name, value in os.environ.items() if _VARIABLE.search(name.upper())]


class Credentials:
    """`mask` gains each credential that is found."""

    def __init__(self, mask: KeyMask) -> None:
        self._mask = mask
        self._in_environment = _in_environment()

    def out_of_headers(self, headers: Iterable[tuple[str, str]]) -> Mapping[str, str]:
        kept = {}
        for name, value in headers:
            if _HEADER.search(name):
                self._mask.add_real(_cookies(value) if "cookie" in name.lower() else value.split()[-1:])
            else:
                kept[name.lower()] = value
        return {name: self.out_of_reply(value) for name, value in kept.items()}

    def out_of_request(self, text: str) -> str:
        """Return a URL or a body without its credentials. It is only matched on, so masking too much does no harm."""
        self._mask.add_real(value for value in self._in_environment if value in text)
        self._learn(text, _FIELD, _PARAMETER)
        for named in (_FIELD, _PARAMETER, _IN_A_URL):
            text = named.sub(rf"\1{MASK}", text)
        return self._mask(text)

    def out_of_reply(self, text: str) -> str:
        """Return a reply's text with those masked that are masked everywhere, since a tool may pass it to a model."""
        self._learn(text, _FIELD, _PARAMETER, _IN_A_URL)
        return self._mask(text)

    def _learn(self, text: str, *patterns: re.Pattern[str]) -> None:
        values = [found[2] for pattern in patterns for found in pattern.finditer(text)]
        self._mask.add_real([*values, *map(unquote_plus, values)])


def _cookies(header: str) -> list[str]:
    """Return the values in a Cookie or a Set-Cookie header that are long enough to be a session's."""
    return re.findall(r"(?:^|;\s*)(?!(?i:domain|path|expires)=)[^=;]+=([^;\s]{16,})", header)
