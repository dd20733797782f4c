"""Ask a window's tasks, each in one request of its own, and score the answers."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from benchmarks.data import FIXTURES
from benchmarks.find_control.forms import Form
from benchmarks.find_control.tasks import Task, read_samples
from pytest_s1a import Scenario

RULES = "You are shown an application's window as JSON, and then a question. Pick the one control that answers it."
TOOL = "pick"


def request(rules: str, form: Form, task: Task) -> dict[str, Any]:
    """The options are bare references, so all that a model knows of a control comes from the form."""
    ref = {"type": "string", "enum": list(form.ids)}
    schema = {"type": "object", "properties": {"ref": ref}, "required": ["ref"]}
    tool = {"name": TOOL, "description": "Pick a control by its ref.", "parameters": schema}
    return {
        "messages": [
            {"role": "system", "content": rules},
            {"role": "user", "content": f"{form.text}\n\n{task.question}"},
        ],
        "tools": [{"type": "function", "function": tool}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
    }


@dataclass
class Questioner:
    client: httpx.Client
    rules: str
    form: Form
    tasks: Sequence[Task]
    replies: list[Mapping[str, Any]] = field(default_factory=list)

    def ask(self, endpoint: Any) -> None:
        for task in self.tasks:
            response = self.client.post(
                f"{endpoint.base_url}/chat/completions",
                json=request(self.rules, self.form, task),
                headers={"Authorization": f"Bearer {endpoint.api_key}"},
            )
            self.replies.append(response.raise_for_status().json())

    def score(self, output: object) -> dict[str, float]:
        """A task whose control the form leaves out is lost, and so is one that the episode didn't reach."""
        picked = [self.form.ids.get(_reference(reply)) for reply in self.replies]
        shown = set(self.form.ids.values())
        figures = {
            "score": sum(id in task.controls for id, task in zip(picked, self.tasks, strict=False)) / len(self.tasks),
            "offered": sum(not shown.isdisjoint(task.controls) for task in self.tasks) / len(self.tasks),
            "invalid_keys": picked.count(None),
        }
        counts = [(reply.get("usage") or {}).get("prompt_tokens") for reply in self.replies]
        # A decision model's turns count 0 here, and an unknown count mustn't pass for a small one.
        known = [count for count in counts if count]
        return figures | ({"prompt_tokens": sum(known) / len(known)} if len(known) == len(self.tasks) else {})


def _reference(reply: Mapping[str, Any]) -> str:
    try:
        return str(json.loads(reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"])["ref"])
    except (LookupError, TypeError, ValueError):
        return ""


SCENARIO = Scenario(
    "find_control",
    description="name the control that does a task, from the compact report or from the full tree",
    rules=RULES,
    data=FIXTURES / "windows" / "tasks.jsonl",
    samples=lambda data: [sample.identity for sample in read_samples(data)],
    max_steps=20,  # a step is a task
    timeout=600,  # far above the slower form's time: a limit that struck would count against that form alone
    score_range=(0, 1),
    directions={"offered": "higher"},
)
