"""Three comparisons in o200k_base tokens. Both sides are JSON without spaces, and each pays for its tools."""

from __future__ import annotations

import functools
import json
import platform
from dataclasses import asdict, dataclass
from typing import Any

from benchmarks.context.windows import CAPTURED_AT, Sample
from pytest_s1a import Inspector, Question, View

ENCODING = "o200k_base"
MAX_FIELDS = 32  # of one `prepare_fill`
JEV_MODEL = "jev-1.13.0"
RULES = "Choose the control to use next, in order to reach the goal."


@dataclass(frozen=True)
class Comparison:
    before: int
    after: int
    coverage: str  # what the smaller number holds: dropping things is the cheapest way to save tokens

    @property
    def reduction(self) -> float:
        return 1 - self.after / self.before


@functools.cache
def encoding() -> Any:
    """bpe-openai brings the vocabulary along. tiktoken, for platforms without its wheel, downloads it once."""
    try:
        import bpe_openai

        return bpe_openai.get_encoding(ENCODING)
    except ModuleNotFoundError:
        # openJiuwen always brings tiktoken, so its presence is no sign that a download is wanted.
        if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
            raise
        import tiktoken

        return tiktoken.get_encoding(ENCODING)


def tokens(*messages: object) -> int:
    texts = (json.dumps(message, ensure_ascii=False, separators=(",", ":")) for message in messages)
    return sum(len(encoding().encode(text, disallowed_special=())) for text in texts)


def report_against_native(sample: Sample) -> Comparison:
    observation = sample.observation
    _, report = _inspect(sample)
    inspect = _tool("inspect", sample)
    # Native JSON has no limits to set and no references to explain, so its tool is the cheaper one.
    schema = {**inspect["inputSchema"], "properties": {"app": inspect["inputSchema"]["properties"]["app"]}}
    native_tool = {"name": "inspect", "description": "Read an application's window.", "inputSchema": schema}

    coverage = report["coverage"]
    parts = [coverage, *report["controls"]]
    notes = [f"{coverage['retained']}/{coverage['observed']} controls"]
    if clipped := sum(sum(part.get("clipped", {}).values()) for part in parts):
        notes.append(f"{clipped:,} characters clipped")
    if redacted := sum(len(part.get("redacted", ())) for part in parts):
        notes.append(f"{redacted} texts redacted")
    return Comparison(tokens(native_tool, asdict(observation)), tokens(inspect, report), ", ".join(notes))


def batch_against_single(sample: Sample) -> Comparison:
    """Calls and results, and the definition once: a chat model would read it, and all earlier calls, every turn."""
    inspector, report = _inspect(sample)
    fields = sample.fields[:MAX_FIELDS]

    def prepare(some: list[dict[str, str]]) -> tuple[int, int]:
        arguments: dict[str, Any] = {"inspection": report["inspection"], "fields": some}
        result = inspector.prepare_fill(**arguments)
        return tokens({"name": "prepare_fill", "arguments": arguments}, result), len(result["plan"])

    definition = tokens(_tool("prepare_fill", sample))
    batch, planned = prepare(fields)
    one_by_one = sum(prepare([field])[0] for field in fields)
    coverage = f"{planned}/{len(fields)} fields planned"
    if len(fields) < len(sample.fields):
        coverage += f", {len(sample.fields) - len(fields)} not asked for"
    return Comparison(definition + one_by_one, definition + batch, coverage)


def request_against_repeated(sample: Sample) -> Comparison:
    view = choice_of_control(sample)
    repeated = jev_request({**view.state, "options": view.options}, view)
    coverage = f"{len(view.options)}/{len(sample.observation.controls)} controls offered"
    return Comparison(tokens(repeated), tokens(jev_request(view.state, view)), coverage)


def choice_of_control(sample: Sample) -> View:
    _, report = _inspect(sample)
    options = {control["ref"]: f"{control['role']} {control['label']}" for control in report["controls"]}
    return View({"goal": "Complete the form and save it.", "window": report}, options, score=0)


def jev_request(state: object, view: View) -> dict[str, Any]:
    """The body that `play` sends for a view. Jev's wire has no tool definitions."""
    question = Question("choice", RULES, view.options)
    return {"model": JEV_MODEL, "state": state, "questions": {"act": question.to_wire()}}


def _inspect(sample: Sample) -> tuple[Inspector, dict[str, Any]]:
    inspector = Inspector(clock=lambda: CAPTURED_AT)
    return inspector, inspector.inspect(sample.observation)


def _tool(name: str, sample: Sample) -> dict[str, Any]:
    return next(tool for tool in Inspector.tools([sample.observation.app]) if tool["name"] == name)
