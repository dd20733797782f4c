"""Reading browser-use's prompt, and writing the JSON that it expects in reply."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

_STATE = re.compile(r"<browser_state>.*?Interactive elements:(.*?)</browser_state>.*<step_info>Step(\d+)", re.DOTALL)
_ELEMENT = re.compile(r"\[(\d+)\](<.*?)(?=\[\d+\]<|\[End of page\])", re.DOTALL)


def read_prompt(messages: Iterable[str]) -> tuple[int, dict[str, str]] | None:
    """The step's number and the page's elements by index. None for another prompt, such as its judge's."""
    if not (state := _STATE.search("\n".join(messages))):
        return None
    return int(state[2]), {index: " ".join(element.split()) for index, element in _ELEMENT.findall(state[1])}


def output(action: str, **parameters: Any) -> str:
    notes = dict.fromkeys(("evaluation_previous_goal", "memory", "next_goal"), "")
    return json.dumps({**notes, "action": [{action: parameters}]})
