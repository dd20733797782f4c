"""Listing and running the project's benchmarks, for the command line and the MCP server alike."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_s1a.cli.arguments import UsageError
from pytest_s1a.cli.pytest_process import Followed, Progress, follow_pytest
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.model_names import FIRST
from pytest_s1a.core.text import printable, suggest

_FOLDER = "benchmarks"
# They add no scenario and no model, and where they are installed, a third of a listing's time.
_SLOW_PLUGINS = ("playwright", "anyio", "hypothesispytest")
_OK, _TESTS_FAILED = 0, 1  # pytest's exit statuses of a run that came to its end


@dataclass(frozen=True)
class Listing:
    scenarios: Mapping[str, Mapping[str, Any]]
    models: Sequence[str]
    problems: Sequence[str]  # files that can't be collected

    def to_json(self) -> dict[str, Any]:
        shown = [{key: value for key, value in one.items() if key != "files"} for one in self.scenarios.values()]
        return {"scenarios": shown, "models": list(self.models), "problems": list(self.problems)}

    def check(self, scenario: str, models: Sequence[str]) -> None:
        if scenario not in self.scenarios:
            unknown = f'unknown scenario "{printable(scenario, 80)}". {suggest(scenario, self.scenarios)}'
            raise SetupError(f"{unknown} {self.problems[0]}") if self.problems else UsageError(unknown)
        for model in models:
            check_model(model, self.models)


@dataclass(frozen=True)
class Run:
    result: dict[str, Any] | None  # what --s1a-json wrote, if anything was played
    error: str | None  # a run, key, model or file error, or a failed gate; a test's own assertion is none


def check_model(model: str, known: Sequence[str]) -> None:
    if model not in known and model.partition(":")[0] not in known:
        raise UsageError(f'unknown model "{printable(model, 80)}". {suggest(model, known)}')


async def list_benchmarks(path: Path | None) -> Listing:
    if path is not None and not path.exists():
        raise SetupError(f"--path: {path} doesn't exist. Name the folder or the file of the benchmarks.")
    path = path or _usual_folder()
    # One model gives the fewest items, and there is nothing to assert or to remember.
    quick = ["--collect-only", "-qq", "--assert=plain", f"--s1a-model={FIRST}"]
    arguments = [*quick, *([str(path.absolute())] if path else [])]
    followed = await follow_pytest([*arguments, *(f"-pno:{plugin}" for plugin in _SLOW_PLUGINS)])
    if followed.problems or "scenarios" not in followed.facts:  # the project may use their options or markers
        followed = await follow_pytest(arguments)
    if "scenarios" not in followed.facts:
        raise SetupError(followed.complaint)
    if not followed.facts["scenarios"]:
        raise SetupError(
            next(iter(followed.problems), None)
            or f"no test with @pytest.mark.s1a was found in {path or Path.cwd()}. "
            "Start a project with `s1a init`, or name the benchmarks with --path."
        )
    scenarios = {scenario["name"]: scenario for scenario in followed.facts["scenarios"]}
    return Listing(scenarios, followed.facts["models"], followed.problems)


async def run_benchmark(
    listing: Listing,
    scenario: str,
    models: Sequence[str],
    options: Sequence[str],
    on_progress: Progress | None = None,
) -> Run:
    """`options` are pytest's own arguments, which the caller has built from values that it checked."""
    listing.check(scenario, models)
    with tempfile.TemporaryDirectory(prefix="s1a-") as scratch:
        file = Path(scratch, "run.json")
        selection = [*listing.scenarios[scenario]["files"], "-m", scenario, *(f"--s1a-model={m}" for m in models)]
        followed = await follow_pytest([*selection, "-q", "--tb=short", f"--s1a-json={file}", *options], on_progress)
        result = json.loads(file.read_bytes()) if file.exists() else None
    return Run(result if result and result["rows"] else None, _error(followed, result))


def _usual_folder() -> Path | None:
    """The project's benchmarks/, also from a folder inside the project."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / "pyproject.toml").is_file()), here)
    return next((folder / _FOLDER for folder in (here, root) if (folder / _FOLDER).is_dir()), None)


def _error(followed: Followed, result: Mapping[str, Any] | None) -> str | None:
    if followed.problems:
        return followed.problems[0]
    if result is None or followed.status not in (_OK, _TESTS_FAILED):
        return followed.complaint
    if not result["rows"]:
        reasons = (row.get("skipped") or row.get("missing") for row in result["not_played"])
        return f"nothing was played: {next(filter(None, reasons), followed.complaint)}"
    if failures := result["failures"]:
        return f"failed: {failures[0]}" + (f" (and {len(failures) - 1} more)" if failures[1:] else "")
    # With a margin on errors, the gate has judged them, and the run is ok.
    broken = [row for row in result["rows"] if row["errors"] or not row["finished"]]
    if broken and not result["ok"]:
        row = broken[0]
        return f"{row['scenario']} {row['model']}: {next(iter(row['notes']), 'unfinished')}"
    return None
