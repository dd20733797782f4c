"""Ten times the log: the whole of `s1a audit`, with a model that answers at once."""

import json
import random
import tempfile
from pathlib import Path

from tools.overhead import contest
from tools.overhead.contest import Row

CALLS = 2000  # ten times as many are all that an audit asks about
QUEUES = ("account", "billing", "delivery", "returns", "technical")
WORDS = (
    "my the a order card parcel refund password login invoice charge address account payment delivery return screen "
    "app error week yesterday twice still never again please help why how when can you I have not is was and but "
    "arrived missing broken late wrong change cancel update send receive open close need want tried cannot"
)


def tickets(count):
    """Pairs of a text and its queue. No two are alike, and most have 5 to 25 words, as questions to a bank do."""
    rng, words, found = random.Random(0), WORDS.split(), {}
    while len(found) < count:
        queue = rng.choice(QUEUES)
        found[" ".join([queue, *rng.choices(words, k=2 + int(rng.lognormvariate(2.2, 0.6)))])] = queue
    return list(found.items())


def write_log(path, count, *, priced=True):
    """OpenAI's requests and replies. With `priced` they have their tokens, for which the price list is loaded."""
    with path.open("w") as file:
        for number, (text, queue) in enumerate(tickets(count)):
            messages = [{"role": "system", "content": "Route the ticket."}, {"role": "user", "content": text}]
            choice = {"index": 0, "message": {"role": "assistant", "content": queue}, "finish_reason": "stop"}
            reply = {"id": f"reply-{number}", "object": "chat.completion", "model": "gpt-4o", "choices": [choice]}
            usage = {"usage": {"prompt_tokens": 50, "completion_tokens": 1, "total_tokens": 51}} if priced else {}
            print(
                json.dumps({"request": {"model": "gpt-4o", "messages": messages}, "response": reply | usage}), file=file
            )
    return path


def measure():
    with tempfile.TemporaryDirectory() as folder:
        few, small, large = (write_log(Path(folder, f"{n}.jsonl"), n) for n in (100, CALLS, 10 * CALLS))
        for what, option in (("dry run", "--dry-run"), ("audit", "--model=first")):
            one, ten = (contest.run("audit_ours", option, few, log) for log in (small, large))
            if (one["calls"], ten["calls"]) != (CALLS, 10 * CALLS):
                raise RuntimeError(f"the {what} read {one['calls']} and {ten['calls']} calls")
            yield Row(f"{what}, ms a call", one["seconds"] / CALLS * 1000)
            yield Row(f"{what} of ten times the log, time a call", ten["seconds"] / 10 / one["seconds"], at_most=1.25)
            yield Row(f"{what} of ten times the log, more MB", ten["peak_mb"] - one["peak_mb"], at_most=100)
