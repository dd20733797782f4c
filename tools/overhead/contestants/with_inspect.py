"""Inspect AI, with its default logs."""

import time

import toy
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, modelapi
from inspect_ai.scorer import match
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool

moves = []


@modelapi(name="instant")
class Instant(ModelAPI):
    def __init__(self, model_name, base_url=None, api_key=None, config=None, **more):
        super().__init__(model_name, base_url, api_key, [], config)

    async def generate(self, input, tools, tool_choice, config):
        if len(input) // 2 < int(input[0].text):
            output = ModelOutput.for_tool_call("instant", "act", {"move": 1})
        else:
            output = ModelOutput.from_content("instant", "done")
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return output


@tool
def act():
    async def execute(move: int):
        """Move.

        Args:
            move: The move.
        """
        moves.append(move)
        return "moved"

    return execute


def run(episodes, steps):
    samples = [Sample(input=str(steps), target="done") for _ in range(episodes)]
    task = Task(dataset=samples, solver=[use_tools(act()), generate()], scorer=match())
    (log,) = eval(
        task, model="instant/toy", display="none", max_samples=1, ctl_server=False, acp_server=False, log_dir="logs"
    )
    return log.results.scores[0].metrics["accuracy"].value


run(1, 1)
moves.clear()
started = time.perf_counter()
score = run(*toy.sizes())
toy.report(started, *toy.sizes(), acts=len(moves), score=score)
