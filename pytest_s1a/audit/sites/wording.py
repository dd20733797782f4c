"""What a recurring text's own words say of its purpose. These cues settle only what a log's answers leave open."""

from __future__ import annotations

import re
from collections.abc import Collection

from pytest_s1a.audit.sites.alignment import words

LONG = 8  # words, which is more than most greetings have
_COURTESY = re.compile(
    r"\b(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening|day)|thanks?|regards|cheers|sincerely"
    r"|sent from|hallo|guten|liebe|geehrter?|danke|grüße|bonjour|merci|cordialement|hola|gracias|saludos"
    r"|ciao|grazie|olá|obrigad[oa])\b|[你您]好|谢谢|こんにちは|ありがとう|[,，]\s*$",
    re.IGNORECASE,
)
_BEFORE_A_PERSON = re.compile(
    r"\b(?:customer|user|client|caller|sender|member|name|from|greet|(?:help|assist|serv)(?:e|ing)?"
    r"|(?:speaking|talking|chatting) (?:to|with))(?: is| named)?\W*$",
    re.IGNORECASE,
)


def reads_as_instruction(text: str, long: int = LONG) -> bool:
    """Tell whether a text is long, leads up to a colon, or asks something."""
    length = len(words(text))
    return length >= long or bool(re.search(r"\w[:：]", text) or (length >= 3 and re.search(r"[?？]", text)))


def are_courtesies(texts: Collection[str]) -> bool:
    """Tell whether a set of alternatives are greetings or signatures. A few that plainly are give the rest away."""
    return 4 * sum(len(words(text)) <= LONG and bool(_COURTESY.search(text)) for text in texts) >= len(texts)


def are_people(values: Collection[str], before: str) -> bool:
    """Tell whether values are people's names: capitalised, and after a word for a person."""
    return bool(_BEFORE_A_PERSON.search(before[-40:])) and all(value[:1].isupper() for value in values)
