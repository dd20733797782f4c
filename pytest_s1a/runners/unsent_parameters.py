"""An agent's own request parameters belong to the model that ours replaces, so they reach no request."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.core.values import is_number

# Providers' other names for a parameter. A setting under any of them gives it.
_OTHER_NAMES = {
    "max_tokens": {"max_completion_tokens"},
    "max_completion_tokens": {"max_tokens"},
    "reasoning": {"reasoning_effort", "thinking", "enable_thinking"},
}


def unsent_notes(parameters: Mapping[str, Any], chat: ModelSettings) -> list[str]:
    """Sending them would change the bytes of released requests, so the note names the settings that do."""
    given = {*chat.body, *(["temperature"] if chat.temperature is not None else [])}
    unsent = {
        name: f"{name} = {json.dumps(value) if is_number(value) or isinstance(value, bool) else '...'}"
        for name, value in parameters.items()
        if not given & {name, *_OTHER_NAMES.get(name, ())}
    }
    if not unsent:
        return []
    body = ", ".join(line for name, line in unsent.items() if name != "temperature")
    settings = " and ".join(filter(None, [unsent.get("temperature"), body and f"body = {{ {body} }}"]))
    return [
        printable(
            f"the chat model didn't get the agent's own {', '.join(unsent)}. "
            f"To send {'them' if len(unsent) > 1 else 'it'}, set {settings} in [tool.s1a.models.{chat.name}]"
        )
    ]
