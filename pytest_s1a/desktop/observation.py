"""A window at one moment, as a driver read it. Nothing here is redacted: a model reads the report made from it."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import is_number

MAX_CONTROLS = 2_000
MAX_AGE_SECONDS = 30.0


class Refused(S1AError, ValueError):
    """An observation or a request that breaks a limit. The message never repeats a value, which may be a secret."""


@dataclass(frozen=True)
class Control:
    """`id` is the driver's own, and `bounds` is x, y, width and height in pixels."""

    id: str
    role: str
    label: str = ""
    value: str = ""
    _: KW_ONLY
    enabled: bool = True
    editable: bool = False
    sensitive: bool = False
    source: Literal["accessibility", "ocr"] = "accessibility"
    actions: Sequence[str] = ()
    bounds: tuple[int, int, int, int] | None = None

    def __post_init__(self) -> None:
        _require_types(self, str, "id", "role", "label", "value")
        _require_types(self, bool, "enabled", "editable", "sensitive")
        if self.source not in ("accessibility", "ocr"):
            raise Refused('Control.source must be "accessibility" or "ocr".')
        if not _is_list_of(self.actions, str):
            raise Refused('Control.actions must be a list of names, such as ["press"].')
        object.__setattr__(self, "actions", tuple(self.actions))
        if self.bounds is not None:
            if not (_is_list_of(self.bounds, int) and len(self.bounds) == 4):
                raise Refused("Control.bounds must be four whole numbers (x, y, width, height), or None.")
            object.__setattr__(self, "bounds", tuple(self.bounds))


@dataclass(frozen=True)
class Observation:
    """`captured_at` is a `time.time()`. Two observations of an unchanged window are equal."""

    app: str
    title: str = ""
    text: str = ""
    controls: Sequence[Control] = ()
    _: KW_ONLY
    captured_at: float = field(default_factory=time.time, compare=False)

    def __post_init__(self) -> None:
        _require_types(self, str, "app", "title", "text")
        if not is_number(self.captured_at):
            raise Refused("Observation.captured_at must be a number of seconds, as time.time() gives.")
        if not _is_list_of(self.controls, Control):
            raise Refused("Observation.controls must be a list of Control objects.")
        object.__setattr__(self, "controls", tuple(self.controls))
        if len(self.controls) > MAX_CONTROLS:
            raise Refused(
                f"The window has more than {MAX_CONTROLS:,} controls, which is the limit. Show less in it, then retry."
            )
        for native_id, count in Counter(control.id for control in self.controls).items():
            if count > 1:
                raise Refused(f'{count} controls have the id "{printable(native_id, 80)}". Give each its own.')


def _is_list_of(items: object, kind: type) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)


def _require_types(owner: object, kind: type, *names: str) -> None:
    for name in names:
        if not isinstance(value := getattr(owner, name), kind):
            raise Refused(f"{type(owner).__name__}.{name} must be a {kind.__name__}, not {type(value).__name__}.")
