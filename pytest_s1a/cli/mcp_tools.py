"""The MCP server's own tools as a model sees them. No argument is a path, a setting or a pytest option."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.settings import MAX_EPISODES

MAX_SEED = 2**32 - 1
_MAX_MODELS = 8


def definitions(models: Sequence[str]) -> list[dict[str, Any]]:
    """A model is a name alone: what follows a colon could be a folder, or anything on a model hub."""
    model = {"type": "string", "enum": list(models)}
    return [
        {
            "name": "list_agents",
            "description": "List the project's benchmark scenarios, and the models that can play them.",
            "inputSchema": _arguments([]),
            "annotations": {"readOnlyHint": True, "openWorldHint": False},
        },
        {
            "name": "run_agent",
            "description": (
                "Run one scenario's benchmark, and return a row for each model: score with its interval, seconds, "
                "steps and dollars. Runs take turns. An episode without a cassette calls the model, which may cost "
                'money. A row whose source is "stand-in" holds the answers of the model in answered_by: never report '
                "it as a result of the model that was asked for."
            ),
            "inputSchema": _arguments(
                ["scenario", "model"],
                scenario={"type": "string", "maxLength": 64, "description": "a name from list_agents"},
                model={
                    "anyOf": [model, {"type": "array", "items": model, "minItems": 1, "maxItems": _MAX_MODELS}],
                    "description": "one model, or several to compare with the first",
                },
                episodes={"type": "integer", "minimum": 1, "maximum": MAX_EPISODES},
                seed={"type": "integer", "minimum": 0, "maximum": MAX_SEED, "description": "the first seed"},
                max_steps={"type": "integer", "minimum": 1, "maximum": MAX_EPISODES},
            ),
            "annotations": {"destructiveHint": False},
        },
        {
            "name": "decide",
            "description": (
                "Ask a model to choose one option for a state. Returns the choice, a probability for each option, "
                "the model's confidence and the milliseconds that it took."
            ),
            "inputSchema": _arguments(
                ["model", "state", "options"],
                model=model,
                state={"type": ["object", "array", "string"], "description": "all that the model sees"},
                options={
                    "type": "object",
                    "description": "each option's key, with its description",
                    "propertyNames": {"minLength": 1},
                    "additionalProperties": {"type": ["string", "null"]},
                    "minProperties": 2,
                    "maxProperties": MAX_OPTIONS,
                },
                rules={"type": "string", "description": "the instructions"},
            ),
            "annotations": {"readOnlyHint": True},
        },
    ]


def _arguments(required: list[str], **properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
