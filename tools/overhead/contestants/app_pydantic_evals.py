"""pydantic-evals over the same function, straight to the provider. It records nothing and writes no file."""

import time

import app
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


def run(tasks):
    cases = [Case(name=task["id"], inputs=task["text"], expected_output=task["queue"]) for task in tasks]
    dataset = Dataset(name="tickets", cases=cases, evaluators=[EqualsExpected()])
    return dataset.evaluate_sync(app.route, max_concurrency=1, progress=False)


run(app.TASKS[:1])
started = time.perf_counter()
report = run(app.TASKS[1:])
app.report(started, answered=len(report.cases), score=report.averages().assertions)
