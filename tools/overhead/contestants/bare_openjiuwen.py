"""A DeepAgent with no harness: a new agent an episode, the stock tool, and the whole transcript."""

import asyncio
import time
from uuid import uuid4

import toy
from openjiuwen.core.common.logging.log_config import configure_log_config

configure_log_config({"level": "CRITICAL", "output": [], "interface_output": [], "performance_output": []})

from openjiuwen.core.foundation.llm import AssistantMessage, Model, ModelRequestConfig, ToolCall  # noqa: E402
from openjiuwen.core.foundation.tool import LocalFunction, ToolCard  # noqa: E402
from openjiuwen.harness import create_deep_agent  # noqa: E402

imported_at = time.time()
moves = []


class Instant(Model):
    def __init__(self, steps):
        self.model_config = ModelRequestConfig(model="instant")
        self.model_client_config = self._client = None
        self.left = steps

    async def invoke(self, messages, **options):
        self.left -= 1
        if self.left < 0:
            return AssistantMessage(content="done")
        call = ToolCall(id=f"c{self.left}", type="function", name="act", arguments='{"move": 1}')
        return AssistantMessage(content="", tool_calls=[call])


async def act(move):
    moves.append(move)
    return "moved"


async def episode(steps):
    schema = {"type": "object", "properties": {"move": {"type": "integer"}}, "required": ["move"]}
    switches = (
        "read_image_multimodal",
        "sys_operation",
        "security_rail",
        "model_anomaly_detection_rail",
        "tool_resilience_rail",
    )
    agent = create_deep_agent(
        Instant(steps),
        tools=[LocalFunction(ToolCard(name="act", description="Move.", input_params=schema), act)],
        system_prompt="Move.",
        language="en",
        prompt_mode="none",
        auto_create_workspace=False,
        **{f"enable_{name}": False for name in switches},
    )
    return (await agent.invoke({"query": "Play.", "conversation_id": uuid4().hex}))["output"] == "done"


async def main(episodes, steps):
    await episode(1)
    moves.clear()
    started = time.perf_counter()
    wins = [await episode(steps) for _ in range(episodes)]
    toy.report(started, episodes, steps, acts=len(moves), score=all(wins), imported_at=imported_at)


asyncio.run(main(*toy.sizes()))
