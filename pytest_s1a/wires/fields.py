"""The fields of a request, or of a part of one: those that are known, and the others."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any


def present(holder: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: holder[key] for key in keys if holder.get(key) is not None}


def others(holder: Mapping[str, Any], known: Collection[str], defaults: Mapping[str, Any] | None = None) -> list[str]:
    """List the fields that are set, and neither `known` nor at their `defaults`.

    False, 0 and {} count as set: they can turn something off, or turn it on with no options.
    """
    usual = defaults or {}
    return [key for key, value in holder.items() if key not in known and value not in (None, "", [], usual.get(key))]
