"""What probe.js reports. Passwords are masked already; nothing else is redacted yet."""

from __future__ import annotations

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class PageControl:
    stamp: int
    role: str
    name: str
    value: str
    state: str
    within: str  # the dialog, list or menu around it
    near: str  # the text that tells it from other controls of its name
    typable: bool
    password: bool
    options: list[tuple[int, str]]  # a native select's: index and label
    option_count: int


@dataclass(frozen=True)
class PageReport:
    url: str
    title: str
    text: str
    controls: list[PageControl]
    can_scroll_up: bool
    can_scroll_down: bool
    scroll_position: int
    omitted_characters: int
    omitted_controls: int
    omitted_frames: int  # frames of another origin

    @classmethod
    def from_json(cls, text: str) -> PageReport:
        data = json.loads(text)
        controls = [PageControl(stamp, **control) for stamp, control in enumerate(data.pop("controls"))]
        return cls(controls=controls, **data)
