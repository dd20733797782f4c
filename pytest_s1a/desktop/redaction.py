"""Masking secrets in text that a model will read. It is a filter, not a guarantee.

Redact first and clip afterwards: half a secret is no longer recognised. Every pattern here runs in linear time.
"""

from __future__ import annotations

import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[redacted]"
_FULL_BLOCK = 0x2588

# Latin names stand alone or end an identifier ("DB_PASSWORD", "accessToken"), so "spin" and "secretary" aren't names.
_NAME = (
    r"(?:(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:pass[ _-]?(?:words?|phrase|code|wd)|pwd|pin(?:[ _-]?(?:code|number))?|otp|cv[cv]2?|secrets?|token"
    r"|credentials?|(?:api|access|secret|private|recovery)[ _-]?key|(?:security|verification|recovery|2fa)[ _-]?code"
    r"|one[ _-]?time[ _-]?(?:code|password)|(?:credit[ _-]?)?card[ _-]?number"
    r"|passwort|kennwort|mot de passe|contraseña|senha|wachtwoord|пароль)(?!(?-i:[a-z]|(?<=[A-Z])[A-Z]))"
    r"|password|パスワード|暗証番号|密码|密碼|비밀번호|كلمة (?:المرور|السر))"
)
_SECRET_NAME = re.compile(_NAME, re.IGNORECASE)
_QUOTED = r""""(?:[^"\\\n]|\\.){1,2000}+"|'[^'\n]{1,2000}+'|\\"[^"\n]{1,2000}+\""""
_SPACE = r"[^\S\r\n]"  # also the no-break space of French and the wide one of Japanese
# From a name to its value: the name's closing quote, bracket or bold, and a colon or an assignment.
_IS = rf"""[\\"'`*\])]{{0,3}}+{_SPACE}*+(?:=>|:=|[:：]|=++)(?:\*\*(?=\s))?{_SPACE}*+"""
_KEY_BLOCK = "[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"

# Group 1 of each pattern is the secret.
_SECRETS = (
    # A line of its own may hold a passphrase of several words.
    re.compile(rf"^{_SPACE}*+{_NAME}{_SPACE}*+[:：]{_SPACE}*+(\S[^\r\n]{{0,79}}+)\r?$", re.IGNORECASE | re.MULTILINE),
    re.compile(rf"{_NAME}{_IS}({_QUOTED}|\S++)", re.IGNORECASE),
    re.compile(rf"""authorization{_IS}\\?["']?(?:basic|bearer|token){_SPACE}++(\S++)""", re.IGNORECASE),
    re.compile(rf"(?<![a-z])bearer{_SPACE}++([a-z0-9._~+/=-]{{8,}}+)", re.IGNORECASE),
    re.compile(r"://[^\s/:@]*+:([^\s/]+)@"),
    re.compile(
        r"(?<![A-Za-z0-9])("
        r"(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|hf_|xox[abeprs]-|AIza)[A-Za-z0-9_-]{16,}+"
        r"|A[KS]IA[A-Z0-9]{16}"
        r")"
    ),
    re.compile(r"(?<![A-Za-z0-9_-])(eyJ[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]*+)"),  # a JSON web token
    re.compile(rf"(-----BEGIN {_KEY_BLOCK}.*?(?:-----END {_KEY_BLOCK}|\Z))", re.DOTALL),
)


def names_a_secret(label: str) -> bool:
    """Whether a field with this label is password-like. Ask it of fields only: "Forgot password?" is a link."""
    return _SECRET_NAME.search(label) is not None


class Redactor:
    """Masks the protected values, API keys, bearer tokens and the values of `secret: value` pairs."""

    def __init__(self, protected: Iterable[str] = ()) -> None:
        self._protected = {spelling for value in protected if value.strip() for spelling in _spellings(value)}

    def __repr__(self) -> str:
        return "Redactor(…)"

    def redact(self, text: str) -> str:
        """`text` itself where it holds no secret. No protected value is in the result, nor in any piece of it."""
        spans = sorted(self._spans(text))
        if not spans:
            return text
        masked = _cover(text, spans, MASK)
        if self._holds_protected(masked):
            # The mask itself spells a value, alone or with its neighbours. A character that no value has can't.
            used = set("".join(self._protected))
            masked = _cover(text, spans, next(c for c in map(chr, itertools.count(_FULL_BLOCK)) if c not in used))
        return masked

    def redact_json(self, data: Any) -> Any:
        """A copy of nested dicts and lists with every string redacted. Keys stay as they are."""
        if isinstance(data, str):
            return self.redact(data)
        if isinstance(data, Mapping):
            return {key: self.redact_json(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.redact_json(item) for item in data]
        return data

    def _holds_protected(self, text: str) -> bool:
        return any(value in text for value in self._protected)

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Everything is found in the original text, so masking one secret never hides a part of another."""
        for value in self._protected:
            start = text.find(value)
            while start >= 0:
                yield start, start + len(value)
                start = text.find(value, start + len(value))
        for pattern in _SECRETS:
            for match in pattern.finditer(text):
                yield match.span(1)


def _spellings(value: str) -> set[str]:
    """The value as a window, an address or a log may repeat it."""
    raw = value.encode(errors="surrogatepass")
    return {
        value,
        value.strip(),
        " ".join(value.split()),
        value.upper(),
        value.lower(),
        unicodedata.normalize("NFC", value),
        unicodedata.normalize("NFD", value),
        quote(raw, safe=""),
        quote_plus(raw),
        quote_plus(raw, safe="*").replace("~", "%7E"),  # as a browser submits a form
        json.dumps(value)[1:-1],
    }


def _cover(text: str, spans: list[tuple[int, int]], mask: str) -> str:
    """One mask for each run of sorted spans that touch or overlap."""
    pieces: list[str] = []
    covered_to = 0
    for start, end in spans:
        if start > covered_to or not pieces:
            pieces += text[covered_to:start], mask
        covered_to = max(covered_to, end)
    return "".join([*pieces, text[covered_to:]])
