"""pydantic-evals over one pydantic-ai agent, which makes one model call a case. It writes no file."""

import statistics
import time

import tickets
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


async def instant(messages, info):
    return ModelResponse([TextPart(tickets.QUEUES[0])], usage=RequestUsage(input_tokens=1, output_tokens=1))


count, in_flight, model = tickets.arguments()
agent = Agent(FunctionModel(instant) if model == "instant" else "openai-chat:toy", instructions=tickets.QUESTION)


async def route(text):
    return (await agent.run(text)).output


def run(count):
    labelled = enumerate(tickets.labelled(count))
    cases = [Case(name=str(number), inputs=text, expected_output=label) for number, (text, label) in labelled]
    dataset = Dataset(name="tickets", cases=cases, evaluators=[EqualsExpected()])
    return dataset.evaluate_sync(route, max_concurrency=in_flight, progress=False)


run(tickets.WARM_UPS)
started = time.perf_counter()
report = run(count)
p50_ms = statistics.median(case.task_duration for case in report.cases) * 1000
tickets.report(started, answered=len(report.cases), accuracy=report.averages().assertions, p50_ms=p50_ms)
