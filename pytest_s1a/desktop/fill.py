"""The fill plan: which literal would go into which field. It is data, and nothing in this package carries it out."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_s1a.desktop.observation import Control, Refused
from pytest_s1a.desktop.redaction import Redactor, names_a_secret
from pytest_s1a.desktop.report import NAME_CHARS, Report, is_password_like

MAX_FIELDS = 32
MAX_LITERAL_CHARS = 2_000
MAX_TOTAL_CHARS = 16_000

Field = Mapping[str, str]


def make_plan(report: Report, fields: Sequence[Field]) -> dict[str, Any]:
    """Every field comes back once, under its place in `fields`: in `plan`, or in `unresolved` with a reason."""
    _check(fields)
    matches = [_matches(report, field) for field in fields]
    reference_of = {control.id: reference for reference, control in report.references.items()}
    aimed_at = Counter(found[0].id for found in matches if len(found) == 1)
    for_secret = [_is_for_a_secret(field, found) for field, found in zip(fields, matches, strict=True)]
    # A password that the caller hands in is as secret as one in the window, also where another field repeats it.
    handed_in = {field["value"] for field, secret in zip(fields, for_secret, strict=True) if secret}
    redactor = Redactor(report.protected | handed_in)

    plan: list[dict[str, Any]] = []
    unresolved: list[dict[str, Any]] = []
    for place, (field, found) in enumerate(zip(fields, matches, strict=True)):
        value = field["value"]
        target = {key: redactor.redact(text)[:NAME_CHARS] for key, text in field.items() if key != "value"}
        if for_secret[place] or redactor.redact(value) != value:
            unresolved.append({"field": place, **target, "reason": "sensitive_value"})
        elif reason := _obstacle(found, reference_of, aimed_at):
            unresolved.append({"field": place, **target, "value": value, "reason": reason})
        else:
            label = redactor.redact(found[0].label)[:NAME_CHARS]
            plan.append({"field": place, "ref": reference_of[found[0].id], "label": label, "value": value})
    return {"executed": False, "plan": plan, "unresolved": unresolved}


def _matches(report: Report, field: Field) -> list[Control]:
    if "ref" in field:
        return [report.references[field["ref"]]] if field["ref"] in report.references else []
    # The whole window counts: a twin that the report left out still makes a label ambiguous. So does one that
    # spells its accents with other code points, since no reader can tell the two apart.
    label = unicodedata.normalize("NFC", field["label"])
    return [control for control in report.observation.controls if unicodedata.normalize("NFC", control.label) == label]


def _is_for_a_secret(field: Field, found: list[Control]) -> bool:
    return any(map(is_password_like, found)) if found else names_a_secret(field.get("label", ""))


def _obstacle(found: list[Control], reference_of: Mapping[str, str], aimed_at: Counter[str]) -> str | None:
    if len(found) > 1:
        return "ambiguous_label"
    if not found or found[0].id not in reference_of:
        return "unknown"
    control = found[0]
    if not control.enabled:
        return "disabled"
    if not control.editable or control.source == "ocr":
        return "not_editable"
    # None of the rivals wins: the plan doesn't guess which was meant.
    return "repeated_target" if aimed_at[control.id] > 1 else None


def _check(fields: Sequence[Field]) -> None:
    if not isinstance(fields, list | tuple) or not 1 <= len(fields) <= MAX_FIELDS:
        raise Refused(f'fields must be a list of 1 to {MAX_FIELDS} objects such as {{"ref": "c1", "value": "Ada"}}.')
    for place, field in enumerate(fields):
        if not isinstance(field, Mapping) or set(field) not in ({"ref", "value"}, {"label", "value"}):
            raise Refused(f'Field {place} needs a "value" and either a "ref" or a "label", and nothing else.')
        for key, text in field.items():
            if not isinstance(text, str):
                raise Refused(f'Field {place}: "{key}" must be text, not {type(text).__name__}. Put it in quotes.')
            if len(text) > MAX_LITERAL_CHARS:
                raise Refused(
                    f'Field {place}: "{key}" has {len(text):,} characters, over the limit of {MAX_LITERAL_CHARS:,}.'
                )
            if not text and key != "value":
                raise Refused(f'Field {place}: "{key}" is empty. Name a control without a label by its "ref".')
    if (total := sum(len(field["value"]) for field in fields)) > MAX_TOTAL_CHARS:
        raise Refused(f"The values have {total:,} characters, over the limit of {MAX_TOTAL_CHARS:,}. Make two calls.")
