"""From the probe's report to what a model reads: redacted, then clipped, with ids that stay the same."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from pytest_s1a.browser.report import PageControl, PageReport
from pytest_s1a.browser.task import LOOPBACK_HOSTS
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.desktop.redaction import Redactor, names_a_secret

MAX_TEXT = 6000
MAX_LABEL = 120
MAX_URL = 300
FILLED = "(filled)"


@dataclass(frozen=True)
class PageView:
    page: dict[str, Any]  # for a model
    controls: Mapping[str, PageControl]  # by id, unredacted
    options: Mapping[str, Mapping[str, int]]  # for each select, the index of each label that is offered
    fingerprint: str  # equal for two screens that a user couldn't tell apart


def is_secret(control: PageControl) -> bool:
    return control.password or (control.typable and names_a_secret(control.name))


class Reader:
    """Reads one episode's reports. It remembers the controls and the secrets that it has met."""

    def __init__(self) -> None:
        self.goal = ""
        self.redactor = Redactor()
        self._secrets: set[str] = set()
        self._ids: dict[tuple[object, ...], str] = {}

    def protect(self, secret: str) -> None:
        if secret not in self._secrets:
            self._secrets.add(secret)
            self.redactor = Redactor(self._secrets)

    def label(self, text: str, limit: int = MAX_LABEL) -> str:
        text = text and self.redactor.redact(text)
        return text if len(text) <= limit else text[: limit - 1] + "…"

    def read(self, report: PageReport) -> PageView:
        for control in report.controls:
            if is_secret(control) and not control.password:  # a real password's value never left the page
                self.protect(control.value)
        controls = self._with_ids(report.controls)
        options = self._offered_options(controls)
        text = self.redactor.redact(report.text)
        omitted = {
            "controls": report.omitted_controls,
            "options": sum(controls[key].option_count - len(labels) for key, labels in options.items()),
            "characters": report.omitted_characters + max(len(text) - MAX_TEXT, 0),
            "frames": report.omitted_frames,
        }
        page = {
            "url": self.label(_portable(report.url), MAX_URL),
            "title": self.label(report.title),
            "controls": [self._describe(key, control, options.get(key)) for key, control in controls.items()],
            "can_scroll": ["up"] * report.can_scroll_up + ["down"] * report.can_scroll_down,
            "text": text[:MAX_TEXT],
            **({"omitted": {what: n for what, n in omitted.items() if n}} if any(omitted.values()) else {}),
        }
        return PageView(page, controls, options, json.dumps([page, report.scroll_position]))

    def _with_ids(self, controls: list[PageControl]) -> dict[str, PageControl]:
        """An id follows what a control is, so it outlives a re-render, and an old one never means another control."""
        seen: Counter[tuple[str, ...]] = Counter()
        found = {}
        for control in controls:
            kind = (control.role, control.name, control.within, control.near)
            seen[kind] += 1
            found[self._ids.setdefault((*kind, seen[kind]), f"c{len(self._ids) + 1}")] = control
        return found

    def _offered_options(self, controls: Mapping[str, PageControl]) -> dict[str, dict[str, int]]:
        """The selects share one question's room, and a long one keeps first what the goal mentions."""
        selects = sorted(
            (key for key in controls if controls[key].role == "select"), key=lambda k: len(controls[k].options)
        )
        goal, room, offered = self.goal.casefold(), MAX_OPTIONS, {}
        for done, key in enumerate(selects):
            likeliest = sorted(controls[key].options, key=lambda option: option[1].casefold() not in goal)
            labels: dict[str, int] = {}
            for index, label in sorted(likeliest[: room // (len(selects) - done)]):
                shown = self.label(label) or "(empty)"
                labels[f"{shown} ({index + 1})" if shown in labels else shown] = index
            offered[key] = labels
            room -= len(labels)
        return offered

    def _describe(self, key: str, control: PageControl, options: Mapping[str, int] | None) -> dict[str, Any]:
        details = {
            "value": FILLED if control.value and is_secret(control) else self.label(control.value),
            "state": control.state,
            "editable": control.typable,
            "in": self.label(control.within),
            "near": self.label(control.near),
            "options": list(options or ()),
        }
        known = {name: detail for name, detail in details.items() if detail}
        return {"id": key, "role": control.role, "name": self.label(control.name), **known}


def _portable(url: str) -> str:
    """Without what differs between machines, a loopback port or a file's folder, and without a user's name."""
    parts = urlsplit(url)
    if parts.scheme == "file":
        parts = parts._replace(scheme="", netloc="", path=PurePosixPath(parts.path).name)
    elif parts.hostname in LOOPBACK_HOSTS:
        parts = parts._replace(scheme="", netloc="")
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
