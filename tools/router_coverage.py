"""`python -m tools.router_coverage LOG TOOLS` measures how many of a log's turns can leave the chat model.

LOG has a conversation a line, under `messages`, and may be gzipped. TOOLS is a JSON file of Chat Completions' `tools`.
Every assistant message is one turn, and goes through the router with the messages before it. The decision model picks
the logged answer wherever that is offered, so the figures are a ceiling. `--model` asks a real one instead.
A turn is saved if the router needs no chat call and its completion has the logged tool and arguments.

A decided turn drops any text that the chat model wrote beside its call, and a changed turn isn't followed to its
consequences. On the airline log of tau-bench, more than 32 candidates an argument save no further call.
"""

import argparse
import asyncio
import gzip
import json
import random
import statistics
import time
from collections import Counter
from pathlib import Path

from pytest_s1a.decide import candidates
from pytest_s1a.decide.agreement import decidable, same_answer
from pytest_s1a.decide.fields import NONE_OF_THESE
from pytest_s1a.decide.mapping import Mapper
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import ANSWER, Move
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.registry import Registry


class AlwaysRight:
    """It knows the logged message, and sees of the router only the questions."""

    def __init__(self):
        self.logged, self.offered = {}, []

    def decide(self, state, questions):
        return {"answers": {name: self._answer(name, list(one["criteria"])) for name, one in questions.items()}}

    def _answer(self, name, keys):
        calls = self.logged.get("tool_calls")
        if ANSWER in keys:
            key = calls[0]["function"]["name"] if calls else ANSWER
        else:
            value = json.loads(calls[0]["function"]["arguments"])
            for part in name.split("."):
                value = value.get(part, "(not given)") if isinstance(value, dict) else value
            key = next((key for key in keys if reads_as(key, value)), keys[-1])
            if NONE_OF_THESE in keys:
                self.offered.append(len(keys) - 1)
        return {"choice": key, "probabilities": {one: float(one == key) for one in keys}}


def reads_as(key, value):
    if isinstance(value, dict):
        return key == "(given)"
    return key in (
        (value,) if isinstance(value, str) else (json.dumps(value), f"{value}.0", f"{value}".removesuffix(".0"))
    )


def read_turns(log, tools):
    with (gzip.open if log.suffix == ".gz" else open)(log, "rt", encoding="utf-8") as lines:
        conversations = [json.loads(line)["messages"] for line in lines if line.strip()]
    return [
        ({"messages": messages[:place], "tools": tools}, message)
        for messages in conversations
        for place, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


async def measure(turns, model, copy):
    oracle = AlwaysRight()
    table = {"extends": model or "always-right", "copy_arguments": copy}
    client = ModelClient(Registry({"measured": table}, {"always-right": lambda settings: oracle}), "measured")
    client.load()
    router = Router(client, Mapper(client, structured=True, needs_chat=False))
    counts, missed, seconds = Counter(), Counter(), []
    for request, logged in turns:
        oracle.logged, start = logged, time.process_time()
        plan = await router.plan(request)
        seconds.append(time.process_time() - start)
        calls = logged.get("tool_calls")
        tool = calls[0]["function"]["name"] if calls else ANSWER
        decided = isinstance(plan, Move)
        saved = decided and same_answer((await router.answer(plan, request))["choices"][0]["message"], logged)
        counts.update(
            turns=1,
            tool_calls=bool(calls),
            decidable=decidable(request, logged, copy),
            saved=saved,
            saved_with_no_text_beside_the_call=saved and not logged.get("content"),
            decided_otherwise=decided and not saved,
            logged_tool_picked=plan.choice is not None and plan.choice.key == tool,
            decision_requests=len(plan.calls),
        )
        missed[tool] += not saved
    figures = {name: int(count) for name, count in counts.items()}
    figures["chat_share"] = round(router.chat_turns / router.turns, 4)
    if oracle.offered:
        figures["candidates"] = {"median": statistics.median(oracle.offered), "most": max(oracle.offered)}
    figures["cpu_ms_a_turn"] = {"mean": round(1e3 * statistics.mean(seconds), 1), "most": round(1e3 * max(seconds), 1)}
    return {**figures, "not_saved": dict((+missed).most_common())}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--model", help="a real decision model, such as embed")
    parser.add_argument("--sample", type=int, help="this many turns, drawn with a fixed seed")
    parser.add_argument("--no-copy", action="store_true", help="without copy_arguments")
    parser.add_argument("--candidates", type=int, default=candidates.MAX_CANDIDATES, help="the most for one argument")
    options = parser.parse_args()
    candidates.MAX_CANDIDATES = options.candidates
    turns = read_turns(options.log, json.loads(options.tools.read_text(encoding="utf-8")))
    if options.sample:
        turns = random.Random(0).sample(turns, min(options.sample, len(turns)))
    print(json.dumps(asyncio.run(measure(turns, options.model, not options.no_copy)), indent=2))


if __name__ == "__main__":
    main()
