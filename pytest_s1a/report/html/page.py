"""The report: one HTML file that needs no network."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from pytest_s1a import __version__
from pytest_s1a.analysis.rows import Row, task_name
from pytest_s1a.core.errors import DataError, SetupError
from pytest_s1a.core.files import write_atomically
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import stringify
from pytest_s1a.report import answer, layout, marks, notes
from pytest_s1a.report.html import answers, profile, replay, scores
from pytest_s1a.report.html.tasks import StyledRow, duration, money, tasks_of
from pytest_s1a.storage import load
from pytest_s1a.storage.saved import row_key

TEMPLATES = Path(__file__).with_name("templates")
_VERDICTS = ("regressed", "invalid", "inconclusive", "new", "pass")  # the worst first
_PACKAGES = ("pytest-s1a", "openjiuwen")


def write_report(
    path: Path,
    rows: Sequence[Row],
    *,
    root: Path = Path(),
    gate: Mapping[str, Any] | None = None,
    against: str | None = None,
) -> None:
    """`gate` is as --s1a-json has it, and `root` is what the rows' job folders are relative to."""
    write_page(path, _render(rows, root, gate or {}, against))


def write_page(path: Path, page: str) -> None:
    try:
        write_atomically(path, page)
    except OSError as error:
        raise SetupError(f"Can't write the report to {path}: {error.strerror or error}. Name another file.") from None


def _render(rows: Sequence[Row], root: Path, gate: Mapping[str, Any], against: str | None) -> str:
    tasks = tasks_of(rows)
    styled_rows = [styled for task in tasks for styled in task.styled_rows]
    runs = [(task, styled, _provenance(styled.row, root)) for task in tasks for styled in task.styled_rows]
    script = (TEMPLATES / "replay.js").read_text(encoding="utf-8")
    template = template_environment().get_template("page.html")
    return template.render(
        version=__version__,
        style=Markup((TEMPLATES / "report.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        styled_rows=styled_rows,
        scenarios=list(dict.fromkeys(row.key.scenario for row in rows)),
        has_stand_in=any(row.source == "stand-in" for row in rows),
        legend=marks.legend(rows),
        dates=sorted({found["date"][:10] for _, _, found in runs if found}),
        sentences=answer.sentences(rows, against),
        gate=_gate(gate, styled_rows),
        scores=[scores.scores(task, against) for task in tasks],
        costs=[found for task in tasks if (found := scores.costs(task))],
        answers=[(task, labelled) for task in tasks if (labelled := answers.answers(task))],
        escalations=[one for task in tasks for one in answers.escalations(task)],
        profiles=profile.profiles(tasks, root),
        parts=list(profile.PARTS.values()),
        replays=replay.replays(tasks, root),
        runs=runs,
    )


def template_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping keeps markup out; this keeps out control characters and those that reorder the text around them.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "score": layout.score,
        "span": layout.span,
        "number": layout.number,
        "duration": duration,
        "money": money,
        "plural": notes.plural,
        "percent": lambda share, decimals=0: f"{share:.{decimals}%}",
        "sentence": lambda text: f"{layout.capitalised(text).rstrip('.')}.",
        "clip": printable,
        "model_name": marks.marked,
        "notes": notes.notes,
        "json_text": stringify,
    }
    return environment


def _gate(gate: Mapping[str, Any], styled_rows: Sequence[StyledRow]) -> dict[str, Any] | None:
    if not (gate.get("gate") or gate.get("failures")):
        return None
    try:
        checks = [_check(check, styled_rows) for check in gate.get("gate", ())]
        checks.sort(key=lambda check: _VERDICTS.index(check["verdict"]))
        failures = [str(failure) for failure in gate.get("failures", ())]
        return {
            "checks": checks,
            "failed": bool(failures),
            "tally": ", ".join(f"{n} {word}" for word, n in Counter(check["verdict"] for check in checks).items()),
            "problems": [text for text in failures if not any(text.endswith(f": {c['reason']}") for c in checks)],
            "not_selected": [f"{task_name(key)} {key.model}" for key in map(row_key, gate.get("not_selected", ()))],
        }
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"The gate's verdicts in the JSON file are damaged ({error!r}). Run again.") from None


def _check(check: Mapping[str, Any], styled_rows: Sequence[StyledRow]) -> dict[str, Any]:
    key = row_key(check)
    judged = (e for e in styled_rows if e.row.key == key and e.row.answered_by == check.get("answered_by"))
    return {
        **{name: str(check[name]) for name in ("verdict", "reason")},
        "margin": check["margin"],
        "task": task_name(key),
        "model": key.model + (" (stand-in)" if check.get("source") == "stand-in" else ""),
        "styled": next((e for e in judged if (e.row.source == "stand-in") == (check["source"] == "stand-in")), None),
    }


def _provenance(row: Row, root: Path) -> dict[str, str] | None:
    """Of the row's newest run. No path and no host name: a report gets passed on."""
    if not row.job_dirs:
        return None
    manifest = load.read_manifest(root / row.job_dirs[-1])
    found = manifest.get("provenance") or {}
    git, machine, packages = (found.get(part) or {} for part in ("git", "platform", "packages"))
    cpu = machine.get("cpu") or {}
    hardware = [machine.get("system"), cpu.get("brand_raw"), cpu.get("count") and f"{cpu['count']} cores"]
    software = [f"{name} {packages[name]}" for name in _PACKAGES if name in packages]
    return {
        "date": f"{str(manifest.get('started_at'))[:16].replace('T', ' ')} UTC",
        "commit": str(git.get("commit") or "")[:10] + (" with uncommitted changes" if git.get("dirty") else ""),
        "machine": ", ".join(map(str, filter(None, hardware))),
        "software": ", ".join(software),
    }
