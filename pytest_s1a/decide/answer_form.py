"""What a site's log shows of its answers, beyond what its requests say."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

_LISTS = ("fill", "unlogged", "read_only")


@dataclass(frozen=True)
class AnswerForm:
    """The form of a site's answers.

    frame      the fixed text of an answer that no schema governs, with a {slot} for each field of `schema`
    values     for a field that its schema leaves open, the few that it takes, by the field's name
    fill       the fields that the app can do without, by their names or the last part of those
    ranges     the least and the most that a filled number was
    ranked     the lists whose order matters. Nothing of such a site is decided, so this is never saved
    unlogged   "schema" or "tool choice", if the log doesn't show whether its requests had one
    read_only  the tools that change nothing, into which a learnt model may copy arguments
    """

    frame: str | None = None
    schema: Mapping[str, Any] | None = None
    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    fill: Sequence[str] = ()
    unlogged: Sequence[str] = ()
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    ranked: Sequence[str] = ()
    read_only: Sequence[str] = ()

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> AnswerForm:
        schema = json.loads(table["schema"]) if "schema" in table else None
        plain = {key: table[key] for key in ("frame", "values", "ranges", *_LISTS) if key in table}
        return cls(schema=schema, **plain)

    @property
    def table(self) -> dict[str, Any]:
        """Its part of a site's settings. The schema is JSON text, as TOML has no null."""
        schema = self.schema and json.dumps(self.schema, ensure_ascii=False)
        entries: dict[str, Any] = {"frame": self.frame, "schema": schema, "values": dict(self.values)}
        entries |= {"ranges": dict(self.ranges)} | {key: list(getattr(self, key)) for key in _LISTS}
        return {key: value for key, value in entries.items() if value}

    def fills(self, path: Sequence[str]) -> bool:
        return ".".join(path) in self.fill or path[-1] in self.fill
