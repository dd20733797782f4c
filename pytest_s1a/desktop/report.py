"""The compact report: what a model reads of a window, with an account of all that it doesn't get to see."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_s1a.desktop.observation import Control, Observation
from pytest_s1a.desktop.redaction import Redactor, names_a_secret

DEFAULT_CONTROLS, MOST_CONTROLS = 64, 128
DEFAULT_TEXT_CHARS, MOST_TEXT_CHARS = 4_000, 16_000
# With these, no window can make a report of unbounded size.
NAME_CHARS = 200
VALUE_CHARS = 500
WORD_CHARS = 40
MOST_ACTIONS = 8

# Their value is a state, not an entry: "Show password" being ticked is no secret.
_STATE_ROLES = frozenset({"button", "toggle", "switch", "checkbox", "radio", "link", "menu", "menuitem", "tab"})


@dataclass(frozen=True, repr=False)
class Report:
    json: dict[str, Any]
    observation: Observation
    references: Mapping[str, Control]
    protected: frozenset[str]


def is_password_like(control: Control) -> bool:
    role = control.role.lower()
    if control.sensitive or "password" in role or "secure" in role:
        return True
    holds_an_entry = control.editable or (bool(control.value) and role not in _STATE_ROLES)
    return holds_an_entry and names_a_secret(control.label)


def make_report(observation: Observation, max_controls: int, max_text_chars: int) -> Report:
    harmless: list[Control] = []
    protected: set[str] = set()
    for control in observation.controls:
        if is_password_like(control):
            protected.add(control.value)
        else:
            harmless.append(control)
    references = {f"c{number}": control for number, control in enumerate(harmless[:max_controls], 1)}

    redactor = Redactor(protected)
    window = _Copier(redactor)
    json: dict[str, Any] = {
        "app": window.copy("app", observation.app, NAME_CHARS),
        "title": window.copy("title", observation.title, NAME_CHARS),
        "text": window.copy("text", observation.text, max_text_chars),
        "controls": [_describe(reference, control, redactor) for reference, control in references.items()],
    }
    omitted = {"sensitive": len(observation.controls) - len(harmless), "over_limit": len(harmless) - len(references)}
    json["coverage"] = {"observed": len(observation.controls), "retained": len(references)}
    json["coverage"] |= _without_empty(omitted=_without_empty(**omitted)) | window.marks()
    return Report(json, observation, references, frozenset(protected))


def _describe(reference: str, control: Control, redactor: Redactor) -> dict[str, Any]:
    """A key that is left out has its plain value: empty, enabled, not editable, from the accessibility tree."""
    copier = _Copier(redactor)
    # What is past the last action kept gets no room, and so counts as clipped.
    actions = [
        copier.copy("actions", action, WORD_CHARS if place < MOST_ACTIONS else 0)
        for place, action in enumerate(control.actions)
    ]
    fields = _without_empty(
        role=copier.copy("role", control.role, WORD_CHARS),
        label=copier.copy("label", control.label, NAME_CHARS),
        value=copier.copy("value", control.value, VALUE_CHARS),
        editable=control.editable,
        disabled=not control.enabled,
        ocr=control.source == "ocr",
        actions=actions[:MOST_ACTIONS],
    )
    return {"ref": reference} | fields | copier.marks()


class _Copier:
    """Copies texts into a report, and remembers what it did to them."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._redacted: list[str] = []
        self._clipped: dict[str, int] = {}

    def copy(self, name: str, text: str, limit: int) -> str:
        safe = self._redactor.redact(text)
        if safe != text and name not in self._redacted:
            self._redacted.append(name)
        if len(safe) > limit:
            self._clipped[name] = self._clipped.get(name, 0) + len(safe) - limit
        return safe[:limit]

    def marks(self) -> dict[str, Any]:
        return _without_empty(redacted=self._redacted, clipped=self._clipped)


def _without_empty(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
