"""Inspect AI, with its default logs, against the server."""

import time

import tickets
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate, system_message

count, in_flight, _ = tickets.arguments()


def run(count):
    samples = [Sample(input=text, target=label) for text, label in tickets.labelled(count)]
    task = Task(dataset=samples, solver=[system_message(tickets.QUESTION), generate()], scorer=match())
    quiet = {"display": "none", "ctl_server": False, "acp_server": False}
    (log,) = eval(
        task, model="openai-api/openai/toy", max_connections=in_flight, max_samples=in_flight, log_dir="logs", **quiet
    )
    return log.results


run(tickets.WARM_UPS)
started = time.perf_counter()
results = run(count)
tickets.report(started, answered=results.completed_samples, accuracy=results.scores[0].metrics["accuracy"].value)
