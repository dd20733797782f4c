"""pydantic-evals over one pydantic-ai agent. It writes no file.

With `one-call` after the sizes, the act is the agent's output, so that it makes no more model calls than ours.
"""

import sys
import time

import toy
from pydantic_ai import Agent, ToolOutput
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage, UsageLimits
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

moves = []


async def instant(messages, info):
    moving = len(messages) // 2 < int(messages[0].parts[0].content)
    part = ToolCallPart("act", {"move": 1}) if moving else TextPart("done")
    return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))


async def act(move: int) -> str:
    moves.append(move)
    return "moved"


async def last_act(move: int) -> str:
    moves.append(move)
    return "done"


if sys.argv[3:] == ["one-call"]:
    agent = Agent(FunctionModel(instant), output_type=ToolOutput(last_act, name="act"))
else:
    agent = Agent(FunctionModel(instant), tools=[act])


async def episode(steps):
    return (await agent.run(str(steps), usage_limits=UsageLimits(request_limit=steps + 1))).output


def run(episodes, steps):
    cases = [Case(name=str(number), inputs=steps, expected_output="done") for number in range(episodes)]
    dataset = Dataset(name="toy", cases=cases, evaluators=[EqualsExpected()])
    return dataset.evaluate_sync(episode, max_concurrency=1, progress=False).averages().assertions


run(1, 1)
moves.clear()
started = time.perf_counter()
score = run(*toy.sizes())
toy.report(started, *toy.sizes(), acts=len(moves), score=score)
