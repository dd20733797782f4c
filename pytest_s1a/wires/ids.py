"""The ids of replies and items that no provider has seen. They say so themselves, so nothing has to remember them."""

from __future__ import annotations

import re

OWN = "s1a_"
DECIDED = f"{OWN}decided_"  # a decision model chose what the reply does

_PREFIXED = r"(chatcmpl-|[a-z]+_)"
_OWN, _DECIDED = re.compile(_PREFIXED + OWN), re.compile(_PREFIXED + DECIDED)


def is_own(id: object) -> bool:
    return isinstance(id, str) and _OWN.match(id) is not None


def is_decided(id: object) -> bool:
    return isinstance(id, str) and _DECIDED.match(id) is not None
