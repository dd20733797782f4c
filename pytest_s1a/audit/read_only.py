"""The flag --read-only: which of a site's tools it names, and where it would help."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from pytest_s1a.audit.reach import WORTH_A_FLAG, Reach
from pytest_s1a.audit.report import gain
from pytest_s1a.core.text import printable
from pytest_s1a.decide.candidates import words_of_name

# These only choose what is suggested. A name such as get_or_create_user has a word of each kind.
_READING = {"get", "search", "list", "find", "read", "lookup", "look", "fetch", "query", "retrieve", "describe", "view"}
_WRITING = {"or", "and", "create", "update", "delete", "remove", "add", "set", "mark", "send", "save", "execute", "run"}


def with_read_only(reach: Reach, patterns: Sequence[str]) -> Reach:
    site = reach.site
    names = sorted(tool.name for tool in site.first.tools if any(fnmatchcase(tool.name, one) for one in patterns))
    return replace(reach, site=replace(site, form=replace(site.form, read_only=names)))


def read_only_notes(reaches: Sequence[Reach], patterns: Sequence[str]) -> Iterator[str]:
    yield from filter(None, (_advice(reach, patterns) for reach in reaches))
    if named := sorted({name for reach in reaches for name in reach.site.form.read_only}):
        yield f"These tools are taken to change nothing, so a wrong call of one does no harm: {', '.join(named)}."
    if unused := [one for one in patterns if not any(fnmatchcase(name, one) for name in named)]:
        yield f"{_flag(unused)} changes nothing: no site has such a tool."


def _advice(reach: Reach, patterns: Sequence[str]) -> str | None:
    site = reach.site
    named = set(site.form.read_only)
    others = sorted({name for tools in reach.by_tools for name in tools} - named)
    reading = [name for name in others if _seems_to_read(name)]

    def share_with(more: Collection[str]) -> float:
        added = (calls for tools, calls in reach.by_tools.items() if tools <= named | {*more} and not tools <= named)
        return sum(added) / site.totals.calls

    if (share := share_with(reading)) >= WORTH_A_FLAG:
        return (
            f"{site.name}: if these tools change nothing, {_flag([*patterns, *reading])} lets the model learn to call "
            f"them, which is up to {gain(share)} of its calls."
        )
    if not patterns and share_with(others) >= WORTH_A_FLAG:
        return (
            f"{site.name}: the model copies arguments only into tools that change nothing. If one of "
            f"{printable(', '.join(others), 200)} is such, name it with --read-only."
        )
    return None


def _seems_to_read(name: str) -> bool:
    words = words_of_name(name)
    return bool(words & _READING) and not words & _WRITING


def _flag(patterns: Sequence[str]) -> str:
    return f"--read-only {shlex.quote(','.join(patterns))}"
