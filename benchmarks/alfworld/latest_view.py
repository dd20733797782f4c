"""A rail that leaves a chat model no more of an episode than a decision model gets: the latest view."""

from __future__ import annotations

import json
from typing import Any

from openjiuwen.core.foundation.llm import UserMessage
from openjiuwen.core.single_agent.rail.base import AgentRail


class LatestViewOnly(AgentRail):  # type: ignore[misc]
    """Starts the transcript anew whenever the state has changed.

    Calls that made no step stay until then. A model that couldn't see its wrong key would only send it again.
    """

    async def before_model_call(self, ctx: Any) -> None:
        views = [(view, message.content) for message in ctx.context.get_messages() if (view := _view(message))]
        (first, _), (latest, text) = views[0], views[-1]
        if latest["state"] != first["state"]:
            ctx.context.set_messages([UserMessage(content=text)])


def _view(message: Any) -> dict[str, Any] | None:
    if message.role not in ("user", "tool"):
        return None
    try:
        view = json.loads(message.content)
    except ValueError:  # openJiuwen's own words on an unknown tool
        return None
    return view if isinstance(view, dict) and "state" in view and "error" not in view else None
